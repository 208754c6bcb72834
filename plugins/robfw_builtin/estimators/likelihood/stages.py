"""Choosing the number of components for many rows, without a search on all of them for each number.

The choice is made for a subsample, and then revised for ever larger ones. Each component is split in two on
its own rows alone, which costs little, and the splits that promise most are tried together on all rows.
When none pays, a component is added anywhere, or one is removed.

Skewed data take ever more components as they grow. So that the time still grows only as the rows do, the work
for each row is limited. What one such search leaves of that goes to further ones.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.likelihood.choice import Choice, Criterion, choose_k
from robfw_builtin.estimators.likelihood.climb import Maximum, Pace, climb, examine
from robfw_builtin.estimators.likelihood.maxima import NoMaximum
from robfw_builtin.estimators.likelihood.model import WEIGHT, Problem, pass_cost, subsample
from robfw_builtin.estimators.likelihood.moves import shrunk
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.starts import Starts
from robfw_builtin.estimators.recurrence import RECURRENCES, Found

_FIRST_ROWS, _GROWTH = 2000, 8  # the least subsample, and the most by which one stage exceeds the last
_ROWS_PER_COMPONENT = 5  # at least, in a subsample: a spike on each of its rows says nothing of the others
# The limit on the work for each row, in products: about a third of a millisecond.
# In many columns it is at least so many visits.
_PRODUCTS_PER_ROW, _VISIT_OVERHEAD, _LEAST_VISITS = 4.5e6, 55, 30_000
_FOR_FINISHING = 0.15  # of that limit
_STEPS_IN_CYCLE, _CYCLES_AT_ONCE = 3, 10
_MOST_SEARCHES = 8
_SAME = 1.0  # in log-likelihood: searches that end this close, short of their last climb, found one maximum
_NARROW = 0.3  # the breadth of the searches within a stage
_PROMISING = 0.5  # of the penalty: a split gains more once the other components adapt to it
_MANY_PARTS = 5  # a split that gains so many penalties may be the first of many
_SCOUTED, _CYCLES, _SETTLED = 4, 40, 2e-3  # the last as a share of the penalty, for each cycle
_FINISHING_PRODUCTS, _MOST_CYCLES = 1e10, 5000  # overlapping components need thousands for their last digits


def needs_stages(problem: Problem) -> bool:
    return bool(problem.columns.shape[1] > 2 * _FIRST_ROWS)


@dataclass
class _Budget:
    """In visits of a component to a row."""

    left: float

    def spend(self, problem: Problem, models: Floats, cycles: int) -> None:
        self.left -= problem.columns.shape[1] * models[..., 0, 0].size * (1 + _STEPS_IN_CYCLE * cycles)


def choose_in_stages(
    problem: Problem, criterion: Criterion, breadth: float, rng: np.random.Generator, *, rough: bool = False
) -> tuple[Found[Maximum], bool]:
    """The best maximum, and whether `most` held it back. `rough` makes one search, and no last climb."""
    p, n = problem.columns.shape
    visits = breadth * max(_PRODUCTS_PER_ROW / (p * p + _VISIT_OVERHEAD), _LEAST_VISITS)
    budget, choices, reached = _Budget((1 - _FOR_FINISHING) * visits * n), list[Choice](), 0
    while budget.left > 0 and reached < RECURRENCES and len(choices) < (1 if rough else _MOST_SEARCHES):
        choices.append(_search(problem, criterion, breadth, budget, rng))
        merits = np.array([criterion.merit(each.maximum) for each in choices])
        reached = int(np.sum(merits >= merits.max() - _SAME))
    maximum, cut_short = choices[merits.argmax()]
    k = len(maximum.model) - 1
    if maximum.value == -math.inf:
        raise NoMaximum(k)
    if not rough:
        affordable = breadth * _FINISHING_PRODUCTS / pass_cost(problem, k)
        cycles = max(_FOR_FINISHING * visits / (_STEPS_IN_CYCLE * k), affordable)
        maximum = examine(problem, maximum.model, Pace(min(math.ceil(cycles), _MOST_CYCLES), 1e-9, math.inf))
    return Found(maximum, len(choices), reached), cut_short


def _search(
    problem: Problem, criterion: Criterion, breadth: float, budget: _Budget, rng: np.random.Generator
) -> Choice:
    if not needs_stages(problem):
        return choose_k(Search(problem, breadth, rng, rough=True), criterion)
    size = max(_FIRST_ROWS, problem.columns.shape[1] // _GROWTH)
    modest = criterion._replace(most=min(criterion.most, size // _ROWS_PER_COMPONENT))
    first = _search(subsample(problem, size, rng), modest, breadth, budget, rng).maximum.model
    return _Stage(problem, criterion, breadth, budget, rng).revise(first)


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
        self._pace = Pace(_CYCLES, _SETTLED * criterion.penalty, math.inf)

    def revise(self, model: Floats) -> Choice:
        best, merit, cut_short = self._climbed(model), self._criterion.merit, False
        revisions = self._revisions(best)
        while self._budget.left > 0 and (start := next(revisions, None)) is not None:
            if merit(tried := self._climbed(start)) > merit(best):
                cut_short = len(start) - 1 > self._criterion.most
                if not cut_short:
                    best, revisions = tried, self._revisions(tried)
        return Choice(best, cut_short)

    def _climbed(self, start: Floats) -> Maximum:
        """A few cycles at a time, so that only those that are made count as work."""
        for _ in range(_CYCLES // _CYCLES_AT_ONCE):
            maximum = examine(self._problem, start, self._pace._replace(cycles=_CYCLES_AT_ONCE))
            self._budget.spend(self._problem, start, _CYCLES_AT_ONCE // (2 if maximum.converged else 1))
            if maximum.converged:
                break
            start = maximum.model
        return maximum

    def _revisions(self, maximum: Maximum) -> Iterator[Floats]:
        """The boldest first."""
        model, k = maximum.model, len(maximum.model) - 1
        splits, room = self._promising_splits(maximum), max(self._criterion.most - k, 1)
        splits = [(j, parts) for j, parts in splits if len(parts) - 1 <= room]
        while sum(len(parts) - 1 for _, parts in splits) > room:
            splits.pop()
        while splits:
            whole = np.delete(model, [j for j, _ in splits], axis=0)
            yield np.concatenate([*(parts for _, parts in splits), whole])
            del splits[len(splits) // 2 :]
        if k > 1:
            # One light component can hold stray rows that are far apart, so those are merged too.
            lightest = np.sort(np.argsort(model[:-1, WEIGHT, 0])[:3])[::-1]
            merged = shrunk(model, np.array(list(itertools.combinations(lightest, 2))))
            yield self._likeliest(np.concatenate([self._starts.shrink(model, 6), merged]))
        yield self._likeliest(self._starts.grow(model, 6))

    def _likeliest(self, starts: Floats) -> Floats:
        self._budget.spend(self._problem, starts, _SCOUTED + 1)  # choosing them costs about one more
        return np.asarray(starts[climb(self._problem, starts, self._pace._replace(cycles=_SCOUTED)).argmax()])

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
        search = Search(problem, self._breadth, self._rng, rough=True)
        search.grow_towards(2)
        if not search.maxima[2]:
            return 0.0, np.empty(0)
        gain, model = search.maxima.best_value(2) - search.maxima.best_value(1), search.maxima[2][0].model
        is_free = problem.ratio == math.inf and not problem.tied  # or the other components hold these back
        if is_free and gain > _MANY_PARTS * penalty and n <= _FIRST_ROWS:
            model = choose_k(search, Criterion(penalty, self._criterion.most)).maximum.model
        return gain, model[:-1].copy()
