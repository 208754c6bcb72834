"""What the figures of a quantity's means share: the bands, the scale and the caption."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.registry.registry import KINDS
from robfw.report.canvas import Canvas
from robfw.report.factors import Wording, part_in, parts_of
from robfw.report.levels import TIME
from robfw.report.stored import Mean, declaration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOG_SPAN = 10  # for a quantity that is declared logarithmic


class Plotted:
    def __init__(self, quantity: str, means: Sequence[Mean], wording: Wording) -> None:
        self.means, self.wording = means, wording
        self.title = wording.quantity(quantity, means)
        self._declared = declaration(quantity, means)

    def bands(self, means: Sequence[Mean | None]) -> tuple[Floats, Floats, Floats]:
        """The means, with NaN where there is none to draw, and two standard errors below and above them."""
        heights = np.array([each.mean if each else None for each in means], dtype=float)
        heights[~np.isfinite(heights)] = np.nan
        errors = 2 * np.nan_to_num(np.array([m.mcse if m else None for m in means], dtype=float), posinf=0)
        low, high = np.clip([heights - errors, heights + errors], self._declared.low, self._declared.high)
        return heights, low, high

    def scale(self, means: Sequence[Mean]) -> dict[str, Any]:
        """A rate is linear, however near to 0 it comes."""
        heights = [each.mean for each in means if each.mean is not None and math.isfinite(each.mean)]
        if self._declared.logarithmic and heights and 0 < _LOG_SPAN * min(heights) < max(heights):
            return {"value": "log"}
        is_bounded = math.isfinite(self._declared.high - self._declared.low)
        return Canvas.scale_for([] if is_bounded else heights)

    def caption(self, view: str, drawn: Sequence[Mean]) -> str:
        """With what a reader must know of the points that are drawn in part, or not at all."""
        measure = self.means[0].levels["measure"]
        text = f"The mean {self.title}{f' ({measure.label})' * (measure is not TIME)}{view}."
        finite = [each for each in drawn if each.mean is not None and math.isfinite(each.mean)]
        if any(each.mcse for each in finite):
            heights, low, high = self.bands(finite)
            is_cut = (low == self._declared.low) & (low < heights)
            is_cut |= (high == self._declared.high) & (high > heights)
            text += " Bands and bars are two Monte Carlo standard errors each way"
            text += ", cut at the ends of the quantity's range." if is_cut.any() else "."
        if any(each.failed + each.missing for each in finite):
            text += " A ringed mean leaves out replicates that failed or have no value."
        if any(each.from_error for each in finite):
            text += " A mean in a square has values from an error: the fit raised one there."
        if undrawn := len(drawn) - len(finite):
            text += f" Not drawn: {undrawn} with no finite mean."
        parts = (part for kind in KINDS if kind != "estimator" for part in parts_of(kind, self.means))
        values = {part: {part_in(each, part) for each in self.means} for part in parts}
        constants = self.wording.constants(
            {part: min(each) for part, each in values.items() if len(each) == 1}
        )
        return f"{text} {constants}".strip()


def mark_partial(
    axes: "Axes", places: Floats, heights: Floats, means: Sequence[Mean | None], **options: Any
) -> None:
    partial = np.array([bool(each and each.failed + each.missing) for each in means])
    erring = np.array([bool(each and each.from_error) for each in means])
    ring: dict[str, Any] = {"fillstyle": "none", "markersize": 9, "markeredgewidth": 0.7}
    for marked, shape in (partial, "o"), (erring, "s"):
        if marked.any():
            axes.plot(places[marked], heights[marked], shape, color="0.2", **ring, **options)
