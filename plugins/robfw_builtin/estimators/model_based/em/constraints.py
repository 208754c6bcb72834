"""The constrained M-step for scatter matrices, under (2.11) or (2.12) of Hennig (2004).

A tied, diagonal or spherical scatter is the weighted mean, the diagonal or the mean variance of the free
ones (Celeux and Govaert 1995). Every other constraint is on eigenvalues, so the maximiser keeps the free
eigenvectors and clips the eigenvalues: to the floor and the ceiling, or as `eigenvalues` says for a ratio.
Unlike the papers, we also cap each scatter's condition number, so that float64 can hold it.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.eigenvalues import best_threshold
from robfw_builtin.estimators.model_based.em.model import (
    DIAGONAL,
    EIGENVALUES,
    FREE_T,
    FULL,
    SCATTER,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.model_based.em.tails import clip_tails
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.eigen import diagonalise
from robfw_builtin.numerics.lanes import NARROW, get, if_less, put, summed

_MAX_SWEEPS = 60  # Jacobi's method converges quadratically, so only a NaN needs so many
_EPSILON = 1e-16  # a correlation this small changes no digit of an eigenvalue


@helper
def _diagonalise(block: Floats) -> None:
    """Jacobi's method on one component, which stays accurate when columns have very different units."""
    p = block.shape[1]
    axes = SCATTER + p
    for a in range(p):
        for d in range(p):
            block[axes + a, d] = 1.0 if a == d else 0.0
    for _ in range(_MAX_SWEEPS):
        rotated = False
        for a in range(p):
            for b in range(a + 1, p):
                first, second, both = block[SCATTER + a, a], block[SCATTER + b, b], block[SCATTER + a, b]
                if not abs(both) > _EPSILON * math.sqrt(abs(first)) * math.sqrt(abs(second)):
                    continue
                rotated = True
                half = (second - first) / 2
                tangent = both / (half + math.copysign(math.hypot(half, both), half))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                sine = tangent * cosine
                for top in (SCATTER, axes):
                    for d in range(p):
                        u, v = block[top + a, d], block[top + b, d]
                        block[top + a, d], block[top + b, d] = cosine * u - sine * v, sine * u + cosine * v
                for d in range(p):
                    block[SCATTER + d, a] = block[SCATTER + a, d]
                    block[SCATTER + d, b] = block[SCATTER + b, d]
                block[SCATTER + a, a], block[SCATTER + b, b] = first - tangent * both, second + tangent * both
                block[SCATTER + a, b] = block[SCATTER + b, a] = 0.0
        if not rotated:
            break
    for a in range(p):
        block[EIGENVALUES, a] = max(block[SCATTER + a, a], 0.0)


@helper
def _gather(model: Floats, first: int, matrix: Floats) -> None:
    """Put eight scatters side by side. The last fills any lanes that are left."""
    p, last = len(matrix), min(first + NARROW, len(model) - 1) - 1
    for d in range(p):
        for e in range(p):
            put(matrix, d * p + e, model[last, SCATTER + d, e])
    for j in range(first, last):
        for d in range(p):
            for e in range(p):
                matrix[d, e, j - first] = model[j, SCATTER + d, e]


@helper
def _set_axes(model: Floats, first: int, axes: Floats, values: Floats) -> None:
    p = len(values)
    for lane in range(min(NARROW, len(model) - 1 - first)):
        block = model[first + lane]
        for a in range(p):
            block[EIGENVALUES, a] = values[a, lane]
            for d in range(p):
                block[SCATTER + p + a, d] = axes[a, d, lane]


@helper
def _diagonalise_together(model: Floats, eigen_scratch: Floats) -> None:
    """Eight components at a time, and far quicker. Eigenvalues below 1e-16 of the greatest are lost."""
    k, p = len(model) - 1, model.shape[2]
    matrix, axes, values = eigen_scratch[:p], eigen_scratch[p : 2 * p], eigen_scratch[2 * p]
    for first in range(0, k, NARROW):
        _gather(model, first, matrix)
        diagonalise(matrix, axes, values, eigen_scratch[2 * p + 1], 0.0)
        _set_axes(model, first, axes, values)


