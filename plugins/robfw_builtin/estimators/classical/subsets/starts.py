"""Starts for single local searches, beside `batch_starts`. All but `nearest_to_medians` are equivariant."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.candidates import SearchSample
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights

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
