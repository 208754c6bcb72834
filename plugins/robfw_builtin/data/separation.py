"""The separation at which a design's clusters have a given overlap."""

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from robfw import Floats
from robfw_builtin.data.geometry import Geometry
from robfw_builtin.distributions.overlap import NormalPairs, Overlap
from robfw_builtin.distributions.sampled_overlap import LEAST_SIZE, SCRAMBLES, sampled_chances

Summary: TypeAlias = Literal["mean", "max"]
_Curve: TypeAlias = Callable[[float], float]  # from a separation to its overlap

_NEAREST, _USUAL, _FARTHEST = 2.0**-20, 4.0, 2.0**40  # separations
_STANDARD_ERROR = 0.0015  # of a sampled overlap, relative to it: 1% is more than six of these
_LAST_CORRECTION = 0.005  # the greatest that is trusted to the estimate from few points
_MOST_NUMBERS = 1 << 30  # in one sampled overlap, which then takes about a minute
_MOST_AT_ONCE = 1 << 23  # and in memory
_MOST_FOR_FRAMES = 2e7  # k (k - 1) columns**2: the pairs' decompositions then take some seconds
_ROUNDS = 30
_PILOT_SCRAMBLES = 4  # enough to see that an overlap is far out of reach
_CLEARLY = 10  # standard errors beyond an estimate, since few scrambles give a poor one
_HEADROOM = 4  # skewed or unequal clusters may overlap more when apart: 1.5 times as much has been seen
_TINY = 1e-300  # for an overlap that underflows


@functools.lru_cache(maxsize=4096)
def separation_for(geometry: Geometry, overlap: float, summary: Summary) -> float:
    """Raises ValueError if no separation gives this overlap, or it cannot be computed to well within 1%."""
    _check_size(geometry)
    if _is_normal(geometry):
        pairs = NormalPairs(geometry.centers, geometry.axes, geometry.weights)
        exact = functools.cache(lambda separation: getattr(pairs.overlap(separation), summary))
        if _headroom(geometry) * exact(_NEAREST) <= overlap:
            raise _out_of_reach(overlap, 0, exact(_NEAREST))
        return _solve(exact, overlap, _USUAL, 1e-10)

    _check_reach(geometry, overlap, summary)
    sampler = _Sampler(geometry, summary)
    rough = functools.cache(lambda separation: getattr(_Sampler(geometry, summary).at(separation), summary))
    # Solve with few points. Then aim off by what ever more precise estimates show their error to be.
    separation = _solve(rough, overlap, _USUAL, 1e-3, nearest_will_do=True)
    for _ in range(_ROUNDS):
        found = getattr(sampler.at(separation), summary)
        corrected = functools.partial(_scaled, rough, found / rough(separation))
        if found + sampler.margin() < overlap:  # then no precision is spent on what is clearly out of reach
            best = corrected(_solve(corrected, overlap, separation, 1e-3, nearest_will_do=True))
            if best * (1 + sampler.margin() / found) < (1 - _LAST_CORRECTION) * overlap:
                raise _out_of_reach(overlap, 0, best)
        is_precise = not sampler.refine()
        separation = _solve(corrected, overlap, separation, 1e-6, nearest_will_do=not is_precise)
        if is_precise and abs(found / overlap - 1) < _LAST_CORRECTION:
            return separation
    raise _imprecise()


def overlap_at(geometry: Geometry, separation: float, summary: Summary) -> Overlap:
    """If it must be sampled, it is this summary of the pairs that is precise."""
    _check_size(geometry)
    if _is_normal(geometry):
        return NormalPairs(geometry.centers, geometry.axes, geometry.weights).overlap(separation)
    sampler = _Sampler(geometry, summary)
    while True:
        estimate = sampler.at(separation)
        if not sampler.refine():
            return estimate


def _is_normal(geometry: Geometry) -> bool:
    return geometry.df is None and not geometry.skew


