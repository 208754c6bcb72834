"""What a report gives to the functions that draw its figures."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from robfw.plugin.naming import with_names
from robfw.report.formats import printable
from robfw.report.mathematics import wrapped
from robfw.report.page import writing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

Content = TypeVar("Content")

REPORT_WIDTH = 11.0  # inches, as are all lengths here

_MAX_PANELS = 36  # in one figure
_LEAST_SHARED_WIDTH = 1.05  # of a panel in print that has no scales of its own to label
_LEAST_SCALE = 0.7  # to which print may shrink any other panel
_MAX_GROUPS = 24
_MARGIN_LETTERS = 24  # that fit along a panel's height
_LOG_SPAN = 1e3


@dataclass(frozen=True)
class Drawing:
    """A Matplotlib `figure`, with its `name` and `caption`. `Results.figure` returns one."""

    name: str
    caption: str
    figure: "Figure"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as PDF, SVG or PNG, by the file's ending, at its own size and with its fonts embedded."""
        from robfw.report import pictures

        file = Path(path).expanduser()
        with pictures.drawing_style(in_print=True), writing(file):
            pictures.save(self.figure, file)

    def _repr_png_(self) -> bytes:
        from robfw.report import pictures

        return pictures.as_png(self.figure)


class Canvas:
    """One experiment's results, and the figures drawn of them so far."""

    def __init__(
        self,
        experiment: str,
        query: Callable[[str, Mapping[str, Any]], "DataFrame"],
        levels: Mapping[str, Sequence[str]],
        styles: Mapping[str, Mapping[str, str]],
        *,
        hidden: Mapping[str, Sequence[str]] | None = None,
        width: float | None = None,
        columns: Mapping[tuple[str, str], Any] | None = None,
    ) -> None:
        """Queries leave out the `hidden` levels. With a `width`, figures are for print, and that wide."""
        self._hidden, self._columns = hidden or {}, columns or {}
        self.experiment, self.width = experiment, width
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
        for kind, hidden in self._hidden.items():
            rows = rows[~rows[kind].isin(hidden)] if kind in rows else rows
        ordered = rows.sort_values(
            list(ranks), key=lambda column: column.map(ranks[str(column.name)]), kind="stable"
        )
        return ordered.reset_index(drop=True)

    def style(self, estimator: str) -> dict[str, Any]:
        """An estimator's `color`, `marker` and `linestyle`, which are the same in every figure."""
        return dict(self._styles.get(estimator) or self._styles[estimator.rpartition("(")[0]])

    def named(self, quantity: str, data: str, estimator: str) -> str:
        """A stored name such as `slope[2]`, with the names of its columns if these data have any."""
        return with_names(quantity, *map(self._columns.get, (("data", data), ("estimator", estimator))))

    def panels(
        self,
        name: str,
        caption: str,
        titles: Sequence[str] = ("",),
        *,
        size: tuple[float, float] = (3.6, 2.7),
        most: int | None = None,
        shared: bool = False,
        across: int | None = None,
        margins: Sequence[str] = (),
    ) -> "list[Axes]":
        """New axes, one for each title, of about this size in inches. Many are spread over several figures.

        Whatever is drawn with a `label` goes into the figure's legend. Only the first `most` titles get axes,
        and the caption then says so. `shared` panels have the same scales, which only the outer ones label.
        `across` is how many to put in a row, if they fit. With `margins`, the words to the right of each row,
        it is so many in any case.
        """
        from matplotlib.figure import Figure

        if most is not None and len(titles) > most:
            caption, titles = f"{caption} These are the first {most} of {len(titles)} panels.", titles[:most]
        axes = []
        for first in range(0, len(titles), _MAX_PANELS):
            page = titles[first : first + _MAX_PANELS]
            columns, width, height = self._grid(len(page), size, shared, across, bool(margins))
            rows = math.ceil(len(page) / columns)
            figure = Figure(
                figsize=(width, height * rows + (0.35 if self.width else 0.5)), layout="constrained"
            )
            grid = figure.add_gridspec(rows, columns)
            letters = int((14 if self.width else 12) * (width - 0.5 * shared) / columns)
            for place, title in enumerate(page):
                like = figure.axes[0] if shared and place else None
                axes.append(figure.add_subplot(grid[place], sharex=like, sharey=like))
                lines = (wrapped(self.text(line), letters) for line in _clauses(title, letters))
                axes[-1].set_title("\n".join(lines), y=1)  # a given height spares Matplotlib a slow search
                if shared:
                    axes[-1].tick_params(
                        which="both", labelleft=place % columns == 0, labelbottom=place + columns >= len(page)
                    )
            self.drawings.append(Drawing(name, caption, figure))
        for last, margin in zip(axes[(across or 1) - 1 :: across], margins, strict=False):
            text = wrapped(self.text(margin), _MARGIN_LETTERS)
            last.text(1.04, 0.5, text, transform=last.transAxes, rotation=270, va="center", ma="center")
        return axes

    def _grid(
        self, count: int, size: tuple[float, float], shared: bool, across: int | None, exact: bool
    ) -> tuple[int, float, float]:
        """The panels in a row, the figure's width, and the height of a panel."""
        if self.width is None:
            fitting = int(REPORT_WIDTH / size[0])
        else:
            fitting = int(
                (self.width - 0.5) / _LEAST_SHARED_WIDTH if shared else self.width / size[0] / _LEAST_SCALE
            )
        fitting = max(1, min(count, fitting))
        if across and exact:
            columns = across
        elif across and across <= fitting:
            columns = across * max(
                n for n in range(1, fitting // across + 1) if count % (n * across) == 0 or n == 1
            )
        else:
            columns = math.ceil(count / math.ceil(count / fitting))  # the last row is as full as can be
        if self.width is None:
            return columns, max(size[0] * columns, 5.5), size[1]
        scale = min(self.width / columns / size[0], 1)
        return columns, self.width, size[1] * max(scale, _LEAST_SCALE if shared else 0.85)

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
        return printable(str(words))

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


def _clauses(title: str, letters: int) -> list[str]:
    """The title in lines that end at its commas, so that no setting is parted from its value."""
    lines: list[str] = []
    for clause in re.split(r", (?=[^$]*(?:\$[^$]*\$[^$]*)*$)", title):  # but not within a formula
        if lines and len(lines[-1]) + len(clause) + 2 <= letters:
            lines[-1] += f", {clause}"
        else:
            lines[-1:] = [*(f"{line}," for line in lines[-1:]), clause]
    return lines
