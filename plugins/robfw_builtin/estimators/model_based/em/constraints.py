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
from robfw_builtin.numerics.compiled import helper
from robfw_builtin.numerics.eigen import diagonalise
from robfw_builtin.numerics.lanes import NARROW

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
def _diagonalise_together(model: Floats, eigen_scratch: Floats) -> None:
    """Eight components at a time, and far quicker. Eigenvalues below 1e-16 of the greatest are lost."""
    k, p = len(model) - 1, model.shape[2]
    matrix, axes, values = eigen_scratch[:p], eigen_scratch[p : 2 * p], eigen_scratch[2 * p]
    for first in range(0, k, NARROW):
        for lane in range(NARROW):
            for d in range(p):
                for e in range(p):
                    matrix[d, e, lane] = model[min(first + lane, k - 1), SCATTER + d, e]
        diagonalise(matrix, axes, values, eigen_scratch[2 * p + 1])
        for j in range(first, min(first + NARROW, k)):
            for a in range(p):
                model[j, EIGENVALUES, a] = values[a, j - first]
                for d in range(p):
                    model[j, SCATTER + p + a, d] = axes[a, d, j - first]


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
def _clip(problem: Problem, model: Floats) -> None:
    """Replace diagonalised scatters by the best that are allowed."""
    k, p = len(model) - 1, model.shape[2]
    if problem.by_determinant:
        _clip_determinants(problem, model)
    elif problem.ratio < np.inf:
        _clip_eigenvalues(model, 0, k, problem.ratio, problem.floor)
    for j in range(k):
        for a in range(p):
            model[j, EIGENVALUES, a] = min(model[j, EIGENVALUES, a], problem.ceiling)
        _clip_eigenvalues(model, j, j + 1, problem.condition, problem.floor)
        for d in range(p):
            for e in range(0 if problem.form == FULL else d, d + 1):
                total = 0.0
                for a in range(p):
                    axis = SCATTER + p + a
                    total += model[j, EIGENVALUES, a] * model[j, axis, d] * model[j, axis, e]
                model[j, SCATTER + d, e] = model[j, SCATTER + e, d] = total


@helper
def _factorise(block: Floats, sign: float, shift: float, out: Floats) -> bool:
    """L D L' of sign * (scatter - shift I), with D on `out`'s diagonal. False if that is not definite."""
    for d in range(block.shape[1]):
        for e in range(d + 1):
            value = sign * (block[SCATTER + d, e] - (shift if d == e else 0.0))
            for a in range(e):
                value -= out[d, a] * out[a, e]
            out[e, d] = value  # the upper triangle holds D L'
            if e < d:
                out[d, e] = value / out[e, e]
        if not out[d, d] > 0:
            return False
    return True


@helper
def _is_inside(block: Floats, low: float, high: float, scratch: Floats) -> bool:
    """Whether all the eigenvalues lie between these."""
    trace = 0.0
    for d in range(block.shape[1]):
        trace += block[SCATTER + d, d]
    return _factorise(block, 1.0, low, scratch) and (trace < high or _factorise(block, -1.0, high, scratch))


@helper
def _triangulate(block: Floats, scratch: Floats) -> None:
    """D stands in for the eigenvalues and the inverse of L for the eigenvectors: the density is the same."""
    p = block.shape[1]
    _factorise(block, 1.0, 0.0, scratch)
    for a in range(p):
        block[EIGENVALUES, a] = scratch[a, a]
        for d in range(p):
            block[SCATTER + p + a, d] = 1.0 if a == d else 0.0
        for e in range(a):
            for d in range(e + 1):
                block[SCATTER + p + a, d] -= scratch[a, e] * block[SCATTER + p + e, d]


@helper
def _are_allowed(problem: Problem, model: Floats, scratch: Floats) -> bool:
    """Whether the scatters plainly need no change, which is far quicker to learn than their eigenvalues."""
    k, p = len(model) - 1, model.shape[2]
    low, ratio = problem.floor, min(problem.ratio, problem.condition)
    if problem.ratio < np.inf:
        least, greatest = np.inf, 0.0
        for j in range(k):
            for d in range(p):
                variance = model[j, SCATTER + d, d]
                least, greatest = min(least, variance), max(greatest, variance)
        low = max(low, math.sqrt(least / ratio) * math.sqrt(greatest))
    are_inside = True
    for j in range(k):
        are_inside = are_inside and _is_inside(model[j], low, min(low * ratio, problem.ceiling), scratch)
    return are_inside


@helper
def _impose_form(form: int, block: Floats) -> None:
    p, mean = block.shape[1], 0.0
    for d in range(p):
        mean += block[SCATTER + d, d] / p
    for d in range(p):
        for e in range(p):
            block[SCATTER + d, e] = 0.0 if d != e else block[SCATTER + d, d] if form == DIAGONAL else mean


@helper
def _pool(model: Floats) -> None:
    """Give the first component the weighted mean of the scatters."""
    k, p, weight = len(model) - 1, model.shape[2], 0.0
    for j in range(k):
        weight += model[j, WEIGHT, 0]
    for d in range(p if weight > 0 else 0):
        for e in range(p):
            total = 0.0
            for j in range(k):
                total += model[j, WEIGHT, 0] * model[j, SCATTER + d, e]
            model[0, SCATTER + d, e] = total / weight


@helper
def constrain(problem: Problem, model: Floats, scratch: Floats, eigen_scratch: Floats, exactly: bool) -> None:
    """Give a model the best scatters and tails that are allowed, and if `exactly`, their true eigenvalues."""
    k, weight = len(model) - 1, model[0, WEIGHT, 0]
    distinct = min(k, 1) if problem.tied else k
    if problem.tied and k:
        _pool(model)
        model[0, WEIGHT, 0] = 1.0  # it stands for all, even if it has no rows
    for j in range(distinct if problem.form != FULL else 0):
        _impose_form(problem.form, model[j])
    is_quick = not exactly and model.shape[2] > 2 and problem.form == FULL and not problem.by_determinant
    if is_quick and _are_allowed(problem, model[: distinct + 1], scratch):
        for j in range(distinct):
            _triangulate(model[j], scratch)
    else:
        if is_quick and problem.condition <= MAX_CONDITION:
            _diagonalise_together(model[: distinct + 1], eigen_scratch)
        else:
            for j in range(distinct):
                _diagonalise(model[j])
        _clip(problem, model[: distinct + 1])
    model[0, WEIGHT, 0] = weight
    for j in range(distinct, k):
        copy_into(model[j, EIGENVALUES:], model[0, EIGENVALUES:])
    for j in range(k if problem.family >= FREE_T else 0):
        clip_tails(problem.family, model[j])
