"""Climbing from starts to local maxima, by EM with the squared extrapolation of Varadhan and Roland."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.constraints import constrain
from robfw_builtin.estimators.likelihood.expectation import Workspace, expect, make_workspace
from robfw_builtin.estimators.likelihood.maximisation import maximise
from robfw_builtin.estimators.likelihood.model import (
    CENTER,
    EIGENVALUES,
    FREE_T,
    SCATTER,
    WEIGHT,
    Problem,
    copy_blocks,
)
from robfw_builtin.numerics.compiled import helper, kernel
from robfw_builtin.numerics.elementary import log_one_plus
from robfw_builtin.numerics.team import as_team
from robfw_builtin.numerics.threads import HUGE_ROWS, by_parts, in_parallel, is_large, parts_of, thread_count

# A climb is given up if so many cycles at its present pace would not reach the bar: after one, two, or more.
_PATIENCE = (360.0, 120.0, 40.0)
_ROUND = 8
_HALVINGS = 10
_TAIL_UNIT = 5.0  # the likelihood is far flatter in the logarithm of a tail's shape than in a scale


class Pace(NamedTuple):
    cycles: int
    tolerance: float  # the gain in log-likelihood at which a climb has settled
    margin: float  # a climb that lags this far behind an earlier one is given up


STAY = Pace(0, 0.0, math.inf)


class Maximum(NamedTuple):
    value: float
    model: Floats
    memberships: Floats  # (k + 1, n), with the noise or the trimmed rows last
    densities: Floats  # (n,) as logarithms
    converged: bool

    def labels(self) -> Ints:
        """Each row's likeliest component, or -1."""
        numbers = np.append(np.arange(len(self.model) - 1), -1)
        return by_parts(lambda rows: numbers[self.memberships[:, rows].argmax(axis=0)], len(self.densities))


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
            variance += second[j, SCATTER + a, a] / p
        for row in range(SCATTER + p if j < k else 1):
            if WEIGHT < row < CENTER and first[j, row, 0] == start[j, row, 0] == second[j, row, 0]:
                continue  # the tails are not being estimated
            unit = math.sqrt(variance) if row == CENTER else variance
            unit = weight if row == WEIGHT else _TAIL_UNIT if row < CENTER else unit
            for d in range(1 if row < CENTER else 0 if row == EIGENVALUES else p):
                one, two = first[j, row, d] - start[j, row, d], second[j, row, d] - first[j, row, d]
                step += weight * (one / unit) ** 2
                bend += weight * ((two - one) / unit) ** 2
    return math.sqrt(step / bend) if 0 < bend < np.inf and step < np.inf else 1.0


@helper
def _leap(start: Floats, first: Floats, second: Floats, length: float) -> None:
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


@helper
def _short_step(problem: Problem, model: Floats, trial: Floats, work: Workspace, value: float) -> float:
    """Along the cap on noise an M-step leads uphill, but may go too far. This halves it until it gains."""
    k = len(model) - 1
    copy_blocks(trial, model, k + 1)
    expect(problem, trial, work)
    maximise(problem, trial, work)
    noise, reached = trial[k, WEIGHT, 0], value
    # Only the cap keeps the noise's weight below its share once the steps have ceased to gain.
    for _ in range(_HALVINGS if noise > 1.001 * model[k, WEIGHT, 0] else 0):
        rest = 1 - (trial[k, WEIGHT, 0] + model[k, WEIGHT, 0]) / 2
        for j in range(k):
            for row in range(SCATTER + model.shape[2]):
                for d in range(model.shape[2]):
                    trial[j, row, d] = (trial[j, row, d] + model[j, row, d]) / 2
            trial[j, WEIGHT, 0] *= (1 - noise) / rest
        trial[k, WEIGHT, 0] = noise
        constrain(problem, trial, work.gram, work.room, False)
        reached = expect(problem, trial, work)
        if reached > value:
            break
    return reached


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
        # A classification has nothing smooth to extrapolate, and nor has a step that is all but idle.
        if not problem.kept and not 0 < reached - value < 0.01 * tolerance:
            copy_blocks(second, first, blocks)
            maximise(problem, second, work)
            latest = second
            length = min(_leap_length(model, first, second), reach)
            if length > 1:
                _leap(model, first, second, length)
                constrain(problem, first, work.gram, work.room, False)
                if expect(problem, first, work) >= reached:
                    maximise(problem, first, work)
                    latest, reach = first, min(max(reach, 4 * length), 1e6)
                else:
                    reach = max(2.0, length / 4)
            reached = expect(problem, latest, work)
        if problem.max_noise < 1 and not reached > value:
            latest, reached = first, _short_step(problem, model, first, work, value)
        if not reached > value:
            return value, True
        gain, value = reached - value, reached
        copy_blocks(model, latest, blocks)
        if gain < tolerance:
            return value, True
        if value + _PATIENCE[min(cycle, 2)] * gain < bar:
            break
    return value, False


