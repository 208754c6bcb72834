"""Weights for the search to start from. Every kind but `central` is affine equivariant."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.elimination import Table
from robfw_builtin.estimators.classical.subsets.rows import blank_weights, whitening

_DIRECTIONS = 4  # of each kind
_PURSUIT_STEPS = 6
_TINY = 1e-300


def elemental(table: Table, count: int, rng: np.random.Generator) -> Floats:
    """The fewest random rows that determine a fit and its scale (Rousseeuw 1984)."""
    starts = blank_weights(table, count)
    starts[np.arange(count)[:, None], rng.integers(table.rows, size=(count, len(table.columns)))] = 1.0
    return starts


def every_row(table: Table) -> Floats:
    starts = blank_weights(table, 1)
    starts[:, : table.rows] = 1.0
    return starts


def complements(table: Table, candidates: Floats) -> Floats:
    """The rows that each candidate rejects. If it has taken in the outliers, these are clean."""
    starts = blank_weights(table, len(candidates))
    starts[:, : table.rows] = candidates[:, : table.rows] == 0
    return starts


def thinned(table: Table, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Random parts of a candidate's rows, from a handful to most, which lead to optima around it."""
    kept = np.flatnonzero(weights)
    shares = 0.5 * min(2 * len(table.columns) / len(kept), 1.0) ** ((np.arange(count) + 0.5) / count)
    starts = blank_weights(table, count)
    starts[:, kept] = rng.random((count, len(kept)), dtype=np.float32) < shares[:, None]
    return starts


def halves(table: Table, weights: Floats, rng: np.random.Generator) -> Floats:
    """Halves of a candidate's rows along directions of extreme skewness or kurtosis.

    A large cluster of outliers shows in those (Peña and Prieto 2001), and in many columns hardly any random
    start avoids it. The directions come from the fixed-point steps of Hyvärinen (1999).
    """
    kept, count = np.flatnonzero(weights), _DIRECTIONS
    matrix, columns = whitening(table, np.sign(weights))
    rows = matrix @ columns.take(kept, axis=1)
    rows -= rows.mean(axis=1, keepdims=True)
    directions = rows[:, rng.integers(len(kept), size=2 * count)].T
    directions[0] = rows @ np.square(rows).sum(axis=0)  # the vector of skewness, beside random rows
    for _ in range(_PURSUIT_STEPS):
        directions /= np.hypot.reduce(directions, axis=1, keepdims=True) + _TINY
        projections = directions @ rows
        powers = np.square(projections)
        powers[count:] = (powers[count:] - 3) * projections[count:]
        directions = powers @ rows.T
    scores = np.concatenate([projections, -projections])
    starts = blank_weights(table, len(scores))
    starts[:, kept] = scores < _middles(scores)
    return starts


def central(table: Table) -> Floats:
    """The half of the rows nearest to the columns' medians, which no minority of far rows can enter."""
    columns = table.columns[:, : table.rows]
    sizes = np.abs(columns - _middles(columns))
    spreads = _middles(sizes)
    with np.errstate(over="ignore"):
        lengths = np.square(sizes / np.where(spreads > 0, spreads, 1.0)).sum(axis=0, keepdims=True)
    starts = blank_weights(table, 1)
    starts[:, : table.rows] = lengths <= _middles(lengths)
    return starts


def _middles(arrays: Floats) -> Floats:
    middle = arrays.shape[1] // 2
    return np.partition(arrays, middle)[:, middle, None]
