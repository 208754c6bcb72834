"""A quantity against a varied setting, with error bands."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.errors import InputError
from robfw.report.canvas import Canvas
from robfw.report.factors import as_settings, part_in, parts_of, require_factors
from robfw.report.levels import shown
from robfw.report.mathematics import wrapped
from robfw.report.pivot import Key, grouped
from robfw.report.plotted import NOMINAL_LINE, Plotted, mark_partial, scale_named
from robfw.report.stored import SCENARIO, Mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 36
_PANEL_SIZE, _LARGE_PANEL_SIZE = (2.15, 2.1), (3.6, 2.7)
_LETTERS_PER_INCH = 12
_LOG_SPAN = 30  # of a setting, for the scale "auto"

Lines = dict[str, list[Mean]]


def panels_of(means: Sequence[Mean], factor: str) -> list[Lines]:
    """The lines of each panel. Estimators without the setting are kept, to be drawn as levels."""
    kind, _, setting = factor.partition(".")
    names = {level: level.name_without(setting) for level in {each.levels[kind] for each in means}}
    panels: dict[tuple[str, ...], Lines] = {}
    for each in means:
        if kind == "estimator" or setting in each.levels[kind].varied:
            *panel, line = (
                names[each.levels[k]] if k == kind else each.levels[k].name for k in (*SCENARIO, "estimator")
            )
            panels.setdefault(tuple(panel), {}).setdefault(line, []).append(each)
    return [
        lines
        for lines in panels.values()
        if any(sum(each.mean is not None for each in line) > 1 for line in lines.values())
    ]


def draw_trend(canvas: Canvas, name: str, plotted: Plotted, factor: str, *, most: int = MAX_PANELS) -> None:
    if not (panels := panels_of(plotted.means, factor)):
        return
    layout, shared, margins = plotted.layout, plotted.layout.shared, list[str]()
    if layout.rows or layout.columns:
        panels, headings, margins = _grid(plotted, panels, factor)
        titles, across = headings + [""] * (len(panels) - len(headings)), len(headings) or None
    else:
        titles, across = _titles(plotted, panels, factor)
    kind, _, setting = factor.partition(".")
    drawn = [each for lines in panels[:most] for line in lines.values() for each in line]
    values = [each.levels[kind].varied[setting] for each in drawn if setting in each.levels[kind].varied]
    is_numeric = all(type(value) in (int, float) for value in values)
    categories = [] if is_numeric else list(dict.fromkeys(map(shown, values)))
    words = plotted.wording.factor(factor)
    all_axes = canvas.panels(
        name,
        plotted.caption(f" against {words}", drawn),
        titles,
        size=_PANEL_SIZE if shared and len(panels) > 3 else _LARGE_PANEL_SIZE,
        most=most,
        shared=shared,
        across=across,
        margins=margins,
    )
    for axes, lines in zip(all_axes, panels, strict=False):
        if not shared or axes is all_axes[0]:  # before anything is drawn, or each line would be rescaled
            axes.set_yscale(**plotted.scale)
            if categories:
                labels = [canvas.text(plotted.wording.level(each)) for each in categories]
                labels = [each if "$" in each else each[:24] for each in labels]
                axes.set_xticks(range(len(categories)), labels)
                axes.set_xlim(-0.5, len(categories) - 0.5)
            else:
                _set_numeric_axis(axes, values, layout.x_scale)
        if sum(len(each[:24]) + 1 for each in categories) > _LETTERS_PER_INCH * _width(axes):
            axes.tick_params(axis="x", labelrotation=90)
        for nominal in plotted.nominals([each for line in lines.values() for each in line]):
            axes.axhline(nominal, **NOMINAL_LINE)
        for number, (label, line) in enumerate(lines.items()):
            # Lines through one label's other varied settings share its colour, and must still differ.
            style = canvas.style(line[0].levels["estimator"].name) | {"label": canvas.text(label)}
            if setting not in line[0].levels[kind].varied:
                _draw_level(axes, plotted, line[0], style)
                continue
            places = [each.levels[kind].varied[setting] for each in line]
            if categories:
                offset = 0.5 * ((number + 0.5) / len(lines) - 0.5)
                places = [categories.index(shown(each)) + offset for each in places]
            _draw_line(axes, plotted, np.array(places, dtype=float), line, style, joined=is_numeric)
    _label(all_axes, canvas.text(words), canvas.text(plotted.title))


def _grid(plotted: Plotted, panels: Sequence[Lines], factor: str) -> tuple[list[Lines], list[str], list[str]]:
    """The panels row by row, and the words for its columns and rows. What else varies joins the rows."""
    sides = as_settings(plotted.layout.rows), as_settings(plotted.layout.columns)
    require_factors(asked := [*sides[0], *sides[1]], plotted.means)
    if factor in asked or len(set(asked)) < len(asked):
        raise InputError("a grid's rows, its columns and the horizontal axis need different factors")
    telling = _telling(plotted, panels, factor)

    def parts(each: str) -> list[str]:  # a kind stands for all of it that varies
        return [part for part in telling if part.startswith(f"{each}.") and part not in asked]

    down, across = ([part for each in side for part in (each, *parts(each))] for side in sides)
    down += [part for part in telling if part not in (*down, *across)]
    cells: dict[tuple[Key, Key], Lines] = {}
    for lines in panels:
        for label, line in lines.items():
            row, column = (tuple(part_in(line[0], part) for part in side) for side in (down, across))
            cells.setdefault((row, column), {})[label] = line
    rows, columns = (grouped(keys) for keys in zip(*cells, strict=True))
    if len(rows) * len(columns) > MAX_PANELS:
        raise InputError(
            f"a grid has at most {MAX_PANELS} panels, not {len(rows)} by {len(columns)}. Use --where."
        )

    def words(side: list[str], keys: list[Key]) -> list[str]:
        shown = [(part, place) for place, part in enumerate(side) if len({key[place] for key in keys}) > 1]
        return [
            ", ".join(
                plotted.wording.condition(part, key[place], [*asked, *telling, factor])
                for part, place in shown
                if key[place] or len(shown) == 1
            )
            for key in keys
        ]

    in_order = [cells.get((row, key), {}) for row in rows for key in columns]
    return in_order, words(across, columns), words(down, rows)


def _telling(plotted: Plotted, panels: Sequence[Lines], factor: str) -> dict[str, int]:
    """What tells each panel from the others, with its number of values."""
    examples = [next(iter(lines.values()))[0] for lines in panels]
    kinds = ("data", "contamination", "measure")
    parts = [part for kind in kinds for part in parts_of(kind, examples) if part != factor]
    # A panel that was left out for want of values makes a factor worth naming too.
    counts = {part: len({part_in(each, part) for each in plotted.means}) for part in parts}
    return {part: count for part, count in counts.items() if count > 1}


def _titles(plotted: Plotted, panels: Sequence[Lines], factor: str) -> tuple[list[str], int | None]:
    """Each panel's, and how many values the last factor in them has."""
    examples, telling = [next(iter(lines.values()))[0] for lines in panels], _telling(plotted, panels, factor)
    titles = [
        ", ".join(
            plotted.wording.condition(part, value, [*telling, factor])
            for part in telling
            if (value := part_in(each, part))
        )
        for each in examples
    ]
    return titles, [*telling.values()][-1] if len(telling) > 1 else None


