"""Maximum bias against the share of contamination."""

import json
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

import robfw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_HEADROOM = 1.12
_MARK_SPACING = 0.055  # of the panel's height, between the marks of curves that break at one share

_CAPTION = (
    "The greatest bias found for each share of contamination, which bounds the supremum from below. A thin "
    "line from the origin is what a finite gross-error sensitivity predicts, if the file measures influence. "
    "A cross above the curves marks the least share tried at which the estimator has broken down."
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
        widest, marked = panel["fraction"].max(), list[float]()
        for estimator, own in panel.groupby("estimator", sort=False):
            curve = own.groupby("fraction")[["max_bias", "linear_bias"]].max()
            _draw_curve(canvas, axes, str(estimator), curve, marked)
        highest = panel["max_bias"].replace(np.inf, 0.0).max() or 1.0
        stacked = max(map(marked.count, marked), default=0)
        top = _HEADROOM * highest / max(1 - stacked * _MARK_SPACING, 0.4)
        axes.set(
            xlabel="share of contamination", ylabel="maximum bias", xlim=(0, 1.04 * widest), ylim=(0, top)
        )


def _draw_curve(
    canvas: robfw.Canvas, axes: "Axes", estimator: str, curve: "DataFrame", marked: list[float]
) -> None:
    """`marked` has the share of each cross so far, and gains this curve's."""
    style = canvas.style(estimator)
    colour, broken = style["color"], curve.index[np.isinf(curve["max_bias"])]
    finite = curve[curve.index < broken.min()] if len(broken) else curve
    shares, biases = np.append(0, finite.index), np.append(0, finite["max_bias"])
    axes.plot(shares, biases, label=canvas.text(estimator), markevery=slice(1, None), **style)
    if np.isfinite(predicted := curve["linear_bias"].iloc[-1]):
        end = broken.min() if len(broken) else curve.index[-1]
        axes.plot([0, end], [0, predicted * end / curve.index[-1]], color=colour, linewidth=0.6, alpha=0.7)
    if len(broken):
        height = 1 - _MARK_SPACING * (marked.count(broken.min()) + 0.7)
        marked.append(broken.min())
        axes.axvline(broken.min(), color="0.75", linewidth=0.6, linestyle=":", zorder=0.5)
        axes.plot(broken.min(), height, "X", color=colour, markersize=7, transform=axes.get_xaxis_transform())