def _check_size(geometry: Geometry) -> None:
    if geometry.k < 2:
        raise ValueError("overlap needs two clusters or more")
    if geometry.k * (geometry.k - 1) * geometry.columns**2 > _MOST_FOR_FRAMES:
        raise ValueError(
            f"overlap needs k (k - 1) columns^2 of at most {_MOST_FOR_FRAMES:,.0f}. Set separation instead."
        )


def _headroom(geometry: Geometry) -> float:
    """Symmetric clusters of equal shares overlap most with one centre, by Anderson's inequality."""
    return _HEADROOM if geometry.skew or geometry.balance < 1 else 1


def _check_reach(geometry: Geometry, overlap: float, summary: Summary) -> None:
    """Refuse from few points what is far out of reach, since a search over separations can take minutes."""
    pilot = _Sampler(geometry, summary, _PILOT_SCRAMBLES)
    greatest = getattr(pilot.at(_NEAREST), summary)
    if _headroom(geometry) * (greatest + pilot.margin()) < overlap:
        raise _out_of_reach(overlap, 0, greatest)
    if geometry.df and geometry.df < 2:  # lighter tails leave less than any overlap that can be asked for
        least = getattr(pilot.at(_FARTHEST), summary)
        if least - pilot.margin() > overlap:
            raise _out_of_reach(overlap, least, greatest)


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
    return float(brentq(lambda at: math.log(curve(at) / overlap + _TINY), near, far, rtol=tolerance))


def _out_of_reach(overlap: float, least: float, greatest: float) -> ValueError:
    remedy = (
        "Their shapes tell them apart even with one centre: lower eccentricity or skew, set parallel = true, "
        "or bring scale_ratio nearer 1."
        if overlap > least
        else "Their tails are too heavy for less: raise df."
    )
    return ValueError(
        f"overlap = {overlap:g} cannot be reached. These clusters can have an overlap roughly between "
        f"{least:.3g} and {greatest:.3g}. {remedy}"
    )


class _Sampler:
    """Estimates of the overlap, with more points for the pairs on which its summary's error depends."""

    def __init__(self, geometry: Geometry, summary: Summary, scrambles: int = SCRAMBLES) -> None:
        self._geometry, self._summary, self._scrambles = geometry, summary, scrambles
        self._sizes = np.full(math.comb(geometry.k, 2), LEAST_SIZE)

    def at(self, separation: float) -> Overlap:
        geometry = self._geometry
        chances = sampled_chances(
            geometry.clusters(separation), geometry.weights, self._sizes, self._scrambles
        )
        i, j = np.triu_indices(geometry.k, 1)
        self._latest = chances[:, i, j] + chances[:, j, i]
        return Overlap(chances.mean(axis=0))

    def margin(self) -> float:
        """The most by which the latest estimate's summary can be off."""
        return _CLEARLY * float(_standard_error(getattr(self._latest, self._summary)(axis=1)))

    def refine(self) -> bool:
        """Add points for the next estimate, and say so, unless the latest was precise enough."""
        means, errors = self._latest.mean(axis=0), _standard_error(self._latest)
        if self._summary == "mean":
            excess = _standard_error(self._latest.mean(axis=1)) / (_STANDARD_ERROR * means.mean() + _TINY)
            gains = errors**2 / self._sizes  # from one more point
            wanting = (excess > 1) & (gains >= gains.max() / 8)
        else:
            excess = errors / (_STANDARD_ERROR * means.max() + _TINY)
            wanting = (excess > 1) & (means + 5 * errors >= means.max())
        self._sizes *= np.where(wanting, np.where(excess > 2, 4, 2), 1)
        width = self._geometry.columns + 4  # a point's densities cost as much as a few columns
        if width * self._sizes.max() > _MOST_AT_ONCE or width * SCRAMBLES * self._sizes.sum() > _MOST_NUMBERS:
            raise _imprecise()
        return bool(wanting.any())


def _standard_error(estimates: Floats) -> Floats:
    return np.asarray(estimates.std(axis=0, ddof=1) / math.sqrt(len(estimates)))


def _imprecise() -> ValueError:
    return ValueError(
        "the overlap of these skewed or heavy-tailed clusters cannot be computed to within 1% in reasonable "
        "time. Set separation instead."
    )
