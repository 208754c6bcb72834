"""Maximum bias against the share of contamination."""

import json
import math
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

import robfw
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_HEADROOM = 1.08
_MARK_SPACING, _MARKS_ROOM = 0.06, 0.6  # of a panel's height: between the crosses, and for them all

_CAPTION = (
    "The greatest bias found for each share of contamination, which bounds the supremum from below. A thin "
    "line from the origin is what a finite gross-error sensitivity predicts, if the file measures influence. "
    "A cross in the band at the top marks the least share tried at which the estimator has broken down."
)


def draw_curves(canvas: robfw.Canvas) -> None:
    named = files(__package__).joinpath("queries/max_bias.sql").read_text("utf-8")
    rows = canvas.query(f"SELECT * FROM (\n{named}) WHERE experiment = :experiment")
    rows = rows.astype(dict.fromkeys(["fraction", "max_bias", "linear_bias"], float))
    skipped = int(rows["max_bias"].isna().sum())
    caption = _CAPTION + f" {skipped} with no value are left out." * bool(skipped)
    groups = [
        (f"{data}: {' or '.join(json.loads(str(names)))}" if names else str(data), panel)
        for (data, names), panel in rows[rows["fraction"] > 0].groupby(["data", "parameters"], sort=False)
    ]
    for axes, panel in canvas.panels_for("max_bias", caption, groups, size=(4.6, 3.6)):
        breakdowns = {}
        for estimator, own in panel.groupby("estimator", sort=False):
            curve = own.groupby("fraction")[["max_bias", "linear_bias"]].max()
            if (share := _draw_curve(canvas, axes, str(estimator), curve)) < math.inf:
                causes = own.loc[own["fraction"] == share, "cause"]
                breakdowns[str(estimator)] = share, any(str(each).startswith(FIT_FAILED) for each in causes)
        spacing = min(_MARK_SPACING, _MARKS_ROOM / max(len(breakdowns), 1))
        highest = panel["max_bias"].replace(np.inf, 0.0).max() or 1.0
        axes.set_xlim(0, 1.04 * panel["fraction"].max())
        axes.set_ylim(0, _HEADROOM * highest / (1 - len(breakdowns) * spacing))
        axes.set(xlabel="share of contamination", ylabel="maximum bias")
        if breakdowns:
            _draw_band(axes, 1 - spacing * (len(breakdowns) + 0.3))
        for rank, (name, (share, raised)) in enumerate(breakdowns.items()):
            _mark_breakdown(canvas, axes, name, share, 1 - spacing * (rank + 0.7), raised=raised)


def _draw_curve(canvas: robfw.Canvas, axes: "Axes", estimator: str, curve: "DataFrame") -> float:
    """Returns the least share at which it has broken down, or infinity."""
    style, broken = canvas.style(estimator), min(curve.index[np.isinf(curve["max_bias"])], default=math.inf)
    finite = curve[curve.index < broken]
    shares, biases = np.append(0, finite.index), np.append(0, finite["max_bias"])
    axes.plot(shares, biases, label=canvas.text(estimator), markevery=slice(1, None), **style)
    if np.isfinite(slope := curve["linear_bias"].iloc[0] / curve.index[0]):
        ends = np.array([0, min(broken, curve.index[-1])])
        axes.plot(ends, slope * ends, color=style["color"], linewidth=0.6, alpha=0.7)
    return float(broken)


def _draw_band(axes: "Axes", bottom: float) -> None:
    """The crosses' part of the panel, above this share of its height, where the axis has no numbers."""
    top = axes.get_ylim()[1]
    axes.axhspan(bottom * top, top, color="0.94", linewidth=0, zorder=0)
    ticks = [each for each in axes.get_yticks() if 0 <= each < bottom * top]
    axes.set_yticks([*ticks, (1 + bottom) / 2 * top], [*(f"{each:g}" for each in ticks), "∞"])


def _mark_breakdown(
    canvas: robfw.Canvas, axes: "Axes", estimator: str, share: float, height: float, *, raised: bool
) -> None:
    colour, across = canvas.style(estimator)["color"], axes.get_xaxis_transform()
    axes.plot(share, height, "X", color=colour, markersize=7, transform=across)
    side = 1 if share < axes.get_xlim()[1] / 2 else -1
    axes.annotate(
        canvas.text(estimator) + ", from an error" * raised,
        (share, height),
        (7 * side, 0),
        xycoords=across,
        textcoords="offset points",
        ha="left" if side > 0 else "right",
        va="center",
        fontsize="small",
        color=colour,
        in_layout=False,
    )
