"""Orthonormal functions by which to tilt one part of a population.

Influence tends to jump at some residual, at some distance from the centre, or at some value of one column,
and otherwise to be like a low polynomial. So the functions are polynomials within shells of one of those.
If they suit an estimator badly, its variance is less precise, and no less right.
"""

import itertools
import math
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.theory.nodes import nodes, nodes_by_column
from robfw_builtin.theory.rows import in_order

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Shells: TypeAlias = Literal["residual", "radius", "columns"]

_LEAST_NODES = 1024
_LEAST_SHELLS = 4  # with fewer, quadratics give way to linear functions
_ROWS_PER_LAYER = 128  # rows are spread over one thin shell after another, and so are even at a jump
_BULK = 0.998  # polynomials level off beyond this share, or a tilt would make far weights negative
_DEPENDENT = 1e-10  # an eigenvalue, relative to the greatest, that only rounding keeps from 0


class Tilts:
    """About `count` functions, on `points` with `weights` that are fine enough to pick `rows` from."""

    def __init__(
        self, part: robfw.Distribution, rows: int, count: int, shells: Shells, rng: np.random.Generator
    ) -> None:
        from scipy import sparse

        # Every fit shares the nodes' error in the density at a jump, so they are spread evenly across it.
        rule, size = (
            nodes if shells == "radius" else nodes_by_column,
            2 << max(rows, _LEAST_NODES).bit_length(),
        )
        points, weights = in_order(part, *rule(part, size, int(rng.integers(2**31))))
        standard = (points - part.center) @ np.linalg.inv(part.root).T
        radii = np.hypot.reduce(standard, axis=1, initial=0.0)
        reach = radii[_ranks(radii, weights) <= _BULK].max(initial=0.0) or 1.0
        z, order = standard / np.maximum(radii, reach)[:, None], np.arange(len(points))
        if shells == "columns":
            offsets = z @ (part.root / np.hypot.reduce(part.root, axis=1, keepdims=True, initial=0.0)).T
            families = [
                (_ranks(column, weights), _linear(own[:, None]))
                for column, own in zip(points.T, offsets.T, strict=True)
            ]
        else:
            ranks = _ranks(radii if shells == "radius" else standard[:, -1], weights)
            families = [(ranks, _polynomials(z, count, shells))]
            order = np.argsort(np.floor(ranks * rows / _ROWS_PER_LAYER + rng.random()), kind="stable")
        self.points, self.weights = points[order], weights[order]
        pieces = [
            _in_shells(ranks[order], terms[order], count // len(families), rng) for ranks, terms in families
        ]
        self._terms = sparse.hstack(pieces, format="csr")
        self._means = self.weights @ self._terms
        values, axes = np.linalg.eigh((self._terms.T @ self._terms.multiply(self.weights[:, None])).toarray())
        kept = values > _DEPENDENT * values[-1]
        self._whitening = axes[:, kept] / np.sqrt(values[kept])
        self.count = int(kept.sum())

    def tilted(self, amounts: Floats) -> Floats:
        """The weights, with each function's mean moved by so much."""
        return np.asarray(self.weights * (1 + self._terms @ (self._whitening @ amounts)).clip(min=0))

    def at_random(self, draws: int, rng: np.random.Generator) -> Floats:
        """Weights of which half are random draws, and half a tilt that undoes those in every function."""
        drawn = np.searchsorted(self.weights.cumsum()[:-1], np.sort(rng.random(draws)))
        return np.bincount(drawn, minlength=len(self.weights)) / draws + self.tilted(-self.moved(drawn))

    def moved(self, picked: Ints) -> Floats:
        """How far each function's mean over these points is from that in the population."""
        shares = np.bincount(picked, minlength=len(self.weights)) / len(picked)
        return np.asarray((shares @ self._terms - self._means) @ self._whitening)


def _ranks(values: Floats, weights: Floats) -> Floats:
    """From 0 to 1, by weight. Ties keep their order."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values))
    ranks[order] = weights[order].cumsum() - weights[order] / 2
    return ranks


def _linear(z: Floats) -> Floats:
    return np.column_stack([np.ones(len(z)), z])


def _polynomials(z: Floats, count: int, shells: Shells) -> Floats:
    if shells == "residual":
        return np.hstack([_linear(z[:, :-1]), _linear(z[:, :-1]) * z[:, -1:]])
    if math.comb(z.shape[1] + 2, 2) * _LEAST_SHELLS > count:
        return _linear(z)
    return np.column_stack([a * b for a, b in itertools.combinations_with_replacement(_linear(z).T, 2)])


def _in_shells(ranks: Floats, terms: Floats, count: int, rng: np.random.Generator) -> "csr_matrix":
    """A column for each term in each shell. The cuts are random, or a jump at a quartile would be special."""
    from scipy import sparse

    n, width = terms.shape
    shells = max(1, count // width)
    shell = np.searchsorted((np.arange(1, shells) + rng.uniform(-0.5, 0.5)) / shells, ranks)
    columns = (width * shell[:, None] + np.arange(width)).ravel()
    return sparse.csr_matrix((terms.ravel(), columns, width * np.arange(n + 1)), shape=(n, width * shells))
