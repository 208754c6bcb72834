"""EM accelerated by SQUAREM (Varadhan and Roland 2008, scheme S3).

With F for an E-step and an M-step, one iteration from θ is:

1. θ1 = F(θ) and θ2 = F(θ1). Let r = θ1 - θ and v = θ2 - θ1 - r.
2. The step length is s = |r| / |v|, their -alpha, but at most a bound that grows with each success.
3. θ' = θ + 2 s r + s² v, put back within the constraints. No weight may fall below a hundredth of θ2's.
4. The result is F(θ') if θ' is at least as likely as θ1, and otherwise θ2.

We depart from the paper in three ways. The norms are in units of each component's own scale, so that a far
outlier does not set s. A θ' that loses is dropped at once, where they shorten s and try again.
And a run is abandoned once it plainly cannot reach a given value. A classification has nothing smooth to
extrapolate, so for it an iteration is one concentration step.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.constraints import constrain
from robfw_builtin.estimators.model_based.em.expectation import Workspace, expect, make_workspace
from robfw_builtin.estimators.model_based.em.maximisation import maximise
from robfw_builtin.estimators.model_based.em.model import (
    CENTER,
    FREE_T,
    FULL,
    SCATTER,
    WEIGHT,
    Problem,
)
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, inlined, kernel
from robfw_builtin.numerics.elementary import log_one_plus
from robfw_builtin.numerics.team import as_team
from robfw_builtin.numerics.threads import HUGE_ROWS, by_parts, in_parallel, is_large, parts_of, thread_count

# A run is abandoned if so many more iterations, each with the last one's gain, would not reach its target.
# There are more after the first and the second, since EM often speeds up as it leaves a saddle.
_ITERATIONS_AHEAD = (360.0, 120.0, 40.0)
_STEPS_AHEAD = 60.0  # likewise after one step of EM, times the last step length, which says how slow EM is
_FIRST_MAX_LENGTH = 2.0  # of a step, where 1 is plain EM
_LENGTH_FACTOR = 4  # by which that bound grows or shrinks, as in R's SQUAREM
_GREATEST_LENGTH = 1e6  # whose square would magnify the rounding in v to the size of r
_LEAST_WEIGHT_KEPT = 0.01  # of a component's weight in an extrapolation, since EM cannot leave 0
_TAIL_UNIT = 5.0  # the likelihood is far flatter in the logarithm of a tail's shape than in a scale
_IDLE = 0.01  # of the tolerance: after an EM step that gains so little, r and v are mostly rounding
_HALVINGS = 10  # of a step along the cap on noise, down to a thousandth
_HELD_BY_CAP = 1.001  # an M-step that raises the noise's weight by more shows that the cap held it down
_BATCH = 8  # starts that threads run against one target, so that no result depends on the number of threads


class Stopping(NamedTuple):
    """When a run of EM ends."""

    iterations: int
    tolerance: float  # the gain in log-likelihood at which it has converged
    margin: float = math.inf  # it is abandoned if it will stay this far behind an earlier run


NO_ITERATIONS = Stopping(0, 0.0)


class Maximum(NamedTuple):
    value: float
    model: Floats
    memberships: Floats  # (k + 1, n), with the noise or the trimmed rows last
    densities: Floats  # (n,) as logarithms
    converged: bool

    @property
    def k(self) -> int:
        return len(self.model) - 1

    def labels(self) -> Ints:
        """Each row's likeliest component, or -1."""
        numbers = np.array([*range(self.k), -1])
        return by_parts(lambda rows: numbers[self.memberships[:, rows].argmax(axis=0)], len(self.densities))


@inlined
def _entries(row: int, p: int, form: int) -> tuple[int, int]:
    """The range of a block's row that holds free parameters."""
    if row < SCATTER:
        return 0, (1 if row < CENTER else p if row == CENTER else 0)
    diagonal = row - SCATTER
    return (0 if form == FULL else diagonal), diagonal + 1


