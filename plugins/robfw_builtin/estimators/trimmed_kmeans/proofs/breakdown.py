"""How many bad rows break trimmed k-means, in the notation of the theorems in docs/measures/proofs.md."""

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

import robfw
from robfw import Bound, Bounds, Ints
from robfw_builtin.estimators.trimmed_kmeans.proofs.optima import TIE, Optima
from robfw_builtin.estimators.trimmed_kmeans.totals import nearest_distances
from robfw_builtin.estimators.trimming_bound import require_lost_clusters_to_count, trimming_bounds
from robfw_builtin.problems.divergence import REACH, data_radius
from robfw_builtin.settings import kept_count

Exceeds: TypeAlias = Callable[[Optima, int, int, float], bool]
Claim: TypeAlias = Callable[[Exceeds], bool]  # it holds if certain optima exceed certain levels

_SEEMS, _PROVED = Optima.seems_to_exceed, Optima.is_proved_to_exceed


@dataclass(frozen=True)
class _Attack:
    """Groups of copies, far from the data and from each other. Any further bad rows are far off singly."""

    groups: tuple[int, ...]  # their sizes, the largest first
    replaced: Ints
    remaining: Optima


class Breakdown:
    """One question about the breakdown of trimmed k-means."""

    def __init__(self, question: robfw.BreakdownQuestion, k: int, alpha: float, optima: Optima) -> None:
        self._question, self._k, self._alpha, self._optima = question, k, alpha, optima
        self._n, self._left, self._lost = len(question.x), question.left, k - question.left
        self._adds = question.mode == "add"
        optima.consider(k, question.fit.centers)
        # Added in equal groups, so many rows outweigh the clean ones under any penalty.
        self._most = (2 * k + 1) * self._n + k if self._adds else self._n

    def bounds(self) -> Bounds:
        require_lost_clusters_to_count(self._question.criterion)
        by_parameter = self._question.criterion == "parameter"
        if self._left == 0 and not by_parameter:
            raise robfw.NotApplicable("no theorem bounds the dissolution of the last cluster")
        sure = self._sure_bound()
        while True:  # a proof may meet a better optimum, and the counts are then sought again
            lower = _first(lambda g: not self._protects(g, _SEEMS), 1, self._most) or self._most
            upper, attack = self._least_attack(lower, int(sure.count) - 1 if sure else self._most)
            claims: dict[str, Claim] = {}
            if by_parameter and lower > 1:
                claims["lower"] = functools.partial(self._protects, lower - 1)
            if upper and attack:
                claims["upper"] = functools.partial(self._succeeds, upper, attack)
            searched = {side: not claim(_PROVED) for side, claim in claims.items()}
            if all(claim(_SEEMS) for claim in claims.values()):
                break

        below = Bound(lower, "the comparison of optima", searched=searched.get("lower", False))
        above = sure
        if upper and attack:
            witness = {"groups": attack.groups} | ({} if self._adds else {"rows": attack.replaced.tolist()})
            above = Bound(upper, "far groups", searched=searched["upper"], witness=witness)
        bounds = Bounds(lower=below if by_parameter else None, upper=above)
        if bounds.lower is None and above is None:
            raise robfw.NotApplicable("no far groups dissolve these clusters")
        return replace(bounds, note=self._note(bounds, sure))

    def _note(self, bounds: Bounds, sure: Bound | None) -> str | None:
        if bounds.upper is None:
            return "no far groups are sure to take so many centres"
        if bounds.upper.searched and sure:
            return f"the optima are only searched; {sure.theorem} proves that {sure.count} points are enough"
        return None

    def _kept(self, g: int) -> int:
        return kept_count(self._n + g * self._adds, self._alpha)

    def _forced(self, g: int) -> int:
        """The bad rows that every fit keeps."""
        return max(0, self._kept(g) - self._n + g * (not self._adds))

    def _sure_bound(self) -> Bound | None:
        """The upper bound that needs no optimum: the trimming count, or else Theorem 4's majority."""
        penalty = self._optima.penalty
        if not penalty.is_unbounded():
            return None
        with contextlib.suppress(robfw.NotApplicable):
            return trimming_bounds(self._question, self._k, self._alpha, dragged=penalty.growth() > 1).upper
        if self._k > 1:
            return None
        count = _first(lambda g: self._forced(g) > max(0, self._kept(g) - g), 1, self._most)
        return Bound(count, "the majority") if count else None

    def _protects(self, g: int, exceeds: Exceeds) -> bool:
        """Theorem 2: no optimum is broken by g bad rows or fewer, wherever they are."""
        optima, k, h = self._optima, self._k, self._kept(g)

        def sound_total(clean: int) -> float:
            shares = _equal_groups(h - clean, k)
            removed = 0 if self._adds else g
            return min(optima.found(k - j, h - sum(shares[:j]), removed) for j in range(self._lost))

        def rules_out(fewest: int, most: int) -> bool:
            """Broken fits that keep so many clean rows. Both sides of the comparison rise with them."""
            if optima.seems_to_exceed(self._left, fewest, level := sound_total(most)):
                return exceeds(optima, self._left, fewest, level)
            if not optima.seems_to_exceed(self._left, fewest, sound_total(fewest)):
                return False
            middle = (fewest + most) // 2
            return rules_out(fewest, middle) and rules_out(middle + 1, most)

        return self._is_outvoted(g) or rules_out(max(0, h - g), min(h, self._n))

    def _is_outvoted(self, g: int) -> bool:
        """Theorem 4: with a bounded slope, a lone centre follows the majority of the kept rows."""
        penalty = self._optima.penalty
        if not (self._k == 1 and penalty.convex and penalty.growth() == 1):
            return False
        radius = data_radius(self._question.x)
        near, far = penalty.values(np.array([radius, (REACH - 1) * radius]))
        pull = penalty.slopes(np.array([robfw.MAX_MAGNITUDE]))[0] * REACH * radius
        return bool((self._kept(g) - g) * far > TIE * (self._n * near + self._forced(g) * pull))

    def _succeeds(self, g: int, attack: _Attack, exceeds: Exceeds) -> bool:
        """Theorem 3: a centre for every group is cheaper than a centre for only some."""
        optima, h = attack.remaining, self._kept(g)
        broken = optima.found(self._left, h - sum(attack.groups))
        return all(
            exceeds(optima, self._k - j, h - sum(attack.groups[:j]), broken) for j in range(self._lost)
        )

    def _least_attack(self, fewest: int, most: int) -> tuple[int | None, _Attack | None]:
        @functools.cache
        def successful(g: int) -> _Attack | None:
            return next((each for each in self._attacks(g) if self._succeeds(g, each, _SEEMS)), None)

        most = most if self._adds else min(most, self._n - 1)
        count = _first(lambda g: successful(g) is not None, max(fewest, self._lost), most)
        return count, successful(count) if count else None

    def _attacks(self, g: int) -> Iterator[_Attack]:
        kept = self._kept(g)
        for replaced in [np.arange(0)] if self._adds else self._rows_to_replace(g):
            remaining = self._optima if self._adds else self._optima.without(replaced)
            for groups in dict.fromkeys([_equal_groups(min(g, kept), self._lost), (1,) * self._lost]):
                yield _Attack(groups, replaced, remaining)

    def _rows_to_replace(self, g: int) -> Iterator[Ints]:
        """The rows that serve a sound fit best: of those that a broken one trims, or of one cluster."""
        x, fit, clean = self._question.x, self._question.fit, self._kept(g) - g
        assert fit.centers is not None
        distances, needed = nearest_distances(x, fit.centers), np.zeros(self._n, dtype=bool)
        if self._left and clean > 0:
            needed[np.argsort(nearest_distances(x, self._optima.centers(self._left, clean)))[:clean]] = True
        for spared in (needed, *(fit.labels != j for j in range(self._k))):
            yield np.sort(np.lexsort((distances, spared))[:g])


def _equal_groups(rows: int, groups: int) -> tuple[int, ...]:
    return tuple((rows + groups - 1 - j) // groups for j in range(groups))


def _first(holds: Callable[[int], bool], fewest: int, most: int) -> int | None:
    """A count that holds while the one before does not: the first, if the later ones all hold.

    It is found by exponential search, since small counts are the usual ones.
    """
    stride = 1
    while fewest <= most:
        probe = min(fewest + stride - 1, most)
        if holds(probe):
            return fewest + bisect.bisect_left(range(fewest, probe), True, key=holds)
        fewest, stride = probe + 1, 2 * stride
    return None
