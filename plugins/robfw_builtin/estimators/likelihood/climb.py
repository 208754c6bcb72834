"""Climbing from starts to local maxima, by EM with the squared extrapolation of Varadhan and Roland."""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.compiled import helper, kernel
from robfw_builtin.estimators.likelihood.constraints import constrain
from robfw_builtin.estimators.likelihood.model import CENTER, EIGENVALUES, SCATTER, WEIGHT, Problem
from robfw_builtin.estimators.likelihood.steps import Workspace, expect, make_workspace, maximise

_PATIENCE = 40  # a climb is given up if this many cycles at its present pace would not reach the bar


@helper
def copy_blocks(target: Floats, source: Floats, count: int) -> None:
    for j in range(count):
        for row in range(source.shape[1]):
            for d in range(source.shape[2]):
                target[j, row, d] = source[j, row, d]


@helper
def _leap_length(start: Floats, first: Floats, second: Floats) -> float:
    """The size of the first step over that of the change in step, in units of each component's own scale."""
    k, p = len(start) - 1, start.shape[2]
    step = bend = 0.0
    for j in range(k + 1):
        weight, variance = second[j, WEIGHT, 0], 0.0
        if weight <= 0:
            continue
        for a in range(p):
            variance += second[j, EIGENVALUES, a] / p
        for row in range(SCATTER + p if j < k else 1):
            unit = weight if row == WEIGHT else math.sqrt(variance) if row == CENTER else variance
            for d in range(1 if row == WEIGHT else 0 if row == EIGENVALUES else p):
                one, two = first[j, row, d] - start[j, row, d], second[j, row, d] - first[j, row, d]
                step += weight * (one / unit) ** 2
                bend += weight * ((two - one) / unit) ** 2
    return math.sqrt(step / bend) if 0 < bend < np.inf and step < np.inf else 1.0


@helper
def _leap(problem: Problem, start: Floats, first: Floats, second: Floats, length: float) -> None:
    """Overwrite `first` with the extrapolation of the three."""
    total = 0.0
    for j in range(len(start)):
        for row in range(SCATTER + start.shape[2]):
            for d in range(start.shape[2]):
                one, two = first[j, row, d] - start[j, row, d], second[j, row, d] - first[j, row, d]
                first[j, row, d] = start[j, row, d] + length * (2 * one + length * (two - one))
        first[j, WEIGHT, 0] = max(first[j, WEIGHT, 0], 0.01 * second[j, WEIGHT, 0])  # EM cannot leave 0
        total += first[j, WEIGHT, 0]
    for j in range(len(start)):
        first[j, WEIGHT, 0] /= total
    constrain(problem, first)


@helper
def _climb(
    problem: Problem, model: Floats, work: Workspace, spare: Floats, cycles: int, tolerance: float, bar: float
) -> tuple[float, bool]:
    """Improve the model in place. Returns its log-likelihood, which never falls, and whether it settled."""
    first, second, blocks = spare[0], spare[1], len(model)
    value, reach = expect(problem, model, work), 2.0
    for cycle in range(cycles):
        copy_blocks(first, model, blocks)
        maximise(problem, first, work)
        reached = expect(problem, first, work)
        latest = first
        if not problem.kept:  # a classification has nothing smooth to extrapolate
            copy_blocks(second, first, blocks)
            maximise(problem, second, work)
            latest = second
            length = min(_leap_length(model, first, second), reach)
            if length > 1:
                _leap(problem, model, first, second, length)
                if expect(problem, first, work) >= reached:
                    maximise(problem, first, work)
                    latest, reach = first, min(max(reach, 4 * length), 1e6)
                else:
                    reach = max(2.0, length / 4)
            reached = expect(problem, latest, work)
        if not reached > value:
            return value, True
        gain, value = reached - value, reached
        copy_blocks(model, latest, blocks)
        if gain < tolerance:
            return value, True
        if cycle >= 2 and value + _PATIENCE * gain < bar:
            break
    return value, False


@kernel
def climb(
    problem: Problem, models: Floats, cycles: int, tolerance: float, margin: float
) -> tuple[Floats, bool, Floats, Floats]:
    """Climb from each of a stack of starts, in place, giving up those that lag `margin` behind the best.

    Returns their log-likelihoods. For the last one it also returns whether it settled, its memberships
    (k + 1, n) and its rows' log densities.
    """
    work = make_workspace(problem, models.shape[1] - 1)
    spare = np.empty((2, models.shape[1], models.shape[2], models.shape[3]))
    values, best, settled = np.empty(len(models)), -np.inf, False
    for index in range(len(models)):
        constrain(problem, models[index])
        value, settled = _climb(problem, models[index], work, spare, cycles, tolerance, best - margin)
        values[index] = value if value > -np.inf else -np.inf  # NaN too
        best = max(best, values[index])
    if cycles:
        expect(problem, models[-1], work)
    for i in range(len(work.best)):
        work.best[i] += math.log(work.total[i])
    return values, settled, work.shares, work.best