@helper
def _step_length(start: Floats, first: Floats, second: Floats, form: int) -> float:
    """|r| / |v|, with each component counting by its weight and in units of its own scale."""
    k, p = len(start) - 1, start.shape[2]
    r_squared = v_squared = 0.0
    for j in range(k + 1):
        weight, variance = second[j, WEIGHT, 0], 0.0
        if weight <= 0:
            continue
        for a in range(p):
            variance += second[j, SCATTER + a, a] / p
        for row in range(SCATTER + p if j < k else 1):
            unit = math.sqrt(variance) if row == CENTER else variance
            inverse = 1 / (weight if row == WEIGHT else _TAIL_UNIT if row < CENTER else unit)
            for d in range(*_entries(row, p, form)):
                one, two = first[j, row, d] - start[j, row, d], second[j, row, d] - first[j, row, d]
                share = 2 * weight if SCATTER + d < row else weight  # for the entry across the diagonal too
                r_squared += share * (one * inverse) ** 2
                v_squared += share * ((two - one) * inverse) ** 2
    return math.sqrt(r_squared / v_squared) if 0 < v_squared < np.inf and r_squared < np.inf else 1.0


@helper
def _extrapolate(start: Floats, first: Floats, second: Floats, form: int, length: float) -> None:
    """Overwrite `first` with θ'."""
    total = 0.0
    for j in range(len(start)):
        for row in range(SCATTER + start.shape[2]):
            for d in range(*_entries(row, start.shape[2], form)):
                one, two = first[j, row, d] - start[j, row, d], second[j, row, d] - first[j, row, d]
                first[j, row, d] = start[j, row, d] + length * (2 * one + length * (two - one))
                if row >= SCATTER:
                    first[j, SCATTER + d, row - SCATTER] = first[j, row, d]
        first[j, WEIGHT, 0] = max(first[j, WEIGHT, 0], _LEAST_WEIGHT_KEPT * second[j, WEIGHT, 0])
        total += first[j, WEIGHT, 0]
    for j in range(len(start)):
        first[j, WEIGHT, 0] /= total


@helper
def _halve_step_on_cap(
    problem: Problem, model: Floats, trial: Floats, work: Workspace, value: float
) -> float:
    """Along the cap on noise an M-step leads uphill, but may go too far. This halves it until it gains."""
    k = len(model) - 1
    copy_into(trial, model)
    expect(problem, trial, work)
    maximise(problem, trial, work)
    noise, reached = trial[k, WEIGHT, 0], value
    for _ in range(_HALVINGS if noise > _HELD_BY_CAP * model[k, WEIGHT, 0] else 0):
        rest = 1 - (trial[k, WEIGHT, 0] + model[k, WEIGHT, 0]) / 2
        for j in range(k):
            for row in range(SCATTER + model.shape[2]):
                for d in range(model.shape[2]):
                    trial[j, row, d] = (trial[j, row, d] + model[j, row, d]) / 2
            trial[j, WEIGHT, 0] *= (1 - noise) / rest
        trial[k, WEIGHT, 0] = noise
        constrain(problem, trial, work.gram, work.eigen_scratch, False)
        reached = expect(problem, trial, work)
        if reached > value:
            break
    return reached


@helper
def _iterate(
    problem: Problem, model: Floats, work: Workspace, spare: Floats, stopping: Stopping, target: float
) -> tuple[float, bool]:
    """Improve the model in place. Returns its log-likelihood, which never falls, and whether it converged."""
    first, second, tolerance = spare[0], spare[1], stopping.tolerance
    value, length, max_length = expect(problem, model, work), 1.0, _FIRST_MAX_LENGTH
    for iteration in range(stopping.iterations):
        copy_into(first, model)
        maximise(problem, first, work)
        reached = expect(problem, first, work)
        latest = first
        within_reach = reached + _STEPS_AHEAD * max(length, 1.0) * (reached - value)
        if not problem.kept and reached < within_reach < target:
            copy_into(model, first)
            return reached, False
        if not problem.kept and not 0 < reached - value < _IDLE * tolerance:
            copy_into(second, first)
            maximise(problem, second, work)
            latest = second
            length = min(_step_length(model, first, second, problem.form), max_length)
            if length > 1:
                _extrapolate(model, first, second, problem.form, length)
                constrain(problem, first, work.gram, work.eigen_scratch, False)
                if expect(problem, first, work) >= reached:
                    maximise(problem, first, work)
                    latest = first
                    max_length = min(max(max_length, _LENGTH_FACTOR * length), _GREATEST_LENGTH)
                else:
                    max_length = max(_FIRST_MAX_LENGTH, length / _LENGTH_FACTOR)
            reached = expect(problem, latest, work)
        if problem.max_noise < 1 and not reached > value:
            latest, reached = first, _halve_step_on_cap(problem, model, first, work, value)
        if not reached > value:
            return value, True
        gain, value = reached - value, reached
        copy_into(model, latest)
        if gain < tolerance:
            return value, True
        if value + _ITERATIONS_AHEAD[min(iteration, len(_ITERATIONS_AHEAD) - 1)] * gain < target:
            break
    return value, False


