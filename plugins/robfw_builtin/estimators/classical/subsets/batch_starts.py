"""Weights for eight local searches to start from. Every kind is affine equivariant."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.batch_fits import (
    Batch,
    fit,
    project_solution,
    write_leverages,
)
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.lanes import NARROW, get, if_less, narrow, put, root

_PURSUIT_STEPS = 6  # the iteration converges at least quadratically, and a start need not be exact
_NORMAL_KURTOSIS = 3.0
_LANES = np.arange(float(NARROW))


@helper
def deal(batch: Batch, candidates: Floats, first: int) -> None:
    """Give each lane one of these, from the `first` on."""
    for lane in range(NARROW):
        for i in range(len(batch.weights)):
            batch.weights[i, lane] = candidates[first + lane, i]


@helper
def weigh_all(batch: Batch, weight: float) -> None:
    for i in range(batch.n):
        put(batch.weights, i, weight)


@helper
def elemental(batch: Batch, first: int) -> None:
    """Random sets of just enough rows to determine a fit (Rousseeuw 1984), from the `first` of the noise."""
    weigh_all(batch, 0.0)
    for draw in range(first, first + batch.carriers):
        for lane in range(NARROW):
            i = int(batch.noise[draw, lane] * batch.n)
            while batch.weights[i, lane]:
                i = i + 1 if i + 1 < batch.n else 0
            batch.weights[i, lane] = 1.0


@helper
def complement(batch: Batch, weights: Floats) -> None:
    """The rows that these reject, which are clean if they have taken in the outliers. One lane gets all."""
    for i in range(batch.n):
        put(batch.weights, i, if_less(0.0, get(weights, i) * get(_LANES, 0), 0.0, 1.0))


@vectorised
def split(batch: Batch, other_halves: Floats) -> None:
    """Halve the weighted rows at their mean along directions of extreme skewness, or in four lanes kurtosis.

    A large cluster of outliers shows in those (Peña and Prieto 2001), and in many columns hardly any random
    start avoids it. For whitened rows z, the directions u come from the fixed-point steps of FastICA
    (Hyvärinen 1999): u = sum of z (u'z)^2 for skewness, and of z ((u'z)^3 - 3 u'z) for kurtosis. The first
    lane begins at the vector of skewness, and the others at that of a few random rows.

    All of the batch's columns must count as carriers.
    """
    weights, powers, scores, lanes = batch.weights, batch.costs, batch.residuals, get(_LANES, 0)
    total, mean = fit(batch)[1], narrow(0.0)
    write_leverages(batch, powers)
    for i in range(batch.n):
        factor = if_less(0.0, lanes, get(batch.noise, i) * get(batch.noise, i), 1.0)
        put(powers, i, get(powers, i) * get(weights, i) * factor * factor * factor * factor)
    for _ in range(_PURSUIT_STEPS):
        for j in range(batch.carriers):
            moment = narrow(0.0)
            for i in range(batch.n):
                moment += get(powers, i) * batch.columns[j, i]
            put(batch.plane, j, moment)
        project_solution(batch, scores)
        mean = square = narrow(0.0)
        for i in range(batch.n):
            mean += get(weights, i) * get(scores, i)
            square += get(weights, i) * get(scores, i) * get(scores, i)
        mean = mean / total
        factor = narrow(1.0) / root(square / total - mean * mean)
        for i in range(batch.n):
            z = (get(scores, i) - mean) * factor
            power = if_less(lanes, NARROW / 2, z * z - 1.0, (z * z - _NORMAL_KURTOSIS) * z)
            put(powers, i, power * get(weights, i))
    for i in range(batch.n):
        put(other_halves, i, if_less(get(scores, i), mean, 0.0, get(weights, i)))
        put(weights, i, get(weights, i) - get(other_halves, i))
