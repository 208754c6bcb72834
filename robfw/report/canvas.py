"""What a report gives to the functions that draw its figures."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

Content = TypeVar("Content")

_MAX_PANELS = 12  # in one figure
_MAX_GROUPS = 24
_LOG_SPAN = 1e3


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: "Figure"


class Canvas:
    """One experiment's results, and the figures drawn of them so far."""

    def __init__(
        self,
        experiment: str,
        query: Callable[[str, Mapping[str, Any]], "DataFrame"],
        levels: Mapping[str, Sequence[str]],
        styles: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.experiment = experiment
        self.drawings: list[Drawing] = []
        self._query, self._levels, self._styles = query, levels, styles

    def query(self, sql: str, **parameters: Any) -> "DataFrame":
        """Run SQL in which `:experiment` is this experiment. Rows come in the file's order of levels."""
        rows = self._query(sql, {"experiment": self.experiment} | parameters)
        ranks = {
            kind: {name: rank for rank, name in enumerate(names)}
            for kind, names in self._levels.items()
            if kind in rows
        }
        ordered = rows.sort_values(
            list(ranks), key=lambda column: column.map(ranks[str(column.name)]), kind="stable"
        )
        return ordered.reset_index(drop=True)

    def style(self, estimator: str) -> dict[str, Any]:
        """An estimator's `color`, `marker` and `linestyle`, which are the same in every figure."""
        return dict(self._styles[estimator])

    def panels(
        self,
        name: str,
        caption: str,
        titles: Sequence[str] = ("",),
        *,
        size: tuple[float, float] = (3.6, 2.7),
        most: int | None = None,
    ) -> "list[Axes]":
        """New axes, one for each title, of about this size in inches. Many are spread over several figures.

        Whatever is drawn with a `label` goes into the figure's legend. Only the first `most` titles get axes,
        and the caption then says so.
        """
        from matplotlib.figure import Figure

        if most is not None and len(titles) > most:
            caption, titles = f"{caption} These are the first {most} of {len(titles)} panels.", titles[:most]
        axes = []
        for first in range(0, len(titles), _MAX_PANELS):
            page = titles[first : first + _MAX_PANELS]
            columns = 2 if len(page) == 4 and size[0] < 6 else max(1, min(len(page), int(11 / size[0])))
            rows = math.ceil(len(page) / columns)
            width = max(size[0] * columns, 5.5)
            figure = Figure(figsize=(width, size[1] * rows + 0.5), layout="constrained")
            for place, title in enumerate(page, 1):
                axes.append(figure.add_subplot(rows, columns, place))
                axes[-1].set_title(textwrap.fill(self.text(title), int(12 * width / columns)))
            self.drawings.append(Drawing(name, caption, figure))
        return axes

    def panels_for(
        self, name: str, caption: str, groups: Sequence[tuple[str, Content]], *, size: tuple[float, float]
    ) -> "list[tuple[Axes, Content]]":
        """Like `panels`, for titles with their contents. It gives the first 24, each with its axes."""
        panels = self.panels(name, caption, [title for title, _ in groups], size=size, most=_MAX_GROUPS)
        return [(axes, content) for axes, (_, content) in zip(panels, groups, strict=False)]

    @staticmethod
    def picture(draw: "Callable[[Figure], None]", size: tuple[float, float]) -> str:
        """For a page of your own: the data URI of a figure of so many inches, drawn in the reports' style."""
        from matplotlib.figure import Figure

        from robfw.report import pictures

        with pictures.drawing_style():
            draw(figure := Figure(figsize=size, layout="constrained"))
            pictures.finish(figure)
            return pictures.as_data_uri(figure)

    @staticmethod
    def text(words: object) -> str:
        """A user's words, fit for a figure: on one line, and with no control characters."""
        return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: repr(match[0])[1:-1], str(words))

    @staticmethod
    def scale_for(values: Iterable[float]) -> dict[str, Any]:
        """Arguments for `set_xscale` or `set_yscale`: logarithmic if the values span many powers of ten."""
        finite = np.array([value for value in values if math.isfinite(value)])
        sizes = np.abs(finite[finite != 0])
        if len(sizes) and finite.min() > 0 and sizes.max() > _LOG_SPAN * sizes.min():
            return {"value": "log"}
        if len(sizes) and sizes.max() > _LOG_SPAN * max(np.quantile(sizes, 0.25), 1e-3):
            return {"value": "symlog", "linthresh": 10.0 ** math.floor(math.log10(np.quantile(sizes, 0.25)))}
        return {"value": "linear"}
