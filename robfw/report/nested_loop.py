"""A quantity over the whole factorial: the scenarios side by side, with the loops that make them below."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from robfw.report.canvas import Canvas
from robfw.report.stored import Mean, StoredLevel, shown
from robfw.report.trends import BANDS, caveats, heights_and_errors, mark_partial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOOPED = ("measure", "data", "contamination")
_MAX_SCENARIOS = 2000
_WIDTH, _CHARACTERS = 10.0, 135

Scenario = tuple[StoredLevel, ...]


def draw_nested_loop(canvas: Canvas, measure: str, quantity: str, means: Sequence[Mean]) -> None:
    lines: dict[str, dict[Scenario, Mean]] = {}
    for each in means:
        lines.setdefault(each.levels["estimator"].name, {})[_scenario(each)] = each
    measures = list(dict.fromkeys(each.levels["measure"] for each in means))
    scenarios = sorted(dict.fromkeys(map(_scenario, means)), key=lambda each: measures.index(each[0]))
    name, notes = f"{measure}-{quantity}", BANDS + caveats(means)
    if len(scenarios) == 1:
        _draw_one_scenario(canvas, name, f"The mean {quantity} ({measure}). {notes}", quantity, means)
        return
    if len(scenarios) > _MAX_SCENARIOS:
        notes += f" These are the first {_MAX_SCENARIOS:,} of {len(scenarios):,} scenarios."
        scenarios = scenarios[:_MAX_SCENARIOS]

    loops = _loops(scenarios)
    caption = f"The mean {quantity} ({measure}) in every scenario, as a nested-loop plot. {notes}"
    [axes] = canvas.panels(f"{name}-nested-loop", caption, size=(_WIDTH, 3 + 0.22 * len(loops)))
    edges = np.arange(len(scenarios) + 1, dtype=np.float64)
    for number, (estimator, line) in enumerate(lines.items()):
        style, row = canvas.style(estimator), [line.get(each) for each in scenarios]
        heights, errors = heights_and_errors(row)
        xs, ys, spread = np.repeat(edges, 2)[1:-1], np.repeat(heights, 2), np.repeat(errors, 2)
        axes.fill_between(xs, ys - spread, ys + spread, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(xs, ys, color=style["color"], linestyle=style["linestyle"], linewidth=1.1)
        places = edges[:-1] + (number + 1) / (len(lines) + 1)  # staggered, so that equal lines all show
        if len(scenarios) <= 60:
            axes.plot(places, heights, color=style["color"], marker=style["marker"], linestyle="none")
        axes.plot([], [], label=canvas.text(estimator), **style)
        mark_partial(axes, places, heights, row)
    axes.set_yscale(**canvas.scale_for(each.mean for each in means if each.mean is not None))
    axes.set(xlim=(0, len(scenarios)), xticks=[], ylabel=canvas.text(quantity))
    _draw_loops(canvas, axes, loops)


def _scenario(mean: Mean) -> Scenario:
    return tuple(mean.levels[kind] for kind in _LOOPED)


def _loops(scenarios: list[Scenario]) -> dict[str, list[str]]:
    """Each label and varied setting that changes, with its value in every scenario, outermost first."""
    loops = {}
    for kind, levels in zip(_LOOPED, zip(*scenarios, strict=True), strict=True):
        loops[kind] = [level.label for level in levels]
        for key in dict.fromkeys(key for level in levels for key in level.varied):
            name = f"{kind}.{key}" if key in loops or key in _LOOPED else key
            loops[name] = [shown(level.varied[key]) if key in level.varied else "" for level in levels]
    return {name: values for name, values in loops.items() if len(set(values)) > 1}


def _draw_loops(canvas: Canvas, axes: "Axes", loops: dict[str, list[str]]) -> None:
    """A strip for each loop, shaded by level. Levels too narrow to name are listed in its label."""
    depth = 0.075 * len(loops)
    strips = axes.inset_axes((0, -depth - 0.02, 1, depth), xlim=axes.get_xlim(), ylim=(len(loops), 0))
    names = []
    for row, (name, values) in enumerate(loops.items()):
        order, start, all_named = [each for each in dict.fromkeys(values) if each], 0, True
        outer = zip(*list(loops.values())[: row + 1], strict=True)
        for (*_, value), run in itertools.groupby(outer):
            length = len(list(run))
            if value:
                shade = str(0.94 - 0.25 * order.index(value) / max(len(order) - 1, 1))
                strips.barh(
                    row + 0.5,
                    length,
                    1,
                    start,
                    color=shade,
                    edgecolor="white",
                    linewidth=min(1, 50 / len(values)),
                )
                if len(value) <= _CHARACTERS * length / len(values):
                    strips.text(
                        start + length / 2, row + 0.55, canvas.text(value), ha="center", va="center", size=7.5
                    )
                else:
                    all_named = False
            start += length
        names.append(canvas.text(name if all_named else f"{name}, light to dark: {', '.join(order)}"[:70]))
    strips.set_yticks(np.arange(len(loops)) + 0.5, names)
    strips.set(xticks=[], frame_on=False)
    strips.tick_params(length=0)
    strips.grid(visible=False)


def _draw_one_scenario(canvas: Canvas, name: str, caption: str, quantity: str, means: Sequence[Mean]) -> None:
    [axes] = canvas.panels(name, caption, size=(6.5, 0.5 + 0.28 * min(len(means), 60)))
    heights, errors = heights_and_errors(means)
    rows = np.arange(len(means), dtype=float)
    names = [each.levels["estimator"].name for each in means]
    for row, estimator in enumerate(names):
        style = canvas.style(estimator)
        axes.errorbar(heights[row], row, xerr=errors[row], color=style["color"], marker=style["marker"])
    mark_partial(axes, heights, rows, means)
    axes.set_yticks(rows, [canvas.text(each) for each in names])
    axes.set_xscale(**canvas.scale_for(heights))
    axes.set(ylim=(len(means) - 0.5, -0.5), xlabel=canvas.text(quantity))
