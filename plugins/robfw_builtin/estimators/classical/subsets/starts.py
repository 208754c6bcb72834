"""Weights for local searches to start from. Every kind but `nearest_to_medians` is affine equivariant."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.candidates import SearchSample
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights

_DIRECTIONS = 4  # of skewness and of kurtosis each, since one iteration finds only a local extreme
_PURSUIT_STEPS = 6  # the iteration converges at least quadratically, and a start need not be exact
_NORMAL_KURTOSIS = 3
_BLOCK_ENTRIES = 100_000  # of the columns that are copied at once, so that a large sample is not held thrice


def elemental(sample: SearchSample, count: int, rng: np.random.Generator) -> Floats:
    """Random sets of as many rows as z has entries (Rousseeuw 1984).

    For a regression that is one more than the papers draw, which also determines a scale. Rows are drawn with
    replacement. A set that is singular is completed by the next rows in order that lie outside its span.
    """
    starts = zero_weights(sample.work, count)
    starts[np.arange(count)[:, None], rng.integers(sample.n, size=(count, sample.width))] = 1.0
    return starts


def complements(sample: SearchSample, weights: Floats) -> Floats:
    """The rows that each candidate rejects. If it has taken in the outliers, these are clean."""
    starts = zero_weights(sample.work, len(weights))
    starts[:, : sample.n] = weights[:, : sample.n] == 0
    return starts


def random_parts(sample: SearchSample, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Parts of a candidate's rows, from half of them to an elemental set. They lead to nearby optima."""
    kept = np.flatnonzero(weights)
    shares = 0.5 * min(2 * sample.width / len(kept), 1.0) ** ((np.arange(count) + 0.5) / count)
    starts = zero_weights(sample.work, count)
    starts[:, kept] = rng.random((count, len(kept)), dtype=np.float32) < shares[:, None]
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
