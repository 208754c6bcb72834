"""Equally likely rows that stand in for a population, far more evenly than a random sample would.

An estimator takes no weights, so each part's weighted nodes are put in the order of a Hilbert curve, and a
row is taken at each equal step of their cumulative weight (Gerber and Chopin 2015). In one column these are
the quantiles.
"""

import functools
import math

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.theory.nodes import nodes

_NODES_PER_ROW = 2  # at least: with fewer, the heaviest nodes would be taken twice


class EvenRows:
    """Draws such rows from one population. Different seeds give independent errors."""

    def __init__(self, population: robfw.Population) -> None:
        self.population = population
        self._ordered = functools.cache(self._order)

    def draw(self, count: int, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        points, cumulative = self._ordered(1 << (_NODES_PER_ROW * count).bit_length(), seed)
        # An estimator may take its first rows for a random subsample.
        return np.asarray(points[rng.permutation(at_equal_steps(cumulative, count, rng))])

    def _order(self, size: int, seed: int) -> tuple[Floats, Floats]:
        points, weights = zip(
            *(in_order(part, *nodes(part, size, seed)) for part in self.population.parts), strict=True
        )
        shares = [share * own for share, own in zip(self.population.weights, weights, strict=True)]
        return np.concatenate(points), np.concatenate(shares).cumsum()


def in_order(part: robfw.Distribution, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A part's nodes along a Hilbert curve. Their weights sum to 1."""
    order = _hilbert_order(np.linalg.inv(part.root) @ (points - part.center).T, weights)
    return points[order], weights[order]


def at_equal_steps(cumulative: Floats, count: int, rng: np.random.Generator) -> Ints:
    """The nodes that are at so many equal steps of their cumulative weight, from a random start."""
    return np.asarray(np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1]))


def _hilbert_order(columns: Floats, weights: Floats) -> Ints:
    """Of points given as (p, n), on a grid of each column's quantiles, as in Skilling (2004)."""
    p, n = columns.shape
    if p == 1:
        return np.argsort(columns[0])
    bits = math.ceil(n.bit_length() / p)
    cells = np.empty((p, n), dtype=np.int32)
    for cell, order in zip(cells, np.argsort(columns, axis=1), strict=True):
        cell[order] = np.minimum(weights[order].cumsum() * 2**bits, 2**bits - 1)
    for bit in range(bits - 1, 0, -1):
        lower = (1 << bit) - 1
        for cell in cells:
            is_set = (cell >> bit) & 1
            swapped = (cells[0] ^ cell) & (lower * (1 - is_set))
            cells[0] ^= swapped | (lower * is_set)
            cell ^= swapped
    index, parity = np.zeros(n), np.zeros(n, dtype=np.int32)
    for bit in range(bits - 1, -1, -1):  # the bits, interleaved, are the index's Gray code
        for cell in cells:
            parity ^= (cell >> bit) & 1
            index = 2 * index + parity
    return np.argsort(index)
