"""A quantity against each varied setting, with error bands."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.registry.registry import KINDS
from robfw.report.canvas import Canvas
from robfw.report.stored import Mean, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BANDS = "Bands and bars are two Monte Carlo standard errors each way."
_MAX_PANELS = 36


def draw_trends(canvas: Canvas, measure: str, quantity: str, means: Sequence[Mean]) -> None:
    varied = dict.fromkeys(
        (kind, key) for each in means for kind in KINDS for key in each.levels[kind].varied
    )
    for kind, setting in varied:
        panels = _panels(means, kind, setting)
        if not panels:
            continue
        values = [each.levels[kind].varied[setting] for each in means if setting in each.levels[kind].varied]
        is_numeric = all(type(value) in (int, float) for value in values)
        categories = [] if is_numeric else list(dict.fromkeys(map(shown, values)))
        drawn = [each for series in panels.values() for line in series.values() for each in line]
        caption = f"The mean {quantity} ({measure}) against the {kind}'s {setting}. {BANDS}{caveats(drawn)}"
        all_axes = canvas.panels(f"{measure}-{quantity}-{setting}", caption, list(panels), most=_MAX_PANELS)
        for axes, title in zip(all_axes, panels, strict=False):
            for number, (name, line) in enumerate(panels[title].items()):
                # Lines through one label's other varied settings share its colour, and must still differ.
                style = canvas.style(line[0].levels["estimator"].name)
                if setting not in line[0].levels[kind].varied:
                    _draw_level(axes, line[0], canvas.text(name), style)
                    continue
                places = [each.levels[kind].varied[setting] for each in line]
                if categories:
                    places = [
                        categories.index(shown(each)) + 0.5 * ((number + 0.5) / len(panels[title]) - 0.5)
                        for each in places
                    ]
                _draw_line(
                    axes, np.array(places, dtype=float), line, canvas.text(name), style, joined=is_numeric
                )
            if categories:
                axes.set_xticks(range(len(categories)), [canvas.text(each)[:24] for each in categories])
                axes.set_xlim(-0.5, len(categories) - 0.5)
            else:
                axes.set_xscale(**_setting_scale(canvas, values))
            heights = [each.mean for line in panels[title].values() for each in line if each.mean is not None]
            axes.set_yscale(**canvas.scale_for(heights))
            axes.set(xlabel=canvas.text(setting), ylabel=canvas.text(quantity))


def heights_and_errors(means: Sequence[Mean | None]) -> tuple[Floats, Floats]:
    """The means, with NaN where there is none to draw, and twice their standard errors."""
    heights = np.array([each.mean if each else None for each in means], dtype=float)
    errors = np.array([each.mcse if each else None for each in means], dtype=float)
    return np.where(np.isfinite(heights), heights, np.nan), 2 * np.nan_to_num(errors, posinf=0)


def mark_partial(axes: "Axes", places: Floats, heights: Floats, means: Sequence[Mean | None]) -> None:
    partial = np.array([bool(each and each.failed + each.missing) for each in means])
    axes.plot(
        places[partial],
        heights[partial],
        "o",
        color="0.2",
        fillstyle="none",
        markersize=9,
        markeredgewidth=0.7,
    )


def caveats(means: Sequence[Mean]) -> str:
    """What a reader must know of the points that are drawn in part, or not at all."""
    finite = [each for each in means if each.mean is not None and math.isfinite(each.mean)]
    ringed = any(each.failed + each.missing for each in finite)
    text = " A ringed mean leaves out replicates that failed or have no value." if ringed else ""
    if undrawn := len(means) - len(finite):
        text += f" Not drawn: {undrawn} with no finite mean."
    return text


def _panels(means: Sequence[Mean], kind: str, setting: str) -> dict[str, dict[str, list[Mean]]]:
    """The lines of each panel. Estimators without the setting are kept, to be drawn as levels."""
    panels: dict[tuple[str, ...], dict[str, list[Mean]]] = {}
    for each in means:
        if kind == "estimator" or setting in each.levels[kind].varied:
            names = {
                k: level.name_without(setting) if k == kind else level.name
                for k, level in each.levels.items()
            }
            panel = (names["data"], names["contamination"], names["measure"])
            panels.setdefault(panel, {}).setdefault(names["estimator"], []).append(each)
    panels = {
        panel: series
        for panel, series in panels.items()
        if any(sum(each.mean is not None for each in line) > 1 for line in series.values())
    }
    told = [len({panel[i] for panel in panels}) > 1 or i < 2 for i in range(3)]
    return {
        ", ".join(name for name, tell in zip(panel, told, strict=True) if tell): series
        for panel, series in panels.items()
    }


def _draw_line(
    axes: "Axes", places: Floats, line: list[Mean], name: str, style: dict[str, Any], *, joined: bool
) -> None:
    order = np.argsort(places)
    places, line = places[order], [line[i] for i in order]
    heights, errors = heights_and_errors(line)
    if joined:
        axes.fill_between(
            places, heights - errors, heights + errors, color=style["color"], alpha=0.18, linewidth=0
        )
    else:
        axes.vlines(places, heights - errors, heights + errors, color=style["color"])
        style = style | {"linestyle": "none"}
    axes.plot(places, heights, label=name, **style)
    mark_partial(axes, places, heights, line)


def _draw_level(axes: "Axes", mean: Mean, name: str, style: dict[str, Any]) -> None:
    (height,), (error,) = heights_and_errors([mean])
    if math.isfinite(height):
        partial = " (some replicates left out)" if mean.failed + mean.missing else ""
        axes.axhspan(height - error, height + error, color=style["color"], alpha=0.1, linewidth=0)
        axes.axhline(
            height, label=name + partial, color=style["color"], linestyle=style["linestyle"], linewidth=1
        )


def _setting_scale(canvas: Canvas, values: list[float]) -> dict[str, Any]:
    return {"value": "log"} if 0 < 30 * min(values) < max(values) else canvas.scale_for(values)
