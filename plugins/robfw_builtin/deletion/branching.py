"""Branch and bound on whether a unit is deleted, which raises the lower bound on the count."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Ints
from robfw_builtin.deletion.bound import Bound, Ceiling, top_sum
from robfw_builtin.deletion.linear import Fits, LinearModel

_PROBE_SHARE = 1 / 20  # of the budget, for a size that is tried before the smaller ones are settled
_ENUMERATED_WORK = 1.5e6  # that of a few nodes: a subtree that costs no more is fitted set by set
_BATCH_WORK = 2e7  # of the sets that are fitted at once, which limits the memory
_MOST_HELD_CELLS = 2e7  # of the fits along a branch; larger ones are made again on the way back
_WORTH_REBOUNDING = 0.75  # the share of the free units that is left, once the hopeless ones are set aside
_REPORT_SHARE = 1 / 100  # of the budget, between reports of progress
_CONFIRMING_FITS = 10  # what the estimator's own refit costs, in ours

Progress = Callable[[float, int, int | None], None]


class _OutOfWork(Exception):
    pass


class _Node(NamedTuple):
    deleted: list[int]
    free: Ints  # all others are kept
    fit: Fits | None


class Proof:
    """It holds that no set of fewer than `lower` units overturns the conclusion, and that `best` does."""

    def __init__(
        self,
        model: LinearModel,
        best: list[int] | None,
        confirms: Callable[[list[int]], bool],
        budget: float,
        progress: Progress | None,
    ) -> None:
        self.lower, self.best = 1, best
        self._model, self._confirms, self._progress = model, confirms, progress
        self._budget, self._spent, self._limit, self._reported = budget, 0.0, budget, 0.0
        self._has_doubt = False
        self._units = np.unique(model.units)
        self._has_bound = model.question.side <= 0 or model.is_classical

    @property
    def upper(self) -> int:
        return self._model.question.unit_count + 1 if self.best is None else len(self.best)

    def run(self) -> None:
        """Bisect for the sizes that are settled cheaply, and then take one size after another."""
        hard = self.upper
        while self.lower < (hard := min(hard, self.upper)) - 1 and self._spent < self._budget / 2:
            size = min((self.lower + hard) // 2, 4 * self.lower + 12)
            hard = hard if self._settles(size, _PROBE_SHARE * self._budget) else size
        last = 0.0
        while self.lower < self.upper and last < self._budget - (before := self._spent):
            if not self._settles(self.lower, self._budget - before):
                return
            last = self._spent - before

    def _settles(self, size: int, allowance: float) -> bool:
        """Find a set of up to this size, or show that there is none."""
        self._limit, self._has_doubt = self._spent + allowance, False
        nodes = [_Node([], self._units, None)]
        try:
            if not self._has_bound and self._enumeration_work(nodes[0], size) > allowance:
                return False
            while nodes and size < self.upper:
                nodes += self._children(nodes.pop(), size)
        except _OutOfWork:
            return False
        if size < self.upper and not self._has_doubt:
            self.lower = size + 1
        return not self.lower <= size < self.upper

    def _children(self, node: _Node, size: int) -> list[_Node]:
        deleted, free, fit = node
        if fit is None:
            fit = self._examined(np.array([deleted], dtype=np.int64))
        k = min(size - len(deleted), len(free))
        if not fit.is_defined[0] or not k or len(deleted) + k < self.lower:
            return []
        if not self._has_bound:
            return self._enumerate(node, size)
        if (ceiling := self._ceiling(fit, free, k)).rules_out(k):
            return []
        order = np.argsort(-ceiling.totals, kind="stable")
        order = order[~(ceiling.totals[order] + top_sum(ceiling.totals, k - 1) < ceiling.needed)]
        hopeful = _Node(deleted, np.sort(free[order]), fit)
        if self._enumeration_work(hopeful, size) <= _ENUMERATED_WORK:
            return self._enumerate(hopeful, size)
        if len(order) <= _WORTH_REBOUNDING * len(free):
            return [hopeful]
        rest = np.sort(free[order[1:]])
        without = _Node([*deleted, int(free[order[0]])], rest, None)
        is_small = self._model.columns.size * size <= _MOST_HELD_CELLS
        is_needed = top_sum(ceiling.totals[order[1:]], k) < ceiling.needed
        return [without] if is_needed else [_Node(deleted, rest, fit if is_small else None), without]

    def _ceiling(self, fit: Fits, free: Ints, k: int) -> Ceiling:
        bound = Bound(fit, free, k)
        if math.isinf(bound.work(by_pairs=False)):
            return Ceiling(np.zeros(len(free)), -math.inf)
        by_pairs = bound.work(by_pairs=True) <= self._limit - self._spent
        self._spend(bound.work(by_pairs=by_pairs))
        return bound.ceiling(by_pairs=by_pairs)

    def _further_sizes(self, node: _Node, size: int) -> range:
        return range(
            max(self.lower - len(node.deleted), 1), min(size - len(node.deleted), len(node.free)) + 1
        )

    def _enumeration_work(self, node: _Node, size: int) -> float:
        sets = 0
        for k in self._further_sizes(node, size):
            if (sets := sets + math.comb(len(node.free), k)) > self._budget:
                return math.inf
        return self._model.work(sets)

    def _enumerate(self, node: _Node, size: int) -> list[_Node]:
        batch = max(1, int(_BATCH_WORK / (self._model.work(1) - self._model.work(0))))
        for k in self._further_sizes(node, size):
            sets = ((*node.deleted, *more) for more in itertools.combinations(node.free.tolist(), k))
            while size < self.upper and (some := list(itertools.islice(sets, batch))):
                self._examined(np.array(some))
        return []

    def _examined(self, sets: Ints) -> Fits:
        """Their fits. A set that is neither ruled out nor confirmed, as in a tie, leaves a doubt."""
        self._spend(self._model.work(len(sets)))
        fits = self._model.fit(sets)
        is_testable = (fits.freedom > 0) & (fits.test_freedom > 0) | (self._model.question.side == 0)
        suspects = np.flatnonzero(fits.is_defined & is_testable & ~(fits.margin > fits.doubt))
        if not len(suspects) or not sets.size:
            return fits
        for each in suspects[fits.is_overturned[suspects]]:
            self._spend(self._model.work(_CONFIRMING_FITS))
            if self._confirms(sets[each].tolist()):
                self.best = sets[each].tolist()
                return fits
        self._has_doubt = True
        return fits

    def _spend(self, work: float) -> None:
        if self._spent + work > self._limit:
            raise _OutOfWork
        self._spent += work
        if self._progress and self._spent - self._reported >= _REPORT_SHARE * self._budget:
            self._reported = self._spent
            self._progress(self._spent / self._budget, self.lower, len(self.best) if self.best else None)
