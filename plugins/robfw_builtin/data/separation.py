"""The separation at which a design's clusters have a given overlap."""

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from robfw_builtin.data.geometry import Geometry
from robfw_builtin.distributions.overlap import NormalPairs, Overlap
from robfw_builtin.distributions.sampled_overlap import SCRAMBLES, sampled_overlaps

Summary: TypeAlias = Literal["mean", "max"]
_Curve: TypeAlias = Callable[[float], float]  # from a separation to its overlap

_NEAREST, _USUAL, _FARTHEST = 2.0**-20, 4.0, 2.0**40  # separations
_STANDARD_ERROR = 0.0015  # of a sampled overlap, relative to it: 1% is more than six of these
_FIRST_SIZE = 128  # points for each pair and scramble
_MOST_NUMBERS = 1 << 30  # in one sampled overlap, which then takes about a minute
_MOST_AT_ONCE = 1 << 23  # and in memory
_MOST_FOR_FRAMES = 2e7  # k (k - 1) columns**2: the pairs' decompositions then take some seconds
_ROUNDS = 8


@functools.lru_cache(maxsize=4096)
def separation_for(geometry: Geometry, overlap: float, summary: Summary) -> float:
    """Raises ValueError if no separation gives this overlap, or it cannot be computed to well within 1%."""
    _check_size(geometry)
    if _is_normal(geometry):
        pairs = NormalPairs(geometry.centers, geometry.axes, geometry.weights)
        return _solve(lambda separation: getattr(pairs.overlap(separation), summary), overlap, _USUAL, 1e-10)

    def curve(separation: float, size: int) -> float:
        return float(getattr(_sampled(geometry, separation, summary, size)[0], summary))

    # Solve with few points. Then aim off by what a precise estimate shows their error to be.
    size, rough = _FIRST_SIZE, functools.cache(functools.partial(curve, size=_FIRST_SIZE))
    separation = _solve(rough, overlap, _USUAL, 1e-3, nearest_will_do=True)
    for _ in range(_ROUNDS):
        precise, size = _precise(geometry, separation, summary, size)
        found = getattr(precise, summary)
        if abs(found / overlap - 1) < _STANDARD_ERROR:
            return separation
        corrected = functools.partial(_scaled, rough, found / rough(separation))
        separation = _solve(corrected, overlap, separation, 1e-4)
    raise _imprecise()


def overlap_at(geometry: Geometry, separation: float, summary: Summary) -> Overlap:
    """If it must be sampled, it is this summary of the pairs that is precise."""
    _check_size(geometry)
    if _is_normal(geometry):
        return NormalPairs(geometry.centers, geometry.axes, geometry.weights).overlap(separation)
    return _precise(geometry, separation, summary, _FIRST_SIZE)[0]


def _is_normal(geometry: Geometry) -> bool:
    return geometry.df is None and not geometry.skew


def _check_size(geometry: Geometry) -> None:
    if geometry.k < 2:
        raise ValueError("overlap needs two clusters or more")
    if geometry.k * (geometry.k - 1) * geometry.columns**2 > _MOST_FOR_FRAMES:
        raise ValueError(
            f"overlap needs k (k - 1) columns^2 of at most {_MOST_FOR_FRAMES:,.0f}. Set separation instead."
        )


def _scaled(curve: _Curve, factor: float, separation: float) -> float:
    return factor * curve(separation)


def _solve(
    curve: _Curve, overlap: float, start: float, tolerance: float, *, nearest_will_do: bool = False
) -> float:
    from scipy.optimize import brentq

    curve = functools.cache(curve)
    near = far = start
    while curve(far) > overlap:
        near, far = far, 2 * far
        if far > _FARTHEST:
            raise _out_of_reach(overlap, curve(near), curve(_NEAREST))
    greatest = (curve(near), near)
    while curve(near) <= overlap:
        if near <= _NEAREST:
            if nearest_will_do:
                return greatest[1]
            raise _out_of_reach(overlap, 0, greatest[0])
        near, far = max(_NEAREST, near / 2 if near > 0.25 else near / 64), near
        greatest = max(greatest, (curve(near), near))
    return float(brentq(lambda at: math.log(curve(at) / overlap + 1e-300), near, far, rtol=tolerance))


def _out_of_reach(overlap: float, least: float, greatest: float) -> ValueError:
    remedy = (
        "Their shapes tell them apart even with one centre: lower eccentricity or skew, raise scale_ratio, "
        "or set parallel = true."
        if overlap > least
        else "Their tails are too heavy for less: raise df."
    )
    return ValueError(
        f"overlap = {overlap:g} cannot be reached. These clusters can have an overlap between {least:.3g} "
        f"and {greatest:.3g}. {remedy}"
    )


def _sampled(geometry: Geometry, separation: float, summary: Summary, size: int) -> tuple[Overlap, float]:
    """An estimate, and the standard error of its summary."""
    estimates = sampled_overlaps(geometry.clusters(separation), geometry.weights, size)
    pooled = Overlap(np.mean([each.misclassification for each in estimates], axis=0))
    worst = pooled.pairs.argmax()
    values = [each.mean if summary == "mean" else each.pairs.flat[worst] for each in estimates]
    return pooled, float(np.std(values, ddof=1) / math.sqrt(SCRAMBLES))


def _precise(geometry: Geometry, separation: float, summary: Summary, size: int) -> tuple[Overlap, int]:
    """An estimate within the standard error allowed, and the number of points that it took."""
    width = geometry.columns + 4  # a point's densities cost as much as a few columns
    most = min(_MOST_NUMBERS / (SCRAMBLES * math.comb(geometry.k, 2)), _MOST_AT_ONCE) / width
    while size <= most:
        estimate, error = _sampled(geometry, separation, summary, size)
        if error <= (allowed := _STANDARD_ERROR * getattr(estimate, summary)):
            return estimate, size
        size *= 4 if error > 2 * allowed and 4 * size <= most else 2
    raise _imprecise()


def _imprecise() -> ValueError:
    return ValueError(
        "the overlap of these skewed or heavy-tailed clusters cannot be computed to within 1% in reasonable "
        "time. Set separation instead."
    )
