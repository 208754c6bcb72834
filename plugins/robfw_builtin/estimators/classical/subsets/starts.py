"""Weights for local searches to start from. Every kind but `nearest_to_medians` is affine equivariant."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.candidates import SearchSample
from robfw_builtin.estimators.classical.subsets.lockstep import Lockstep
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.lanes import NARROW

_LEAST_PART = 1.3  # rows for each column
_GREATEST_SHARE = 0.6  # of a candidate's rows in a part. More seldom lead out of its optimum.
_DIRECTIONS = 4  # of skewness and of kurtosis each, since one iteration finds only a local extreme
_PURSUIT_STEPS = 6  # the iteration converges at least quadratically, and a start need not be exact
_NORMAL_KURTOSIS = 3
_BLOCK_ENTRIES = 100_000  # of the columns that are copied at once, so that a large sample is not held thrice


def elemental(lanes: Lockstep, count: int, rng: np.random.Generator) -> Floats:
    """For each lane, so many random sets of just enough rows to determine a fit (Rousseeuw 1984).

    They are cut from shuffles of the rows. A set that is singular is completed when it is fitted.
    """
    n, size, sets = lanes.sample.n, lanes.sample.work.carriers, count * NARROW
    shuffles = rng.random((-(-sets // (n // size)), n)).argsort()[:, : n - n % size]
    rows = shuffles.ravel()[: sets * size].reshape(count, size * NARROW)
    starts = lanes.blank_starts(count)
    starts[np.arange(count)[:, None], rows, np.arange(size * NARROW) // size] = 1.0
    return starts


def complements(sample: SearchSample, weights: Floats) -> Floats:
    """The rows that each candidate rejects. If it has taken in the outliers, these are clean."""
    starts = zero_weights(sample.work, len(weights))
    starts[:, : sample.n] = weights[:, : sample.n] == 0
    return starts


def random_parts(lanes: Lockstep, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Parts of a candidate's rows, from most of them to an elemental set. They lead to nearby optima."""
    n, starts = lanes.sample.n, lanes.blank_starts(count)
    least = min(_LEAST_PART * lanes.sample.width / lanes.sample.coverage.h, _GREATEST_SHARE)
    shares = _GREATEST_SHARE * (least / _GREATEST_SHARE) ** rng.random((1, 1, NARROW))
    starts[:] = weights[: starts.shape[1], None]
    starts[:, :n] *= rng.random((count, n, NARROW)) < shares
    return starts


def projected_halves(sample: SearchSample, weights: Floats, rng: np.random.Generator) -> Floats:
    """Halves of a candidate's rows along directions of extreme skewness or kurtosis.

    A large cluster of outliers shows in those (Peña and Prieto 2001), and in many columns hardly any random
    start avoids it. For whitened rows z, the directions u come from the fixed-point steps of FastICA
    (Hyvärinen 1999): u = sum of z (u'z)^2 for skewness, and of z ((u'z)^3 - 3 u'z) for kurtosis.
    """
    kept, count = np.flatnonzero(weights), _DIRECTIONS
    matrix, columns = sample.whitening(np.sign(weights))
    z = matrix @ columns.take(kept, axis=1)
    z -= z.mean(axis=1, keepdims=True)
    directions = z[:, rng.integers(len(kept), size=2 * count)].T
    directions[0] = z @ np.square(z).sum(axis=0)  # the vector of skewness, beside random rows
    for _ in range(_PURSUIT_STEPS):
        directions /= np.hypot.reduce(directions, axis=1, keepdims=True) + np.finfo(np.float64).tiny
        projections = directions @ z
        powers = np.square(projections)
        powers[count:] = (powers[count:] - _NORMAL_KURTOSIS) * projections[count:]
        directions = powers @ z.T
    scores = np.concatenate([projections, -projections])
    starts = zero_weights(sample.work, len(scores))
    starts[:, kept] = scores < _medians(scores)
    return starts


def nearest_to_medians(sample: SearchSample) -> Floats:
    """The half of the rows nearest to the columns' medians, which no minority of far rows can enter."""
    lengths, step = np.zeros((1, sample.n)), max(1, _BLOCK_ENTRIES // sample.n)
    for first in range(0, sample.width, step):
        columns = sample.work.columns[first : first + step, : sample.n]
        deviations = np.abs(columns - _medians(columns))
        mads = _medians(deviations)
        with np.errstate(over="ignore"):
            lengths += np.square(deviations / np.where(mads > 0, mads, 1.0)).sum(axis=0)
    starts = zero_weights(sample.work, 1)
    starts[:, : sample.n] = lengths <= _medians(lengths)
    return starts


def _medians(arrays: Floats) -> Floats:
    """The upper one, where there are two."""
    middle = arrays.shape[1] // 2
    return np.partition(arrays, middle)[:, middle, None]
