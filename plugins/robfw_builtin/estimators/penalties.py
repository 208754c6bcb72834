"""The penalty functions of generalized trimmed k-means (García-Escudero, Gordaliza and Matrán 1999)."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

import robfw
from robfw import Floats

if TYPE_CHECKING:
    from robfw_builtin.numerics.callback import Callback

TINY = 1e-290  # a penalty below it may have lost digits to underflow
_HUGE = 1e298  # and above it, its rise over a short step may overflow
_FAR = 1e140  # beyond it, 1 + x**2 is x**2, and may overflow
_STEP = 1e-5  # relative, of a central difference: about the cube root of the rounding error
_GROWTH_PROBES = np.array([1e30, 1e40])  # far past any corner, while powers up to 7 stay finite
_GROWTH_DIGITS = 6  # so that rounding cannot put a straight line's growth above 1
_LIMIT_PROBES = np.array([1e75, 1e150])  # even a logarithm doubles between them
_LEVELLED = 1.01  # a penalty that grows less between those is bounded
_CHECKED = np.geomspace(1.2345e-3, 1.2345e3, 60)  # distances that miss the round numbers, where corners are
_CHECK_STEP = 1e-6  # relative; shorter than `_STEP`, to be unlikely to span a corner
_SLOPE_TOLERANCE = 1e-3  # relative; a mistaken formula is off by far more
_VALUE_ROUNDING = 1e-8  # in a difference over that step, with a margin of 50


@dataclass(frozen=True, kw_only=True, eq=False)
class Penalty:
    """The paper's Phi: an increasing function of a row's distance from its centre, which is 0 at 0.

    `value` and `slope`, its derivative, take one float and are compiled by Numba. `corners` are the distances
    at which the slope turns sharply. `degree` is set only for a pure power, which then works in any units.
    `convex` and `concave_in_square`, which is as a function of the squared distance, are relied on in proofs.
    """

    value: Callable[[float], float]
    slope: Callable[[float], float]
    corners: tuple[float, ...] = ()
    degree: float | None = None
    convex: bool = False
    concave_in_square: bool = False

    @property
    def is_squared(self) -> bool:
        return self is power_penalty(2.0)

    def values(self, distances: Floats) -> Floats:
        return np.square(distances) if self.is_squared else self.compiled[0](distances)

    def slopes(self, distances: Floats) -> Floats:
        return 2 * distances if self.is_squared else self.compiled[1](distances)

    def curvatures(self, distances: Floats) -> Floats:
        """The second derivative, at positive distances."""
        if self.degree is not None:
            return (self.degree - 1) * self.slopes(distances) / distances
        return _derivative(self.slopes, distances, _STEP)

    def growth(self) -> float:
        """The power of the distance that the penalty grows like: 0 for a logarithm, or if it is bounded."""
        if self.degree is not None:
            return self.degree
        near, far = self.slopes(_GROWTH_PROBES)
        if not far < math.inf:
            return math.inf
        ratio = _GROWTH_PROBES[1] / _GROWTH_PROBES[0]
        return max(0.0, round(1 + math.log(far / near, ratio), _GROWTH_DIGITS)) if far > 0 else 0.0

    def is_unbounded(self) -> bool:
        near, far = self.values(_LIMIT_PROBES)
        return bool(far > _LEVELLED * near or far == math.inf)

    @functools.cached_property
    def compiled(self) -> "tuple[Callback, Callback]":
        from robfw_builtin.numerics.callback import Callback

        value, slope = Callback(self.value, "value"), Callback(self.slope, "slope")
        _check(value, slope, self)
        return value, slope


def _derivative(function: Callable[[Floats], Floats], at: Floats, step: float) -> Floats:
    return (function(at * (1 + step)) - function(at * (1 - step))) / (2 * step * at)


def _check(value: "Callback", slope: "Callback", penalty: Penalty) -> None:
    """A slope that is not the value's derivative would give centres that look right and are not."""
    zero, step, degree = np.zeros(1), _CHECK_STEP, penalty.degree
    if value(zero)[0] != 0 or not 0 <= slope(zero)[0] < math.inf:
        raise robfw.InputError("at distance 0, a penalty must have the value 0 and a finite slope")
    values = value(_CHECKED)
    usable = ~(np.abs(values) > _HUGE) & ~((values >= 0) & (values < TINY))
    distances, values = _CHECKED[usable], values[usable]
    slopes, rises = slope(distances), _derivative(value, distances, step)
    rounding = _VALUE_ROUNDING * np.maximum(values, values.max(initial=0.0).clip(max=1.0)) / distances
    later = slope(2 * distances)
    for wrong, fault in (
        (~(slopes >= 0), "must not be negative or NaN"),
        (
            ~(np.abs(rises - slopes) <= _SLOPE_TOLERANCE * slopes + rounding),
            "is not the derivative of its value",
        ),
        (degree is not None and ~np.isclose(slopes * distances, degree * values), "does not fit its degree"),
        (penalty.convex & (later < slopes * (1 - step)), "falls, so it is not convex"),
        (penalty.concave_in_square & (later > 2 * slopes * (1 + step)), "is too steep for concave_in_square"),
    ):
        if np.any(wrong):
            raise robfw.InputError(f"the penalty's slope {fault}, at distance {distances[wrong][0]:.4g}")


@functools.cache
def power_penalty(power: float) -> Penalty:
    """Remark 4.3. Power 1 gives trimmed k-medians."""
    return Penalty(
        value=lambda distance: distance**power,
        slope=lambda distance: power * distance ** (power - 1),
        degree=power,
        convex=True,
        concave_in_square=power <= 2,
    )


@functools.cache
def huber_penalty(corner: float, scale: float) -> Penalty:
    """Half the square up to the corner, and a straight line beyond."""

    def value(distance: float) -> float:
        inner = min(distance / scale, corner)
        return inner * (distance / scale - inner / 2)

    return Penalty(
        value=value,
        slope=lambda distance: min(distance / scale, corner) / scale,
        corners=(corner * scale,),
        convex=True,
        concave_in_square=True,
    )


@functools.cache
def student_penalty(df: float, scale: float, columns: int) -> Penalty:
    """Minus the log-likelihood of a spherical t, counted from its peak."""
    width, weight = scale * math.sqrt(df), df + columns

    def value(distance: float) -> float:
        if distance / width < _FAR:
            return weight / 2 * math.log1p((distance / width) ** 2)
        return weight * (math.log(distance) - math.log(width))

    def slope(distance: float) -> float:
        return weight / (distance + width * (width / distance)) if distance > 0 else 0.0

    return Penalty(value=value, slope=slope, corners=(2 * width,), concave_in_square=True)