@helper
def _clip_eigenvalues(model: Floats, first: int, last: int, ratio: float, floor: float) -> None:
    """Clip these components' eigenvalues to the best interval [low, ratio * low] with low >= floor."""
    p = model.shape[2]
    least, greatest = np.inf, 0.0
    for j in range(first, last):
        for a in range(p):
            least, greatest = min(least, model[j, EIGENVALUES, a]), max(greatest, model[j, EIGENVALUES, a])
    low = max(least, floor)
    if greatest / ratio > low:
        values, weights = model[first:last, EIGENVALUES], model[first:last, WEIGHT, 0]
        low = best_threshold(values, weights, ratio, floor, low, 0.0)
    for j in range(first, last):
        for a in range(p):
            model[j, EIGENVALUES, a] = min(max(model[j, EIGENVALUES, a], low), ratio * low)


@helper
def _clip_determinants(problem: Problem, model: Floats) -> None:
    """Each scatter keeps its shape, and the geometric means of the eigenvalues are clipped in their place."""
    k, p = len(model) - 1, model.shape[2]
    for j in range(k):
        _clip_eigenvalues(model, j, j + 1, problem.condition, problem.floor)
        log_mean = 0.0
        for a in range(p):
            log_mean += math.log(model[j, EIGENVALUES, a]) / p
        for a in range(p):  # the scatter is rebuilt afterwards, so it can hold the shape
            model[j, SCATTER, a] = model[j, EIGENVALUES, a] / math.exp(log_mean)
            model[j, EIGENVALUES, a] = math.exp(log_mean)
    _clip_eigenvalues(model, 0, k, problem.ratio, problem.floor)
    for j in range(k):
        for a in range(p):
            model[j, EIGENVALUES, a] *= model[j, SCATTER, a]


@helper
def _clip(problem: Problem, model: Floats, is_intact: bool, before: Floats) -> None:
    """Replace diagonalised scatters by the best that are allowed.

    If they are still intact, one whose eigenvalues only rise is added to, which is quicker than a rebuilding.
    """
    k, p = len(model) - 1, model.shape[2]
    if problem.by_determinant:
        _clip_determinants(problem, model)
    elif problem.ratio < np.inf:
        _clip_eigenvalues(model, 0, k, problem.ratio, problem.floor)
    for j in range(k):
        values, scatter, axes = model[j, EIGENVALUES], model[j, SCATTER:], model[j, SCATTER + p :]
        for a in range(p):
            before[a], values[a] = values[a], min(values[a], problem.ceiling)
        _clip_eigenvalues(model, j, j + 1, problem.condition, problem.floor)
        only_rise = is_intact and problem.ratio == np.inf
        for a in range(p):
            only_rise &= 0 < before[a] <= values[a]
        if not only_rise:
            scatter[:p] = 0.0
        for a in range(p):
            rise = values[a] - before[a] if only_rise else values[a]
            if problem.form != FULL:
                scatter[a, a] += rise
            elif rise:
                for d in range(p):
                    for e in range(p):
                        scatter[d, e] += rise * (axes[a, d] * axes[a, e])


@vectorised
def _factorise(matrix: Floats, sign: float, shift: float, out: Floats) -> bool:
    """L D L' of eight times sign * (matrix - shift I), with D on `out`'s diagonal. False unless definite."""
    p = len(matrix)
    for d in range(p):
        for e in range(d + 1):
            value = (get(matrix, d * p + e) - (shift if d == e else 0.0)) * sign
            for a in range(e):
                value = value - get(out, d * p + a) * get(out, a * p + e)
            put(out, e * p + d, value)  # the upper triangle holds D L'
            if e < d:
                put(out, d * p + e, value / get(out, e * p + e))
        if summed(if_less(0.0, get(out, d * p + d), 0.0, 1.0)):
            return False
    return True


