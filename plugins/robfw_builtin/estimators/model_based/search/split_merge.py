"""A first search for k components, by split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton 2000).

1. Fit one component, and grow the best fit by one at a time until it has k, as greedy EM does (Verbeek,
   Vlassis and Kröse 2003).
2. Run EM from random partitions of the rows.
3. Perturb the best maximum, and grow and shrink the best with k - 1, k and k + 1 components. Repeat until
   none has a move left.

Their move merges two components and splits a third at once. Ours goes through k - 1 or k + 1 components, with
EM in between, and may also add a component on a tight group or on outliers, which no split would reach. We
also keep the best few maxima for each k, where they keep one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import NORMAL, Problem
from robfw_builtin.estimators.model_based.em.squarem import Maximum
from robfw_builtin.estimators.model_based.search.maxima import FINAL_GAIN, Maxima
from robfw_builtin.estimators.model_based.search.starts import Starts
from robfw_builtin.search import Best

_SMALL_SAMPLE = 600  # numbers: larger samples have fewer maxima and dearer runs, so they get fewer starts
_LEAST_BREADTH = 0.35  # however large they are
_KEPT_MAXIMA = 3  # for each k, since the best with k + 1 need not come from the best with k

# Numbers of starts, at a breadth of 1.
GROWN = 6  # added components, and as many splits: enough for three of each kind
_GROWN_TO_K = 8  # more where the result has the wanted k
_PERTURBED = 8  # half of one component and half of all, over a range of sizes
_SHRUNK = 10  # every merge and deletion, for up to four components
_RANDOM_PER_COMPONENT = 6  # since the maxima multiply with k
_MOST_RANDOM = 30  # with more than five components, random starts seldom find the best


class Move(NamedTuple):
    """Starts made from the best maxima with `source` components. Each maximum makes each move once."""

    make: Callable[[Floats, int], Floats]
    starts: int  # from each maximum
    source: int
    maxima: int  # how many of the best make it


class SplitMerge:
    """The local maxima of one problem that have been found so far, and the ways to find more.

    `breadth` multiplies the starts. A `rough` search does not run EM to the last digits.
    """

    def __init__(
        self, problem: Problem, breadth: float, rng: np.random.Generator, *, rough: bool = False
    ) -> None:
        self.problem, self.breadth = problem, breadth
        breadth *= min(1.0, max(_LEAST_BREADTH, math.sqrt(_SMALL_SAMPLE / problem.columns.size)))
        self.starts = Starts(problem, breadth, rng)
        self.maxima = Maxima(problem, max(2, round(_KEPT_MAXIMA * math.sqrt(breadth))), rough=rough)
        self.grown: set[int] = set()  # the k whose best has been grown in step 1
        self._random_values: dict[int, Floats] = {}
        self._wanted = math.inf

        # One Normal fitted to all rows has no other maximum.
        is_plain = not problem.kept and problem.family == NORMAL and problem.log_noise == -np.inf
        self._least_searched, self._has_begun = 2 if is_plain else 1, False

    def for_k(self, k: int) -> Maximum:
        """The best maximum with k components."""
        self.exhaust(k)
        return self.maxima.finish(k)

    def exhaust(self, k: int) -> None:
        self._wanted = k
        self.begin()
        while k >= self._least_searched and (self.grow_towards(k) or self.explore(k)):
            pass

    def begin(self) -> None:
        """Fit one component, unless that has been done."""
        if not self._has_begun:
            self._has_begun = True
            self.try_partition(np.zeros(self.problem.rows, dtype=np.int64))
            if self.problem.log_noise > -np.inf:
                self.try_starts(self.starts.from_noise(GROWN))

    def grow_towards(self, k: int) -> bool:
        """Step 1: grow the smallest best fit below k that has never been grown. False if there is none."""
        self.begin()
        for source in self.maxima.counts():
            if source < k and source not in self.grown:
                self.grown.add(source)
                best = self.maxima[source][0]
                self.try_starts(self.starts.grow(best.model, _GROWN_TO_K if source == k - 1 else GROWN))
                best.tried.add(self.starts.grow.__name__)
                return True
        return False

    def explore(self, k: int) -> bool:
        """Step 2 if it is still to do, or else one move of step 3. False if none is left."""
        if k in self._random_values:
            return self.move(k)
        count = min(_RANDOM_PER_COMPONENT * k, _MOST_RANDOM)
        self._random_values[k] = self.try_starts(self.starts.random(k, count))
        return True

    def move(self, k: int) -> bool:
        """One move of step 3. False if none is left."""
        return any(map(self._make, self._moves(k)))

    def try_starts(self, starts: Floats, target: float = -math.inf) -> Floats:
        """Try a stack of starts, of which those below `target` are of no interest. Returns their values."""
        k = starts.shape[1] - 1
        # Maxima with more components than are wanted only serve as starts.
        return self.maxima.add(starts, target, converge=self._least_searched <= k <= self._wanted)

    def try_partition(self, labels: Ints) -> None:
        self.try_starts(self.starts.partition(labels))

    def try_groups(self, groups: Ints, most: int) -> None:
        """Try plainly separate groups of rows, if there are from two to `most` + 1 of them."""
        if 0 < groups.max() <= most:
            self.try_partition(groups)

    def reset(self, k: int, known: Maximum | None = None) -> None:
        """Forget all maxima but this one, and look for k components."""
        self._wanted = k
        self.maxima.keep_only(known)

    def skip_moves(self, k: int, *, but_perturb: bool = False) -> None:
        """Make no move from the maxima with k components that are known so far."""
        for each in self.maxima[k]:
            each.tried.update(move.make.__name__ for move in self._moves(k)[but_perturb:])

    def counted(self, maximum: Maximum) -> Best[Maximum]:
        """With the moves as one search, and each random partition as another."""
        values = self._random_values.get(maximum.k, np.empty(0))
        reached = int(np.count_nonzero(values > self.maxima.best_value(maximum.k) - FINAL_GAIN))
        return Best(maximum, -maximum.value, len(values) + 1, max(1, reached))

    def _moves(self, k: int) -> list[Move]:
        """In the order in which they are tried."""
        grow, shrink, all_kept = self.starts.grow, self.starts.shrink, self.maxima.width
        moves = [Move(self.starts.perturb, _PERTURBED, k, 1), Move(grow, _GROWN_TO_K, k - 1, all_kept)]
        if k > 2 or self._least_searched == 1:  # two plain Normals are covered without going through three
            moves.append(Move(grow, GROWN, source=k, maxima=1))
        if k + 1 > self._least_searched:
            moves.append(Move(shrink, _SHRUNK, source=k + 1, maxima=all_kept))
        if k > self._least_searched:
            moves.append(Move(shrink, _SHRUNK, source=k, maxima=1))
        return moves

    def _make(self, move: Move) -> bool:
        """False if every maximum that should make the move has made it."""
        name, best = move.make.__name__, self.maxima[move.source][: move.maxima]
        if not (untried := [each for each in best if name not in each.tried]):
            return False
        for each in untried:
            each.tried.add(name)
        self.try_starts(np.concatenate([move.make(each.model, move.starts) for each in untried]))
        return True
