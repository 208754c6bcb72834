"""The M-step, which raises (2.14) of Hennig (2004). With n_j = sum over i of p_ij:

    π_j = n_j / n                                               (2.16)
    a_j = sum of p_ij u_ij x_i / sum of p_ij u_ij
    Σ_j = sum of p_ij u_ij (x_i - a_j)(x_i - a_j)' / n_j,       and then `constraints`.

For the Normal this solves (2.17). For other families the paper solves (2.17) fully, and we make one step of
iterative reweighting. That maximises a minorant of (2.14), so the likelihood still cannot fall.
"""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.em.constraints import constrain
from robfw_builtin.estimators.model_based.em.expectation import BLOCK, Workspace, total_membership
from robfw_builtin.estimators.model_based.em.model import (
    CENTER,
    FREE_T,
    FULL,
    NORMAL,
    SCATTER,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.model_based.em.noise_cap import apply_multiplier
from robfw_builtin.estimators.model_based.em.tails import fit_tails
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, inlined, vectorised
from robfw_builtin.numerics.lanes import NARROW, WIDTH, filled, get, load, narrow, root, store, summed
from robfw_builtin.numerics.team import pool, pooled

_EMPTY = 1e-200  # rows: the moments of a component with fewer could underflow
_MOST_CANCELLED = 0.9  # of a sum of squares, by moving its centre: more would lose a digit
_LEAST_WITHIN = 1e-4  # of the total sum of squares: a tied scatter that is less would lose over four digits
_PROGRESS = 1e-3  # a move that is not so much shorter than the last one is only rounding


@vectorised
def moments(problem: Problem, center: Floats, work: Workspace, j: int) -> None:
    """Sum the weighted products of (offsets from the centre, 1) into the lower triangle of `gram`."""
    columns, block, gram, padded = problem.columns, work.block, work.gram, len(work.best)
    (p, n), stride = columns.shape, BLOCK // NARROW
    gram[:] = 0.0
    for first in range(0, n, BLOCK):
        rows = min(BLOCK, n - first)
        for i in range(0, rows, WIDTH):
            weight = load(work.memberships, j * padded + first + i, WIDTH)
            if not problem.kept:  # 0 and 1 are their own roots
                weight = root(weight)
            if problem.family != NORMAL:
                weight *= load(work.root_u, j * padded + first + i, WIDTH)
            for d in range(p):
                offset = load(columns, d * n + first + i, rows - i) - center[d]
                store(block, d * BLOCK + i, WIDTH, offset * weight)
            store(block, p * BLOCK + i, WIDTH, weight)
        for d in range(0, p + 1, 2):  # two by two, so that each load serves two products
            for e in range(0 if problem.form == FULL or d + 1 >= p else d, d + 1, 2):
                upper_left = upper_right = lower_left = lower_right = narrow(0.0)
                for i in range((rows + NARROW - 1) // NARROW):
                    upper, lower = get(block, d * stride + i), get(block, (d + 1) * stride + i)
                    left, right = get(block, e * stride + i), get(block, (e + 1) * stride + i)
                    upper_left += upper * left
                    upper_right += upper * right
                    lower_left += lower * left
                    lower_right += lower * right
                gram[d, e] += summed(upper_left)
                gram[d, e + 1] += summed(upper_right)
                gram[d + 1, e] += summed(lower_left)
                gram[d + 1, e + 1] += summed(lower_right)
    pool(problem.team, gram)


@inlined
def _refit(problem: Problem, model: Floats, work: Workspace, j: int, size: float) -> None:
    """Set one component's centre and scatter.

    Moments about the old centre serve the new one only if the move is small beside the spread. A longer one
    loses digits, and from 1e100 away is off by 1e84, so the moments are then taken again.
    """
    p, gram, before = model.shape[2], work.gram, np.inf
    while True:
        moments(problem, model[j, CENTER], work, j)
        weight, longest = gram[p, p], 0.0
        for d in range(p):
            origin = model[j, CENTER, d]
            model[j, CENTER, d] += gram[p, d] / weight if weight > 0 else 0.0
            move = gram[p + 1, d] = model[j, CENTER, d] - origin
            if weight * move * move > max(_MOST_CANCELLED * gram[d, d], problem.floor * size):
                longest = max(longest, abs(move))
        if not 0 < longest < _PROGRESS * before:
            break
        before = longest
    for d in range(p):
        for e in range(0 if problem.form == FULL else d, d + 1):
            moved = gram[p + 1, d] * (gram[p, e] - weight * gram[p + 1, e]) + gram[p + 1, e] * gram[p, d]
            model[j, SCATTER + d, e] = model[j, SCATTER + e, d] = (gram[d, e] - moved) / size


@inlined
def _refit_tied(problem: Problem, model: Floats, work: Workspace) -> bool:
    """Set all centres, and the one scatter as the total sum of squares less that between the components.

    The total is the same in every step. False if the difference cancels, as it does beside a far outlier.
    """
    columns, gram, total, padded = problem.columns, work.gram, work.total_gram, len(work.best)
    (p, n), k, mean = columns.shape, len(model) - 1, total[-1]
    if not total[p, p]:
        for d in range(p):
            for i in range(n):
                mean[d] += (columns[d, i] - mean[d]) / (i + 1)
        work.memberships[k, :n] = 1.0
        moments(problem, mean, work, k)
        work.memberships[k, :n] = 0.0
        copy_into(total[:-1], gram[:-1])
    copy_into(gram, total)
    for j in range(k):
        size = total_membership(problem, work, j)
        model[j, WEIGHT, 0] = size / n
        for d in range(p if size > _EMPTY else 0):
            sums = filled(0.0)
            for first in range(0, n, WIDTH):
                offset = load(columns, d * n + first, n - first) - mean[d]
                sums += offset * load(work.memberships, j * padded + first, WIDTH)
            gram[p, d] = summed(sums)
            move = gram[p, d] / size
            model[j, CENTER, d] = mean[d] + move
            for e in range(d + 1):
                gram[d, e] -= move * gram[p, e]
    for d in range(p):
        if not gram[d, d] >= _LEAST_WITHIN * total[d, d]:
            return False
        for e in range(d + 1):
            for j in range(k):
                model[j, SCATTER + d, e] = model[j, SCATTER + e, d] = gram[d, e] * (1 / n)
    return True


@helper
def maximise(problem: Problem, model: Floats, work: Workspace) -> None:
    """Update the model in place from the memberships. A component with no rows only loses its weight."""
    k = len(model) - 1
    rows = problem.kept or int(pooled(problem.team, float(problem.columns.shape[1]), work.cell))
    if problem.max_noise < 1:
        apply_multiplier(model, work.memberships, problem.max_noise, rows)
    is_plain = (
        problem.family == NORMAL and problem.log_noise == -np.inf and not (problem.kept or problem.team)
    )
    is_done = is_plain and problem.tied and problem.form == FULL and _refit_tied(problem, model, work)
    for j in range(0 if is_done else k):
        size = total_membership(problem, work, j)
        model[j, WEIGHT, 0] = size / rows
        if size > _EMPTY:
            if problem.family >= FREE_T:
                fit_tails(problem.family, model[j], work.memberships[j], work.root_u[j], size)
            _refit(problem, model, work, j, size)
    model[k, WEIGHT, 0] = total_membership(problem, work, k) / rows if problem.log_noise > -np.inf else 0.0
    constrain(problem, model, work.gram, work.eigen_scratch, False)
