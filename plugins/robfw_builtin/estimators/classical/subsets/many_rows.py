"""Carrying a subsample's candidates up to more rows, with few passes over them."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets import starts
from robfw_builtin.estimators.classical.subsets.candidates import (
    ROUGH_PIVOT_RATIO,
    Candidates,
    Coverage,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.multistart import (
    KEPT,
    ROUGH_TOLERANCE,
    SHORT_STEPS,
    or_from_medians,
)
from robfw_builtin.estimators.classical.subsets.workspace import workspace_like, zero_weights

# The first four are in the subsample's sampling errors. Chance seldom exceeds 2 or 3 of those, and 10 is for
# where a wrong guess would lose the optimum.
MAX_CHANCE_LAG = 10.0  # how far chance may put the best candidate's objective behind another's
_MIN_DIFFERENCE = 2.0  # the share of the rows on which two candidates differ, if they are not in one basin
_MAX_CHANCE_CHANGE = 3.0  # of the best objective, from the subsample to its parent
_MAX_LATER_GAIN = 10.0  # in squared sampling errors: what further steps on the parent may gain

# Of the rows on either side of the cutoff. The first is about a subsample's sampling error, and the second
# follows once most of that is gone.
_BAND_SHARES = (0.06, 0.02)
_MAX_BAND_RATIO = 10.0  # of a band's greatest cost to its least, which keeps gross outliers out of it
_MAX_SWAPPED_ENTRY = 1e4  # whitened. Beside its square the normal equations keep half of their digits.
_PROBES = 2000  # costs from which a band's edges are read, to about 0.01 in their ranks


def refine(found: Candidates, part: SearchSample, sample: SearchSample) -> Candidates:
    """Concentrate on `sample` those of a subsample's candidates that may be the best there."""
    carried = sample.best([part.weights_in(sample, _rivals(found, part))], KEPT, steps=1)
    # Chance may have given the outliers the majority of the subsample. That shows as a jump in the objective,
    # except with biweights, whose fit then spans both parts.
    is_steady = math.isclose(
        carried.objective, found.objective, abs_tol=_MAX_CHANCE_CHANGE * part.sampling_error
    )
    if sample.coverage.biweight or not is_steady:
        others = starts.complements(sample, carried.weights[:1])
        carried = or_from_medians(sample, sample.best([carried.weights, others], KEPT, steps=SHORT_STEPS))
    rivals = carried.weights[
        carried.objectives <= carried.objective + _MAX_LATER_GAIN * part.sampling_error**2
    ]
    if sample.coverage.biweight:
        return sample.best([rivals], KEPT, tolerance=ROUGH_TOLERANCE)
    for weights in rivals:
        for share in _BAND_SHARES:
            _concentrate_near_cutoff(sample, weights, share)
    return sample.best([rivals], KEPT)


def _rivals(found: Candidates, part: SearchSample) -> Floats:
    """The best candidate of each basin that more rows might yet show to be the best."""
    chosen: list[Floats] = []
    for weights in found.weights[found.objectives <= found.objective + MAX_CHANCE_LAG * part.sampling_error]:
        if all(np.abs(weights - each).mean() > _MIN_DIFFERENCE * part.sampling_error for each in chosen):
            chosen.append(weights)
    return np.array(chosen)


class Band(NamedTuple):
    """The rows on either side of a candidate's cutoff, in coordinates in which its G is a multiple of I.

    The other kept rows enter through a few fixed rows after these, which have the same Gram matrix.
    """

    rows: Ints
    sample: SearchSample
    weights: Floats


def band_for_swaps(sample: SearchSample, weights: Floats, count: int) -> Band | None:
    """The rows that the least change of the fit takes across the cutoff, but for any far ones.

    So the plain normal equations are accurate in it, whatever the sample holds.
    """
    matrix, columns = sample.whitening(weights)
    z, is_kept = matrix @ columns[:, : sample.n], weights[: sample.n] > 0
    sizes = np.sqrt(sample.work.costs[: sample.n])
    with np.errstate(all="ignore"):
        reach = np.sqrt(np.square(z[: sample.work.carriers]).sum(axis=0))  # the root of the leverage
        changes = np.abs(sizes - sizes[is_kept].max()) / reach
    rows = np.flatnonzero(np.abs(z).max(axis=0) <= _MAX_SWAPPED_ENTRY)
    if len(rows) > count:
        rows = np.sort(rows[changes[rows].argpartition(count)[:count]])
    return _band(sample, weights, rows, z[:, rows])


def _concentrate_near_cutoff(sample: SearchSample, weights: Floats, share: float) -> None:
    """C-steps, in place, that move only a band of rows: this share on either side of the h-th least cost."""
    n, (matrix, columns) = sample.n, sample.whitening(weights)
    costs, is_kept = sample.work.costs[:n], weights[:n] > 0
    probes, cutoff = np.sort(costs[:: n // _PROBES + 1]), sample.coverage.h / n
    low, high = (probes[int((len(probes) - 1) * min(cutoff + side * share, 1))] for side in (-1, 1))
    rows = np.flatnonzero(np.where(is_kept, costs >= low, costs <= min(high, _MAX_BAND_RATIO * low)))
    if band := _band(sample, weights, rows, matrix @ columns.take(rows, axis=1)):
        band.sample.improve(band.weights[None])
        weights[rows] = band.weights[: len(rows)]


def _band(sample: SearchSample, weights: Floats, rows: Ints, z: Floats) -> Band | None:
    """`z` has these rows, as the sample's last `whitening` gives them. There is none for a singular fit."""
    width = sample.width
    kept, kept_in_band = np.count_nonzero(weights), np.count_nonzero(weights[rows])
    if not (sample.work.diagonal.all() and 0 < kept_in_band < len(rows)):
        return None
    values, axes = np.linalg.eigh(kept * np.eye(width) - z * weights[rows] @ z.T)
    fixed_weight = (kept - kept_in_band) / width
    fixed = axes * np.sqrt(values.clip(min=0) / (fixed_weight or 1.0))
    work = workspace_like(sample.work, np.hstack([z, fixed]), ROUGH_PIVOT_RATIO)
    start = zero_weights(work, 1)[0]
    start[: work.n] = np.append(weights[rows], [fixed_weight] * width)
    band = SearchSample(work._replace(n=len(rows)), Coverage(int(kept_in_band)), fixed_rows=width)
    return Band(rows, band, start)