@kernel
def _iterate_all(
    problem: Problem, models: Floats, stopping: Stopping, target: float, describe: bool
) -> tuple[Floats, bool, Floats, Floats]:
    """The values. If `describe`, the rest of the result is of the last model, as `Maximum` has it."""
    work = make_workspace(problem, models.shape[1] - 1)
    spare = np.empty((2, models.shape[1], models.shape[2], models.shape[3]))
    values, converged = np.empty(len(models)), False
    for index in range(len(models)):
        constrain(problem, models[index], work.gram, work.eigen_scratch, False)
        value, converged = _iterate(problem, models[index], work, spare, stopping, target)
        for j in range(models.shape[1] - 1 if stopping.iterations else 0):
            if models[index, j, WEIGHT, 0] * problem.columns.shape[1] < problem.least_rows:
                value = -np.inf
        values[index] = value if value > -np.inf else -np.inf  # NaN too
        target = max(target, values[index] - stopping.margin)
    if describe:
        if stopping.iterations:
            expect(problem, models[-1], work)
        for i in range(len(work.best)):
            work.best[i] += log_one_plus(work.total[i] - 1)
        constrain(problem, models[-1], work.gram, work.eigen_scratch, True)
    return values, converged, work.memberships, work.best


def run_em(problem: Problem, models: Floats, stopping: Stopping, target: float = -math.inf) -> Floats:
    """Run EM from each of a stack of starts, in place, and return their log-likelihoods.

    Runs that will not reach `target` are abandoned. Only `local_maximum` gives a model its true eigenvalues.
    """
    if not is_large(problem.columns):
        return _iterate_all(problem, models, stopping, target, False)[0]
    if len(models) < _BATCH // 2 and _is_shared_out(problem):
        return _run_in_parts(problem, models, stopping, target, False)[0]
    values, alone = np.empty(len(models)), stopping._replace(margin=math.inf)

    def run_some(indices: Ints, target: float) -> None:
        own = models[indices]
        values[indices], models[indices] = _iterate_all(problem, own, alone, target, False)[0], own

    for first in range(0, len(models), _BATCH):
        target = max(target, float(values[:first].max(initial=-math.inf)) - stopping.margin)
        batch = np.arange(first, min(first + _BATCH, len(models)))
        threads = min(thread_count(), len(batch))  # they take turns, since neighbouring starts cost alike
        in_parallel(partial(run_some, batch[each::threads], target) for each in range(threads))
    return values


def evaluate(problem: Problem, model: Floats) -> Maximum:
    """A model as it is, once it is within the constraints."""
    return local_maximum(problem, model, NO_ITERATIONS)


def local_maximum(problem: Problem, start: Floats, stopping: Stopping) -> Maximum:
    """Run EM from a copy of one model, and describe where that ends."""
    model, n = start[None].copy(), problem.rows
    run = _run_in_parts if _is_shared_out(problem) else _iterate_all
    (value,), converged, memberships, densities = run(problem, model, stopping, -math.inf, True)
    return Maximum(float(value), model[0], memberships[:, :n], densities[:n], converged)


def _is_shared_out(problem: Problem) -> bool:
    """Whether threads share the rows of one run. Only the plain E-step and M-step pool their sums."""
    is_plain = problem.family < FREE_T and problem.max_noise == 1
    return problem.rows >= HUGE_ROWS and is_plain and not problem.least_rows and not len(problem.background)


def _run_in_parts(
    problem: Problem, models: Floats, stopping: Stopping, target: float, describe: bool
) -> tuple[Floats, bool, Floats, Floats]:
    n = problem.rows
    memberships, densities = np.empty((models.shape[1], n * describe)), np.empty(n * describe)

    def run_part(rows: slice, team: int) -> tuple[Floats, bool, Floats]:
        part, own = problem._replace(columns=problem.columns[:, rows].copy(), team=team), models.copy()
        values, converged, own_memberships, own_densities = _iterate_all(
            part, own, stopping, target, describe
        )
        if describe:
            size = part.columns.shape[1]
            memberships[:, rows], densities[rows] = own_memberships[:, :size], own_densities[:size]
        return values, converged, own

    values, converged, models[:] = as_team([partial(run_part, rows) for rows in parts_of(n)])[0]
    return values, converged, memberships, densities
