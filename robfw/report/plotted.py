"""What the figures of a quantity's means share: the bands, the scale and the caption."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.errors import InputError
from robfw.registry.registry import KINDS
from robfw.report.canvas import Canvas
from robfw.report.factors import Wording, part_in, parts_of
from robfw.report.levels import TIME
from robfw.report.stored import Mean, declaration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOG_SPAN = 10  # for a quantity that is declared logarithmic
_WIDEST_BAND = 5  # its logarithm, for a value that is lost in its error
_SCALES = ("linear", "log", "symlog", "auto")
_IN_CAPTIONS = {"log": ", on a logarithmic scale", "symlog": ", on a scale that is logarithmic away from 0"}


@dataclass(frozen=True)
class Layout:
    """A quantity's scale and its setting's, and the factors down and across a grid of panels."""

    scale: str = "linear"
    x_scale: str = "linear"
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    shared: bool = True

    def __post_init__(self) -> None:
        for scale in {self.scale, self.x_scale}.difference(_SCALES):
            raise InputError(f"a scale is one of {', '.join(_SCALES)}, not {scale!r}")


def scale_named(name: str, values: Sequence[float], log_span: float) -> dict[str, Any]:
    """Arguments for `set_yscale`. "auto" is logarithmic if the values span more than this factor."""
    if name == "auto":
        return (
            {"value": "log"}
            if 0 < log_span * min(values, default=0) < max(values)
            else Canvas.scale_for(values)
        )
    least = min((abs(each) for each in values if each), default=1)
    return {"value": name} | (
        {"linthresh": 10.0 ** math.floor(math.log10(least)), "subs": (2, 3, 5)} if name == "symlog" else {}
    )


class Plotted:
    def __init__(self, quantity: str, means: Sequence[Mean], wording: Wording, layout: Layout) -> None:
        self.means, self.wording, self.layout = means, wording, layout
        self.title = wording.quantity(quantity, means)
        self._declared = declaration(quantity, means)
        heights = [each.mean for each in means if each.mean is not None and math.isfinite(each.mean)]
        is_rate = math.isfinite(self._declared.high - self._declared.low) and not self._declared.logarithmic
        name = "linear" if is_rate and layout.scale == "auto" else layout.scale  # however near to 0 it comes
        self.scale = scale_named(name, heights, _LOG_SPAN if self._declared.logarithmic else math.inf)
        self._is_log = self.scale["value"] == "log"
        if self._is_log and max(heights, default=0) <= 0:
            raise InputError(f"the {self.title} is never positive, so it cannot have the scale log")

    def bands(self, means: Sequence[Mean | None]) -> tuple[Floats, Floats, Floats]:
        """The means, with NaN where there is none to draw, and two standard errors below and above them."""
        heights = np.array([each.mean if each else None for each in means], dtype=float)
        heights[~np.isfinite(heights) | self._is_log & (heights <= 0)] = np.nan
        errors = 2 * np.nan_to_num(np.array([m.mcse if m else None for m in means], dtype=float), posinf=0)
        ends = [heights - errors, heights + errors]
        if self._is_log:  # those of the logarithm, by the delta method, which never reach 0
            factors = np.exp((errors / heights).clip(max=_WIDEST_BAND))
            ends = [heights / factors, heights * factors]
        low, high = np.clip(ends, self._declared.low, self._declared.high)
        return heights, low, high

    def nominals(self, means: Sequence[Mean]) -> set[float]:
        """Those to draw a line at. One at an end of the range, as a power's is, would stretch the axis."""
        low, high = max(self._declared.low, 0 if self._is_log else -math.inf), self._declared.high
        values = {each.nominal for each in means} if self._declared.nominal is not None else set()
        return {each for each in values if each is not None and low < each < high}

    def caption(self, view: str, drawn: Sequence[Mean]) -> str:
        """With what a reader must know of the points that are drawn in part, or not at all."""
        measure = self.means[0].levels["measure"]
        what = "mean" if all(each.is_average for each in drawn) else "value"
        text = f"The {'mean ' * (what == 'mean')}{self.title}"
        text += f"{f' ({measure.label})' * (measure.label != TIME.label)}{view}"
        text += ", from theory" * all(each.is_theory for each in drawn)
        text = f"{text}{_IN_CAPTIONS.get(self.scale['value'], '')}. {drawn[0].note}".strip()
        finite = list(itertools.compress(drawn, np.isfinite(self.bands(drawn)[0])))
        if any(each.mcse for each in finite):
            heights, low, high = self.bands(finite)
            is_cut = (low == self._declared.low) & (low < heights)
            is_cut |= (high == self._declared.high) & (high > heights)
            text += " Bands and bars are two Monte Carlo standard errors each way"
            text += " on that scale" * self._is_log
            text += ", cut at the ends of the quantity's range." if is_cut.any() else "."
        if any(each.failed + each.missing for each in finite):
            text += f" A ringed {what} leaves out replicates that failed or have no value."
        if any(each.from_error for each in finite):
            text += f" A {what} in a square has values from an error: the fit raised one there."
        if undrawn := len(drawn) - len(finite):
            text += f" Not drawn: {undrawn} with no finite{', positive' * self._is_log} {what}."
        text += " The dotted grey line is the nominal value." * bool(self.nominals(drawn))
        parts = (part for kind in KINDS if kind != "estimator" for part in parts_of(kind, self.means))
        values = {part: {part_in(each, part) for each in self.means} for part in parts}
        constants = self.wording.constants(
            {part: min(each) for part, each in values.items() if len(each) == 1}
        )
        return f"{text} {constants}".strip()


NOMINAL_LINE: dict[str, Any] = {"color": "0.4", "linestyle": (0, (1, 1.5)), "linewidth": 0.9, "zorder": 1}


def mark_partial(
    axes: "Axes", places: Floats, heights: Floats, means: Sequence[Mean | None], **options: Any
) -> None:
    partial = np.array([bool(each and each.failed + each.missing) for each in means])
    erring = np.array([bool(each and each.from_error) for each in means])
    ring: dict[str, Any] = {"fillstyle": "none", "markersize": 9, "markeredgewidth": 0.7}
    for marked, shape in (partial, "o"), (erring, "s"):
        if marked.any():
            axes.plot(places[marked], heights[marked], shape, color="0.2", **ring, **options)
