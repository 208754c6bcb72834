"""A quantity over the whole factorial: the scenarios side by side, with the loops that make them below."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from robfw.report.canvas import Canvas
from robfw.report.factors import Wording, part_in, parts_of
from robfw.report.mathematics import wrapped
from robfw.report.plotted import NOMINAL_LINE, Plotted, mark_partial
from robfw.report.stored import SCENARIO, Mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SCENARIOS = 2000
_WIDTH = 10.0
_LETTERS_PER_INCH, _MARKERS_PER_INCH = 13.5, 6


def draw_nested_loop(canvas: Canvas, name: str, plotted: Plotted) -> None:
    lines: dict[str, dict[tuple[str, ...], Mean]] = {}
    for each in plotted.means:
        lines.setdefault(each.levels["estimator"].name, {})[each.scenario] = each
    measures = list(dict.fromkeys(each.scenario[0] for each in plotted.means))
    examples = {each.scenario: each for each in plotted.means}
    scenarios = sorted(examples, key=lambda each: measures.index(each[0]))
    if len(scenarios) == 1:
        _draw_one_scenario(canvas, name, plotted)
        return
    caption = plotted.caption(" in every scenario, as a nested-loop plot", plotted.means)
    if len(scenarios) > _MAX_SCENARIOS:
        caption += f" These are the first {_MAX_SCENARIOS:,} of {len(scenarios):,} scenarios."
        scenarios = scenarios[:_MAX_SCENARIOS]

    loops, width = _loops([examples[each] for each in scenarios], plotted.wording), canvas.width or _WIDTH
    [axes] = canvas.panels(name, caption, size=(width, min(3, 0.6 * width) + 0.22 * len(loops)))
    edges = np.arange(len(scenarios) + 1, dtype=np.float64)
    for number, (estimator, line) in enumerate(lines.items()):
        style, row = canvas.style(estimator), [line.get(each) for each in scenarios]
        heights, *band = plotted.bands(row)
        xs, (low, high) = np.repeat(edges, 2)[1:-1], np.repeat(band, 2, axis=1)
        axes.fill_between(xs, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(xs, np.repeat(heights, 2), color=style["color"], linestyle=style["linestyle"], linewidth=1)
        places = edges[:-1] + (number + 1) / (len(lines) + 1)  # staggered, so that equal lines all show
        if len(scenarios) <= _MARKERS_PER_INCH * width:
            axes.plot(places, heights, color=style["color"], marker=style["marker"], linestyle="none")
        axes.plot([], [], label=canvas.text(estimator), **style)
        mark_partial(axes, places, heights, row)
    for nominal in plotted.nominals(plotted.means):
        axes.axhline(nominal, **NOMINAL_LINE)
    axes.set_yscale(**plotted.scale)
    axes.set(xlim=(0, len(scenarios)), xticks=[], ylabel=canvas.text(plotted.title))
    _draw_loops(canvas, axes, loops, width)


def _loops(scenarios: Sequence[Mean], wording: Wording) -> list[tuple[str, list[str]]]:
    """Each label and varied setting that changes, with its value in every scenario, outermost first."""
    parts = [part for kind in SCENARIO for part in parts_of(kind, scenarios)]
    values = {part: [wording.level(part_in(each, part)) for each in scenarios] for part in parts}
    return [(wording.factor(part, parts), each) for part, each in values.items() if len(set(each)) > 1]


def _draw_loops(canvas: Canvas, axes: "Axes", loops: list[tuple[str, list[str]]], width: float) -> None:
    """A strip for each loop, shaded by level. Levels too narrow to name are listed in its label."""
    depth = 0.075 * len(loops) * (1 if width > 5 else 1.6)
    strips = axes.inset_axes((0, -depth - 0.02, 1, depth), xlim=axes.get_xlim(), ylim=(len(loops), 0))
    names, letters = [], _LETTERS_PER_INCH * width
    for row, (name, values) in enumerate(loops):
        order = [each for each in dict.fromkeys(values) if each]
        runs, start = [], 0
        for (*_, value), run in itertools.groupby(zip(*(each for _, each in loops[: row + 1]), strict=True)):
            length = len(list(run))
            runs += [(value, start, length)] * bool(value)
            start += length
        strips.broken_barh(
            [run[1:] for run in runs],
            (row, 1),
            facecolors=[str(0.94 - 0.25 * order.index(run[0]) / max(len(order) - 1, 1)) for run in runs],
            edgecolor="white",
            linewidth=min(1, 50 / len(values)),
        )
        if all(len(value) <= letters * length / len(values) for value, _, length in runs):
            for value, start, length in runs:
                strips.text(
                    start + length / 2, row + 0.55, canvas.text(value), ha="center", va="center", size=7
                )
            names.append(canvas.text(name))
        else:
            listed = canvas.text(f"{name}, light to dark: {', '.join(order)}")
            names.append(wrapped(listed, int(letters / 2), max_lines=1 + (width <= 5), placeholder=" ..."))
    strips.set_yticks(np.arange(len(loops)) + 0.5, names)
    strips.set(xticks=[], frame_on=False, xlabel=" ")  # the blank keeps the legend off
    strips.tick_params(length=0)
    strips.grid(visible=False)


def _draw_one_scenario(canvas: Canvas, name: str, plotted: Plotted) -> None:
    means = plotted.means
    [axes] = canvas.panels(name, plotted.caption("", means), size=(6.5, 0.5 + 0.28 * min(len(means), 60)))
    heights, low, high = plotted.bands(means)
    rows = np.arange(len(means), dtype=float)
    names = [each.levels["estimator"].name for each in means]
    for row, estimator in enumerate(names):
        style = canvas.style(estimator)
        axes.plot([low[row], high[row]], [row, row], color=style["color"])
        axes.plot(heights[row], row, color=style["color"], marker=style["marker"])
    mark_partial(axes, heights, rows, means)
    axes.set_yticks(rows, [canvas.text(each) for each in names])
    for nominal in plotted.nominals(means):
        axes.axvline(nominal, **NOMINAL_LINE)
    axes.set_xscale(**plotted.scale)
    axes.set(ylim=(len(means) - 0.5, -0.5), xlabel=canvas.text(plotted.title))