@vectorised
def _triangulate(problem: Problem, model: Floats, eigen_scratch: Floats) -> bool:
    """Factorise the scatters if they plainly need no change, which is far quicker than to diagonalise them.

    D stands in for the eigenvalues and the inverse of L for the eigenvectors: the density is the same.
    """
    k, p = len(model) - 1, model.shape[2]
    least, greatest = np.inf, 0.0
    for j in range(k):
        for d in range(p):
            least, greatest = min(least, model[j, SCATTER + d, d]), max(greatest, model[j, SCATTER + d, d])
    low, ratio = problem.floor, min(problem.ratio, problem.condition)
    if problem.ratio < np.inf:
        low = max(low, math.sqrt(least / ratio) * math.sqrt(greatest))
    high = min(low * ratio, problem.ceiling)

    matrix, factors, values = eigen_scratch[:p], eigen_scratch[p : 2 * p], eigen_scratch[2 * p]
    for first in range(0, k, NARROW):
        _gather(model, first, matrix)
        if not _factorise(matrix, 1.0, low, factors):
            return False
        if not (p * greatest < high or _factorise(matrix, -1.0, high, factors)):
            return False
        _factorise(matrix, 1.0, 0.0, factors)
        for a in range(p):  # the inverse takes the matrix's place
            put(values, a, get(factors, a * p + a))
            for d in range(p):
                put(matrix, a * p + d, 1.0 if a == d else 0.0)
            for e in range(a):
                for d in range(e + 1):
                    entry = get(matrix, a * p + d) - get(factors, a * p + e) * get(matrix, e * p + d)
                    put(matrix, a * p + d, entry)
        _set_axes(model, first, matrix, values)
    return True


@helper
def _impose_form(form: int, block: Floats) -> None:
    """Set the eigenvalues and the eigenvectors of a diagonal or spherical scatter."""
    p, mean = block.shape[1], 0.0
    block[SCATTER + p :] = 0.0
    for d in range(p):
        mean += block[SCATTER + d, d] / p
    for d in range(p):
        block[EIGENVALUES, d] = max(block[SCATTER + d, d] if form == DIAGONAL else mean, 0.0)
        block[SCATTER + p + d, d] = 1.0


@helper
def _pool(model: Floats, form: int) -> None:
    """Give the first component the weighted mean of the scatters."""
    k, p, weight = len(model) - 1, model.shape[2], 0.0
    for j in range(k):
        weight += model[j, WEIGHT, 0]
    for d in range(p if weight > 0 else 0):
        for e in range(0 if form == FULL else d, d + 1):
            total = 0.0
            for j in range(k):
                total += model[j, WEIGHT, 0] * model[j, SCATTER + d, e]
            model[0, SCATTER + d, e] = model[0, SCATTER + e, d] = total / weight


@helper
def constrain(problem: Problem, model: Floats, scratch: Floats, eigen_scratch: Floats, exactly: bool) -> None:
    """Give a model the best scatters and tails that are allowed, and if `exactly`, their true eigenvalues."""
    k, weight = len(model) - 1, model[0, WEIGHT, 0]
    distinct = min(k, 1) if problem.tied else k
    if problem.tied and k:
        _pool(model, problem.form)
        model[0, WEIGHT, 0] = 1.0  # it stands for all, even if it has no rows
    p, own = model.shape[2], model[: distinct + 1]
    is_quick = not exactly and p > 1 and problem.form == FULL and not problem.by_determinant
    if not (is_quick and _triangulate(problem, own, eigen_scratch)):
        is_together = is_quick and p > 2 and problem.condition <= MAX_CONDITION
        if is_together:
            _diagonalise_together(own, eigen_scratch)
        for j in range(0 if is_together else distinct):
            if problem.form == FULL:
                _diagonalise(model[j])
            else:
                _impose_form(problem.form, model[j])
        _clip(problem, own, is_together, scratch[0])
    model[0, WEIGHT, 0] = weight
    for j in range(distinct, k):
        copy_into(model[j, EIGENVALUES:], model[0, EIGENVALUES:])
    for j in range(k if problem.family >= FREE_T else 0):
        clip_tails(problem.family, model[j])
