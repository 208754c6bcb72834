"""A first search for the global maximum with k components.

1. It fits one component, and grows the best fit by one component at a time until it has k.
2. It adds random partitions of the rows.
3. It makes the moves of `Search._moves` from the best local maxima with k - 1, k and k + 1 components. A
   round trip through k - 1 or k + 1 puts one component somewhere new.

It ends when no kept maximum has a move left to try.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.maxima import Maxima
from robfw_builtin.estimators.likelihood.model import NORMAL, Problem
from robfw_builtin.estimators.likelihood.starts import Starts

_FULL_BREADTH, _LEAST_BREADTH = 600, 0.35  # samples of more numbers than the first get fewer starts
_KEPT_MAXIMA = 3  # for each k, at a breadth of 1
_REACHED = 0.05  # a scouted start this near to a maximum is on its way there


class Move(NamedTuple):
    """Starts made from the best maxima with `source` components. Each maximum makes each move once."""

    make: Callable[[Floats, int], Floats]
    starts: int  # from each maximum, at a breadth of 1
    source: int
    maxima: int  # how many of the best make it


class Search:
    """The local maxima of one problem that have been found so far, and the ways to find more.

    `breadth` multiplies the starts. A `rough` search does not climb its result to the last digits.
    """

    def __init__(
        self, problem: Problem, breadth: float, rng: np.random.Generator, *, rough: bool = False
    ) -> None:
        p, n = problem.columns.shape
        self.problem, self.breadth = problem, breadth
        breadth *= min(1.0, max(_LEAST_BREADTH, math.sqrt(_FULL_BREADTH / (n * p))))
        self.starts = Starts(problem, breadth, rng)
        self.maxima = Maxima(problem, max(2, round(_KEPT_MAXIMA * math.sqrt(breadth))), rough=rough)
        self.grown: set[int] = set()  # the k whose best has been grown on the way up
        self._random_values: dict[int, Floats] = {}
        self._wanted = math.inf

        # One Normal fitted to all rows has no other maximum.
        is_plain = not problem.kept and problem.family == NORMAL and problem.log_noise == -np.inf
        self._least_searched, self._has_begun = 2 if is_plain else 1, False

    def begin(self) -> None:
        """Fit one component, unless that has been done."""
        if self._has_begun:
            return
        self._has_begun = True
        self.suggest(np.zeros(self.problem.columns.shape[1], dtype=np.int64))
        if self._least_searched == 1:
            self.offer(self.starts.random(1, 12))
        if self.problem.log_noise > -np.inf:
            self.offer(self.starts.from_noise(6))

    def for_k(self, k: int) -> Maximum:
        """The best maximum with k components."""
        self.exhaust(k)
        return self.maxima.finish(k)

    def suggest(self, labels: Ints) -> None:
        """Try a partition of the rows as a start."""
        self.offer(self.starts.partition(labels))

    def suggest_groups(self, groups: Ints, most: int) -> None:
        """Try plainly separate groups of rows as a start, if there are from two to `most` of them."""
        if 0 < groups.max() <= most:
            self.suggest(groups)

    def offer(self, starts: Floats, bar: float = -math.inf) -> Floats:
        """Try a stack of starts, of which those below `bar` are of no interest. Returns their values."""
        k = starts.shape[1] - 1
        # Maxima with more components than are wanted only serve as starts.
        return self.maxima.add(starts, bar, settle=self._least_searched <= k <= self._wanted)

    def exhaust(self, k: int) -> None:
        self._wanted = k
        self.begin()
        while k >= self._least_searched and (self.grow_towards(k) or self.explore(k)):
            pass

    def grow_towards(self, k: int) -> bool:
        """Grow the smallest best fit below k that has never been grown. False if there is none."""
        self.begin()
        for source in self.maxima.counts():
            if source < k and source not in self.grown:
                self.grown.add(source)
                best = self.maxima[source][0]
                count = 10 if source == k - 1 else 6 if source >= k - 3 else 4  # the last steps matter most
                self.offer(self.starts.grow(best.model, count))
                best.tried.add(self.starts.grow.__name__)
                return True
        return False

    def explore(self, k: int) -> bool:
        """Make the next untried move towards k components. False if none is left."""
        if k in self._random_values:
            return self.move(k)
        count = 6 * min(k, 5) * (4 if self.problem.kept else 1)  # a classification has many more maxima
        self._random_values[k] = self.offer(self.starts.random(k, count))
        return True

    def move(self, k: int) -> bool:
        """The same, without random partitions."""
        return any(map(self._make, self._moves(k)))

    def restart(self, k: int, known: Maximum | None = None) -> None:
        """Forget all maxima but this one, and look for k components."""
        self._wanted = k
        self.maxima.keep_only(known)

    def recurrence(self, k: int) -> tuple[int, int]:
        """How many searches this was, with each random partition as one, and how many reached the best."""
        values = self._random_values.get(k, np.empty(0))
        return len(values) + 1, max(1, int(np.sum(values > self.maxima.best_value(k) - _REACHED)))

    def _moves(self, k: int) -> list[Move]:
        """In the order in which they are tried."""
        grow, shrink, all_kept = self.starts.grow, self.starts.shrink, self.maxima.width
        moves = [Move(self.starts.shake, 8, source=k, maxima=1), Move(grow, 8, source=k - 1, maxima=all_kept)]
        if k > 2 or self._least_searched == 1:  # two plain Normals are covered without a round trip
            moves.append(Move(grow, 6, source=k, maxima=1))
        if k + 1 > self._least_searched:
            moves.append(Move(shrink, 10, source=k + 1, maxima=all_kept))
        if k > self._least_searched:
            moves.append(Move(shrink, 10, source=k, maxima=1))
        return moves

    def _make(self, move: Move) -> bool:
        """False if every maximum that should make the move has made it."""
        name, best = move.make.__name__, self.maxima[move.source][: move.maxima]
        if not (untried := [each for each in best if name not in each.tried]):
            return False
        for each in untried:
            each.tried.add(name)
        self.offer(np.concatenate([move.make(each.model, move.starts) for each in untried]))
        return True
