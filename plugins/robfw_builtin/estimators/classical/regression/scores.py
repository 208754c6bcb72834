"""Each regression's estimating equations at its fit, row by row, with their derivatives.

They are those of `equations`, written in the residual u over the scale. An unknown's equation is that the sum
of its scores is 0, and for `COEFFICIENTS` the sum of the scores times the carriers. Coefficients are measured
in scales, and a scale by its logarithm. A derivative that sums to 0 at the fit is left out.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import (
    FLAG_LEVEL,
    QUARTILE,
    Biweight,
    Loss,
    consistency,
    normal_radius,
)
from robfw_builtin.estimators.classical.regression.rows import Residuals
from robfw_builtin.estimators.classical.sandwich import Kernel, centered, mad_scores

COEFFICIENTS = ("fit", "raw")

# What a variance gains for each coefficient per spare row, from benchmarks/regression_intervals.py
_OVERFITTING = 3.5  # times the square of the loss's excess variance, so it is nothing for the default MM
_LTS_OVERFITTING = 2.0

_mean_rho = functools.cache(Biweight.mean_rho)
_efficiency: Callable[[Loss], float] = functools.cache(lambda loss: loss.efficiency())


class Scores(NamedTuple):
    values: dict[str, Floats]  # by unknown
    slopes: dict[tuple[str, str], Floats]  # minus the derivative of the first's score in the second
    weights: Floats  # the fit is least squares with these
    correction: float = 1.0  # of the coefficients' variances in a small sample
    is_robust: bool = True
    scale_excess: float = 0.0  # what `lmrob` adds to the sum of squares of the scale's scores


def of_least_squares(residuals: Residuals) -> Scores:
    u, ones = residuals.of_fit, np.ones(len(residuals.of_fit))
    slopes = {("fit", "fit"): ones, ("scale", "scale"): 2 * u**2}
    return Scores({"fit": u, "scale": centered(u**2)}, slopes, ones, is_robust=False)


def of_m(residuals: Residuals, loss: Loss, has_mad: bool) -> Scores:
    u = residuals.of_fit
    weights, slope = loss.weight(np.abs(u)), loss.slope(np.abs(u))
    values, slopes = {"fit": u * weights}, {("fit", "fit"): slope}
    if has_mad:
        both, skew = Kernel(u).at_edges(QUARTILE)
        values["scale"] = mad_scores(u)
        slopes |= {("fit", "scale"): u * slope, ("scale", "fit"): skew, ("scale", "scale"): QUARTILE * both}
    return Scores(values, slopes, weights, _overfitting(residuals, loss))


def of_s(residuals: Residuals, scale_loss: Biweight, final_loss: Loss | None) -> Scores:
    """The S-estimate minimises the scale, so MM depends on it only through that."""
    u, raw, loss = residuals.of_fit, residuals.of_first_stage(), final_loss or scale_loss
    weights, slope = loss.weight(sizes := np.abs(u)), loss.slope(sizes)
    squares, share = np.minimum(np.square(raw / scale_loss.corner), 1.0), _mean_rho(scale_loss)
    raw_weights = np.square(rest := 1.0 - squares)  # and rho is 1 less the cube
    slopes = {
        ("fit", "fit"): slope,
        ("fit", "scale"): u * slope,
        ("scale", "scale"): 6.0 * squares * raw_weights,
    }
    values = {"fit": u * weights, "scale": (1 - share) - raw_weights * rest}
    # `lmrob` takes rho's variance as its mean square less share^2.
    excess = 2 * share * float(values["scale"].sum())
    return Scores(values, slopes, weights, _overfitting(residuals, loss), scale_excess=excess)


def of_lts(residuals: Residuals, reweight: bool) -> Scores:
    """A jump in a score adds its size times the density there to the derivative."""
    u, raw, extras = residuals.of_fit, residuals.of_first_stage(), residuals.fit.extras
    first, scale = ("raw", "raw_scale") if reweight else ("fit", "scale")
    radius = np.partition(np.abs(raw), int(extras["kept"]) - 1)[int(extras["kept"]) - 1]
    if (kept := (np.abs(raw) <= radius).astype(np.float64)).all():
        return of_least_squares(residuals)
    raw_scale = extras.get("raw_scale", residuals.scale) / residuals.scale
    cutoff, kernel = max(radius, normal_radius(FLAG_LEVEL, 1) * raw_scale), Kernel(raw)
    inside = (np.abs(raw) <= cutoff).astype(np.float64)
    # The search picks the kept rows for being tight, so they are widened as the raw scale has been.
    widening = raw_scale / np.sqrt(consistency(kept.mean(), 1) * np.average(raw**2, weights=kept) or 1.0)
    raw, radius = raw * widening, radius * widening
    both, skew = kernel.at_edges(radius)
    values = {first: raw * kept, "radius": centered(-kept), scale: centered(np.minimum(raw**2, radius**2))}
    slopes = {
        (first, first): kernel.within(radius) - radius * both,
        (first, "radius"): -radius * skew,
        ("radius", first): skew,
        ("radius", "radius"): both,
        (scale, scale): 2 * kept * raw**2,
    }
    if not reweight:
        return Scores(values, slopes, kept)
    (both, skew), variance = kernel.at_edges(cutoff), np.average(u**2, weights=inside)
    values |= {"fit": u * inside, "scale": (u**2 - variance) * inside}
    slopes |= {
        ("fit", "fit"): inside,
        ("fit", "raw"): -cutoff * both,
        ("fit", "raw_scale"): -(cutoff**2) * skew,
        ("scale", "scale"): 2 * variance * inside,
        ("scale", "raw"): (variance - cutoff**2) * skew,
        ("scale", "raw_scale"): (variance - cutoff**2) * cutoff * both,
    }
    return Scores(values, slopes, inside, 1 + _LTS_OVERFITTING * residuals.crowding)


def _overfitting(residuals: Residuals, loss: Loss) -> float:
    """An inefficient loss picks rows that happen to agree, so its residuals look too tight."""
    return 1 + _OVERFITTING * (1 / _efficiency(loss) - 1) ** 2 * residuals.crowding