@kernel
def _climb_all(
    problem: Problem, models: Floats, cycles: int, tolerance: float, margin: float, bar: float, describe: bool
) -> tuple[Floats, bool, Floats, Floats]:
    work = make_workspace(problem, models.shape[1] - 1)
    spare = np.empty((2, models.shape[1], models.shape[2], models.shape[3]))
    values, settled = np.empty(len(models)), False
    for index in range(len(models)):
        constrain(problem, models[index], work.gram, work.room, False)
        value, settled = _climb(problem, models[index], work, spare, cycles, tolerance, bar)
        for j in range(models.shape[1] - 1 if cycles else 0):
            if models[index, j, WEIGHT, 0] * problem.columns.shape[1] < problem.least_rows:
                value = -np.inf
        values[index] = value if value > -np.inf else -np.inf  # NaN too
        bar = max(bar, values[index] - margin)
    if describe:
        if cycles:
            expect(problem, models[-1], work)
        for i in range(len(work.best)):
            work.best[i] += log_one_plus(work.total[i] - 1)
        constrain(problem, models[-1], work.gram, work.room, True)
    return values, settled, work.shares, work.best


def climb(problem: Problem, models: Floats, pace: Pace, bar: float = -math.inf) -> Floats:
    """Climb from each of a stack of starts, in place, and return their log-likelihoods.

    Those that lag behind `bar` are given up. Only `examine` gives a model its true eigenvalues.
    """
    if not is_large(problem.columns):
        return _values(problem, models, pace, bar)
    if len(models) < _ROUND // 2 and _is_shared_out(problem):
        return _climb_in_parts(problem, models, pace, bar, False)[0]

    # In rounds of a fixed size, so that no start's bar depends on the number of threads.
    values, alone = np.empty(len(models)), pace._replace(margin=math.inf)

    def climb_hand(indices: Ints, bar: float) -> None:
        hand = models[indices]
        values[indices], models[indices] = _values(problem, hand, alone, bar), hand

    for first in range(0, len(models), _ROUND):
        bar = max(bar, float(values[:first].max(initial=-math.inf)) - pace.margin)
        # Dealt out in turn, since neighbouring starts are alike in their cost.
        indices = np.arange(first, min(first + _ROUND, len(models)))
        hands = [indices[each :: thread_count()] for each in range(min(thread_count(), len(indices)))]
        in_parallel(partial(climb_hand, each, bar) for each in hands)
    return values


def _values(problem: Problem, models: Floats, pace: Pace, bar: float) -> Floats:
    return _climb_all(problem, models, *pace, bar, False)[0]


def examine(problem: Problem, start: Floats, pace: Pace = STAY) -> Maximum:
    """Climb from a copy of one model, and describe where that ends."""
    model, n = start[None].copy(), problem.columns.shape[1]
    if _is_shared_out(problem):
        (value,), converged, shares, densities = _climb_in_parts(problem, model, pace, -math.inf, True)
    else:
        (value,), converged, shares, densities = _climb_all(problem, model, *pace, -math.inf, True)
    return Maximum(float(value), model[0], shares[:, :n], densities[:n], converged)


def _is_shared_out(problem: Problem) -> bool:
    """Whether threads share the rows of one climb. Estimated tails and a cap on the noise pool no sums."""
    return problem.columns.shape[1] >= HUGE_ROWS and problem.family < FREE_T and problem.max_noise == 1


def _climb_in_parts(
    problem: Problem, models: Floats, pace: Pace, bar: float, describe: bool
) -> tuple[Floats, bool, Floats, Floats]:
    n = problem.columns.shape[1]
    shares, densities = np.empty((models.shape[1], n * describe)), np.empty(n * describe)

    def climb_part(rows: slice, team: int) -> tuple[Floats, bool, Floats]:
        part, climbed = problem._replace(columns=problem.columns[:, rows].copy(), team=team), models.copy()
        values, settled, own_shares, own_densities = _climb_all(part, climbed, *pace, bar, describe)
        if describe:
            size = part.columns.shape[1]
            shares[:, rows], densities[rows] = own_shares[:, :size], own_densities[:size]
        return values, settled, climbed

    values, settled, models[:] = as_team([partial(climb_part, rows) for rows in parts_of(n)])[0]
    return values, settled, shares, densities
