"""The outlier map of Rousseeuw and van Zomeren (1990): residuals against robust leverage."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, normal_radius
from robfw_builtin.formula.leverage import Leverage

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 3  # rows, for their residuals and again for their leverage
_MOST_DRAWN = 20_000  # of each colour, beside the most extreme
_LOG_BEYOND = 8  # times the limit: an axis that reaches so far is logarithmic outside the limits
BLUE, RED = "#0072b2", "#d55e00"


def draw_residuals(
    axes: "Axes", residuals: "pd.Series[float]", outliers: "pd.Series[bool]", leverage: Leverage, is_raw: bool
) -> None:
    """The most extreme rows are named by their labels in the index."""
    across, up, is_flagged = leverage.distances, residuals.to_numpy(), outliers.to_numpy()
    cutoff, limit = normal_radius(FLAG_LEVEL, 1), leverage.limit
    orders = [np.argsort(-each, kind="stable") for each in (np.abs(up), across)]
    for own, colour, label in (~is_flagged, BLUE, "other rows"), (is_flagged, RED, "outliers"):
        is_drawn = np.arange(len(own)) % (1 + own.sum() // _MOST_DRAWN) == 0
        is_drawn[np.concatenate([order[: _MOST_DRAWN // 20] for order in orders])] = True
        if len(rows := np.flatnonzero(own & is_drawn)):
            size = float(np.clip(60 / np.sqrt(len(rows)), 2.5, 5))
            axes.plot(across[rows], up[rows], "o", color=colour, ms=size, mew=0, alpha=0.75, label=label)
    for height in () if is_raw else (-cutoff, cutoff):
        axes.axhline(height, color="0.4", linestyle="--", linewidth=0.8)
    if limit:
        axes.axvline(limit, color="0.4", linestyle="--", linewidth=0.8)
        if across.max() > _LOG_BEYOND * limit:
            axes.set_xscale("symlog", linthresh=10)
    if not is_raw and np.abs(up).max() > _LOG_BEYOND * cutoff:
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    named = {row for row in orders[0][:_NAMED].tolist() if is_flagged[row]}
    named |= {row for row in orders[1][:_NAMED].tolist() if limit and across[row] > limit}
    for turn, row in enumerate(sorted(named, key=lambda row: up[row])):  # neighbours' names take turns
        text, place = robfw.Canvas.text(residuals.index[row])[:20], (across[row], up[row])
        axes.annotate(
            text, place, (4, 2 if turn % 2 else -8), textcoords="offset points", size=8, parse_math=False
        )
    what = "robust distance of the predictors" if limit else "distance of the dummies, large in a rare level"
    axes.set(xlabel=f"leverage: {what}", xlim=(0, 1.1 * max(across.max(), limit or 1)))
    axes.set_ylabel("residual of an exact fit, which has no scale" if is_raw else "standardized residual")
