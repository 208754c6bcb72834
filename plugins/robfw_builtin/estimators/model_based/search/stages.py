"""Choosing the number of components for many rows, without a search on all of them for each number.

The choice is made for a subsample, and then revised for ever larger ones, much as X-means does for k-means
(Pelleg and Moore 2000):

1. Split each component in two on its own rows alone, which costs little.
2. Try the splits that promise most together on all rows, then the better half of them, and so on.
3. If none pays, merge or delete a component, or add one anywhere. After any success, go back to 1.

Skewed data take ever more components as they grow. So that the time still grows only as the rows do, the work
for each row is limited. What one such search leaves of that goes to restarts.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.covariances import ROWS_PER_COMPONENT
from robfw_builtin.estimators.model_based.em.model import WEIGHT, Problem, step_products
from robfw_builtin.estimators.model_based.em.squarem import Maximum, Stopping, local_maximum, run_em
from robfw_builtin.estimators.model_based.search.choice import Choice, Criterion, choose_k
from robfw_builtin.estimators.model_based.search.maxima import FINAL_RUN, NoMaximum
from robfw_builtin.estimators.model_based.search.moves import shrunk
from robfw_builtin.estimators.model_based.search.split_merge import GROWN, SplitMerge
from robfw_builtin.estimators.model_based.search.starts import Starts
from robfw_builtin.search import Best, restart, through_subsamples

_FIRST_ROWS = 2000  # in the least subsample, on which a whole search for k is still quick
_MAX_SEARCHES = 8  # at an effort of 1: twice the recurrences that are wanted
_STAGE_RESOLUTION = 1.0  # in log-likelihood: searches this close before their final run found one maximum

# Work is counted in visits of a component to a row.
_PRODUCTS_PER_ROW = 4.5e6  # the limit on the work for each row: about a third of a millisecond
_PRODUCTS_PER_VISIT = 55  # beside the p² for a distance and its moments
_LEAST_VISITS = 30_000  # for each row, or in many columns the search could hardly begin
_FOR_FINAL_RUN = 0.15  # of that limit, which is kept back for it
_FINAL_PRODUCTS = 1e10  # that the final run may always take: about a second
_FINAL_TOLERANCE = 1e-9  # in log-likelihood, which is near the rounding of a sum over so many rows
_STEPS_PER_ITERATION = 3  # of SQUAREM

_NARROW = 0.3  # the breadth of the searches within a stage, which only have to find one good split
_PROMISING = 0.5  # of the penalty: a split gains more once the other components adapt to it
_MANY_PARTS = 5  # a split that gains so many penalties may be the first of many
_LIGHTEST = 3  # components that are also merged in pairs, since one can hold stray rows that are far apart
_RANKING_ITERATIONS = 4  # enough to choose one of several starts
_ITERATIONS_AT_ONCE = 10  # so that only those that are made count as work
_MOST_RUNS = 4  # of so many, which is enough to tell whether a change pays
_CONVERGED = 2e-3  # of the penalty: so small a gain in an iteration changes no choice


def needs_stages(problem: Problem) -> bool:
    return problem.rows > 2 * _FIRST_ROWS


@dataclass
class _Budget:
    left: float

    def spend(self, problem: Problem, models: Floats, iterations: int) -> None:
        self.left -= problem.rows * models[..., 0, 0].size * (1 + _STEPS_PER_ITERATION * iterations)


def choose_in_stages(
    problem: Problem, criterion: Criterion, breadth: float, effort: float, rng: np.random.Generator
) -> tuple[Best[Maximum], bool]:
    """The best maximum, and whether `most` held it back. An effort of 0 is one search, with no final run."""
    visits = breadth * max(
        _PRODUCTS_PER_ROW / (len(problem.columns) ** 2 + _PRODUCTS_PER_VISIT), _LEAST_VISITS
    )
    budget, choices = _Budget((1 - _FOR_FINAL_RUN) * visits * problem.rows), list[Choice]()
    breadth_each = min(breadth, 1.0)  # a later round has more searches instead

    def held(part: Problem) -> Criterion:
        """A spike on each row of a subsample says nothing of the other rows."""
        most = criterion.most if part is problem else part.rows // ROWS_PER_COMPONENT
        return criterion._replace(most=min(most, criterion.most))

    def solve(part: Problem) -> Choice:
        return choose_k(SplitMerge(part, breadth_each, rng, rough=True), held(part))

    def refine(first: Choice, _: Problem, larger: Problem) -> Choice:
        return _Stage(larger, held(larger), breadth_each, budget, rng).revise(first.maximum.model)

    def searches() -> Iterator[Choice]:
        while budget.left > 0:
            choices.append(
                through_subsamples(
                    problem, problem.rows, _FIRST_ROWS, take=Problem.take, solve=solve, refine=refine, rng=rng
                )
            )
            yield choices[-1]

    def loss(choice: Choice) -> float:
        return -criterion.merit(choice.maximum)

    counts = restart(searches(), loss, effort=effort, max_searches=_MAX_SEARCHES, tolerance=_STAGE_RESOLUTION)
    maximum, cut_short = min(choices, key=loss)  # even among those that count as the same
    if maximum.value == -math.inf:
        raise NoMaximum(maximum.k)
    if effort:
        kept_back = _FOR_FINAL_RUN * visits / (_STEPS_PER_ITERATION * maximum.k)
        iterations = math.ceil(max(kept_back, breadth * _FINAL_PRODUCTS / step_products(problem, maximum.k)))
        stopping = Stopping(min(iterations, FINAL_RUN.iterations), _FINAL_TOLERANCE)
        maximum = local_maximum(problem, maximum.model, stopping)
    return Best(maximum, -maximum.value, counts.searches, counts.times_reached), cut_short


class _Stage:
    def __init__(
        self,
        problem: Problem,
        criterion: Criterion,
        breadth: float,
        budget: _Budget,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._criterion, self._budget, self._rng = problem, criterion, budget, rng
        self._breadth = _NARROW * breadth
        self._starts = Starts(problem, self._breadth, rng)
        self._stopping = Stopping(_ITERATIONS_AT_ONCE, _CONVERGED * criterion.penalty)

    def revise(self, model: Floats) -> Choice:
        best, merit, cut_short = self._converged(model), self._criterion.merit, False
        revisions = self._revisions(best)
        while self._budget.left > 0 and (start := next(revisions, None)) is not None:
            if merit(tried := self._converged(start)) > merit(best):
                cut_short = len(start) - 1 > self._criterion.most
                if not cut_short:
                    best, revisions = tried, self._revisions(tried)
        return Choice(best, cut_short)

    def _converged(self, start: Floats) -> Maximum:
        for _ in range(_MOST_RUNS):
            maximum = local_maximum(self._problem, start, self._stopping)
            self._budget.spend(self._problem, start, _ITERATIONS_AT_ONCE // (2 if maximum.converged else 1))
            if maximum.converged:
                break
            start = maximum.model
        return maximum

    def _revisions(self, maximum: Maximum) -> Iterator[Floats]:
        """Steps 2 and 3."""
        model, k = maximum.model, maximum.k
        splits, spare = self._promising_splits(maximum), max(self._criterion.most - k, 1)
        splits = [(j, parts) for j, parts in splits if len(parts) - 1 <= spare]
        while sum(len(parts) - 1 for _, parts in splits) > spare:
            splits.pop()
        while splits:
            whole = np.delete(model, [j for j, _ in splits], axis=0)
            yield np.concatenate([*(parts for _, parts in splits), whole])
            del splits[len(splits) // 2 :]
        if k > 1:
            lightest = np.sort(np.argsort(model[:-1, WEIGHT, 0])[:_LIGHTEST])[::-1]
            merged = shrunk(model, np.array(list(itertools.combinations(lightest, 2))))
            yield self._likeliest(np.concatenate([self._starts.shrink(model, GROWN), merged]))
        yield self._likeliest(self._starts.grow(model, GROWN))

    def _likeliest(self, starts: Floats) -> Floats:
        self._budget.spend(
            self._problem, starts, _RANKING_ITERATIONS + 1
        )  # choosing them costs about one more
        values = run_em(self._problem, starts, self._stopping._replace(iterations=_RANKING_ITERATIONS))
        return np.asarray(starts[values.argmax()])

    def _promising_splits(self, maximum: Maximum) -> list[tuple[int, Floats]]:
        """Components with the blocks to put in their place, the most promising first."""
        # Rows that are drawn by their memberships are a sample of the component, as the likeliest are not.
        drawn = self._rng.random(maximum.memberships.shape[1])
        owners = (maximum.memberships.cumsum(axis=0) < drawn).sum(axis=0)
        found = []
        for j, block in enumerate(maximum.model[:-1]):
            gain, parts = self._split(self._problem.columns.compress(owners == j, axis=1))
            if gain > _PROMISING * self._criterion.penalty:
                parts[:, WEIGHT] *= block[WEIGHT, 0]
                found.append((gain, j, parts))
        return [(j, parts) for _, j, parts in sorted(found, key=lambda each: -each[0])]

    def _split(self, columns: Floats) -> tuple[float, Floats]:
        """What two components gain over one on these rows, and the blocks of those two or of more."""
        n, penalty = columns.shape[1], self._criterion.penalty
        if n < 2 or not np.ptp(columns, axis=1).any():
            return 0.0, np.empty(0)
        problem = self._problem._replace(
            columns=columns, kept=n * (self._problem.kept > 0), log_noise=-math.inf, max_noise=1.0
        )
        search = SplitMerge(problem, self._breadth, self._rng, rough=True)
        search.grow_towards(2)
        if not search.maxima[2]:
            return 0.0, np.empty(0)
        gain, model = search.maxima.best_value(2) - search.maxima.best_value(1), search.maxima[2][0].model
        is_free = problem.ratio == math.inf and not problem.tied  # or the other components hold these back
        if is_free and gain > _MANY_PARTS * penalty and n <= _FIRST_ROWS:
            model = choose_k(search, Criterion(penalty, self._criterion.most)).maximum.model
        return gain, model[:-1].copy()