def _width(axes: "Axes") -> float:
    grid = axes.get_gridspec()
    assert grid
    return float(axes.figure.bbox.width / axes.figure.dpi / grid.ncols)


def _label(all_axes: Sequence["Axes"], setting: str, quantity: str) -> None:
    figure, grid = all_axes[0].figure, all_axes[0].get_gridspec()
    assert grid
    for axes in all_axes[-grid.ncols :]:
        axes.set_xlabel(wrapped(setting, int(_LETTERS_PER_INCH * _width(axes))))
    if grid.nrows > 1:
        figure.supylabel(quantity)
    else:
        all_axes[0].set_ylabel(wrapped(quantity, 30))


def _set_numeric_axis(axes: "Axes", values: list[float], name: str) -> None:
    if name == "log" and min(values) <= 0:
        raise InputError(f"the scale log has no place for {min(values):g}. Use symlog.")
    axes.set_xscale(**(scale := scale_named(name, values, _LOG_SPAN)))
    ticks = np.unique(np.array(values, dtype=float))
    labels = [f"{each:.4g}" if abs(each) < 1e4 else f"{each:.8g}" for each in ticks]
    needed = (max(map(len, labels)) + 1) / (_LETTERS_PER_INCH * _width(axes))  # as a share of the axis
    if scale["value"] == "linear" and np.diff(ticks).min(initial=np.inf) >= needed * np.ptp(ticks):
        axes.set_xticks(ticks, labels)  # the setting's own values, since there is room for them


def _draw_line(
    axes: "Axes", plotted: Plotted, places: Floats, line: list[Mean], style: dict[str, Any], *, joined: bool
) -> None:
    order = np.argsort(places)
    places, line = places[order], [line[i] for i in order]
    heights, low, high = plotted.bands(line)
    if not joined:
        axes.vlines(places, low, high, color=style["color"])
        style = style | {"linestyle": "none"}
    elif (high > low).any():
        axes.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.plot(places, heights, **style)
    mark_partial(axes, places, heights, line)


def _draw_level(axes: "Axes", plotted: Plotted, mean: Mean, style: dict[str, Any]) -> None:
    (height,), (low,), (high,) = plotted.bands([mean])
    if math.isfinite(height):
        axes.axhspan(low, high, color=style["color"], alpha=0.1, linewidth=0)
        axes.axhline(height, 0.02, 0.98, **style | {"linewidth": 1})
        if mean.failed + mean.missing + mean.from_error:
            ends = np.array([0.02, 0.98])
            mark_partial(axes, ends, np.full(2, height), [mean, mean], transform=axes.get_yaxis_transform())
