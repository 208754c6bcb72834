"""The figures that an experiment allows, each with the name that it has in a report and on its own."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robfw.registry.registry import KINDS, Registry
from robfw.report.canvas import Canvas, Drawing
from robfw.report.factors import Wording, parts_of
from robfw.report.nested_loop import draw_nested_loop
from robfw.report.palette import estimator_styles
from robfw.report.plotted import Layout, Plotted
from robfw.report.stored import Mean, StoredExperiment, stored_experiments
from robfw.report.trends import MAX_PANELS, draw_trend, panels_of
from robfw.store.query import run_query

if TYPE_CHECKING:
    from pandas import DataFrame

_LONGEST_STEM = 60
_IN_REPORTS = Layout("auto", "auto")  # nobody is there to choose, and values may reach 1e100


@dataclass(frozen=True, eq=False)
class Subject:
    """A quantity against a varied setting, or with no `factor` over all scenarios."""

    name: str
    label: str
    quantity: str
    factor: str | None
    means: Sequence[Mean]

    @cached_property
    def panels(self) -> int:
        """0 if there is nothing to see."""
        if len({each.mean for each in self.means if each.mean is not None}) < 2:
            return 0
        return len(panels_of(self.means, self.factor)) if self.factor else 1


class Gallery:
    def __init__(
        self,
        stored: StoredExperiment,
        of_plugins: Mapping[str, Callable[[Canvas], None]],
        styles: Mapping[str, Mapping[str, str]],
        taken: set[str],
    ) -> None:
        """The galleries of one report share the names that are `taken`, since each names a file."""
        self.stored, self.of_plugins, self.styles, self._taken = stored, of_plugins, styles, taken
        self._drawn: list[str] = []

    @cached_property
    def subjects(self) -> list[Subject]:
        subjects = []
        for (label, quantity), means in self.stored.by_quantity.items():
            varied = [part for kind in KINDS for part in parts_of(kind, means)[1:]]
            is_looped = any(each.scenario != means[0].scenario for each in means)
            for factor in *varied, None:
                ending = factor.partition(".")[2] if factor else "nested-loop" * is_looped
                name = self._free_name(f"{label}-{quantity}-{ending}")
                subjects.append(Subject(name, label, quantity, factor, means))
        return subjects

    def canvas(self, shown: Sequence[Mean] | None = None, width: float | None = None) -> Canvas:
        """Its queries give only the levels of the `shown` means."""

        def query(sql: str, parameters: Mapping[str, Any]) -> "DataFrame":
            return run_query(self.stored.store, sql, parameters).as_frame()

        levels = {kind: list(each) for kind, each in self.stored.levels.items()}
        hidden = {
            kind: list(set(names) - {each.levels[kind].name for each in shown})
            for kind, names in levels.items()
            if shown is not None
        }
        columns = {(k, name): self.stored.levels[k][name].columns for k in levels for name in levels[k]}
        return Canvas(
            self.stored.name, query, levels, self.styles, hidden=hidden, width=width, columns=columns
        )

    def draw(
        self,
        canvas: Canvas,
        subject: Subject,
        wording: Wording | None = None,
        *,
        most: int = MAX_PANELS,
        layout: Layout = _IN_REPORTS,
    ) -> None:
        plotted = Plotted(subject.quantity, subject.means, wording or Wording(), layout)
        if subject.factor:
            draw_trend(canvas, subject.name, plotted, subject.factor, most=most)
        else:
            draw_nested_loop(canvas, subject.name, plotted)

    def take(self, canvas: Canvas) -> list[Drawing]:
        """The canvas's drawings so far, under their full names."""
        named = {each.name for each in self.subjects}
        drawings = [
            each if each.name in named else replace(each, name=self._free_name(each.name))
            for each in canvas.drawings
        ]
        canvas.drawings.clear()
        self._drawn += [each.name for each in drawings if each.name not in named]
        return drawings

    def forget_drawings(self) -> None:
        """Free their names, so that the same figures get the same names again."""
        self._taken.difference_update(self._drawn)

    def stem(self, words: str) -> str:
        return slug(f"{self.stored.name}-{words}")[:_LONGEST_STEM] or "figure"

    def _free_name(self, words: str) -> str:
        stem = self.stem(words)
        numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(each for each in numbered if each not in self._taken)
        self._taken.add(name)
        return name


def slug(words: str) -> str:
    return re.sub(r"\W+", "-", words.lower()).strip("-")


def galleries(store: Path, experiment: str | None, registry: Registry) -> list[Gallery]:
    chosen, taken = stored_experiments(store, experiment, registry), set[str]()
    styles = estimator_styles(level for each in chosen for level in each.levels["estimator"].values())
    return [Gallery(each, registry.functions("figure"), styles, taken) for each in chosen]
