"""Rounds of independent `multistart` searches, for as long as the landscape shows itself to be hard.

If all eight searches of the first round agree, that is the end. The more of them miss the best value, the
likelier is a better one that few starts lead to, and the more rounds follow. A best value that has not
recurred goes to `improvement`. Beyond a thousand rows or so, one round is made on a subsample, and
`many_rows` carries it up.
"""

import itertools
import math

import numpy as np

from robfw_builtin.estimators.classical.subsets import many_rows, starts
from robfw_builtin.estimators.classical.subsets.candidates import (
    FINAL_TOLERANCE,
    SAME,
    Candidates,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.improvement import improved
from robfw_builtin.estimators.classical.subsets.lockstep import Plan, in_lockstep
from robfw_builtin.estimators.classical.subsets.multistart import (
    KEPT,
    ROUGH_TOLERANCE,
    SHORT_STEPS,
    group_rows,
    multistart,
    one_by_one,
    or_from_medians,
    plan_for,
    searcher_for,
)
from robfw_builtin.numerics.lanes import NARROW
from robfw_builtin.search import Best, restart, through_subsamples
from robfw_builtin.search.restarts import RECURRENCES

_MAX_ROUNDS = 12  # at effort 1, where the best does not recur
_FULL_ROUNDS_WORK = 20_000  # products in a step up to which that many are made. More get fewer, as its root.
_ROW_OVERHEAD = 100  # what selecting and swapping cost for each row, in products
_DOUBT = 0.35  # the share of the most rounds that is added if nearly all the searches miss the best
_RUGGED = 0.6  # the share of misses beyond which the best subset may be one that a search in 15 finds
_RUGGED_ROUNDS = 6  # which then miss it once in 30 fits
_CROWDING = 50  # the fewest rounds over (columns / rows)^2, since few rows a column can hide a narrow optimum
_SUBSAMPLE_GROUPS = 12  # a subsample's size in groups: 1,536 rows or more, where the paper has 1,500
_SWAPPED_GROUPS = 10  # the most rows among which the rounds make swaps, in groups. More get them in a band.

_CLEAN_STARTS = 7  # expected in the first round at the breakdown point, so that one in 1,000 has none
_MIN_STARTS = 8  # of a search. Beyond that, more searches do more good than more starts.
_MAX_STARTS = 16  # where no number would be enough, the informed starts must do
_SAME_SCALE = 1e-5  # objectives that the searches' I-steps have left this close are one optimum
_MAX_ERROR = 1e-4  # of a search's objective. More shows that the normal equations have lost their digits.
_MAX_ROUGH_ERROR = 10 * ROUGH_TOLERANCE  # the same, for a search that has not quite converged
_TENURES = (7, 5, 12)  # of the swaps, by round, since the best one differs between samples
_ANNEALING_ROUND = 2  # the one after which a best that has not recurred may be annealed
_MAX_IMPROVED_ENTRIES = 400_000  # of a sample. With more, local optima barely differ.


def with_restarts(given: SearchSample, effort: float, rng: np.random.Generator) -> Best[Candidates]:
    if given.coverage.h == given.n:
        return Best(found := given.best([given.all_rows()], 1, steps=1), found.objective)
    sample = given.in_standard_order()
    most_groups = 2 * _SUBSAMPLE_GROUPS if sample.coverage.biweight else _SWAPPED_GROUPS
    if sample.n > most_groups * group_rows(sample):
        searches = (_by_subsamples(sample, rng) for _ in itertools.count())
        best = restart(searches, lambda each: each.objective, effort=effort, max_searches=1, tolerance=SAME)
    else:
        best = _Rounds(sample, rng).until_settled(effort)
    weights, objectives = best.solution
    return Best(Candidates(sample.weights_in(given, weights[:1]), objectives[:1]), *best[1:])


class _Rounds:
    """`most` is the limit on the rounds at effort 1, and `starts_needed` is for each search of the first."""

    def __init__(self, sample: SearchSample, rng: np.random.Generator) -> None:
        self.sample, self.rng, self.searcher = sample, rng, searcher_for(sample)
        self.same = _SAME_SCALE if sample.coverage.biweight else SAME
        work = sample.n * (sample.width**2 + _ROW_OVERHEAD)
        self.most = max(_MAX_ROUNDS * math.sqrt(min(_FULL_ROUNDS_WORK / work, 1)), 1)
        clean_share = (sample.coverage.h / sample.n) ** sample.work.carriers
        self.starts_needed = math.ceil(_CLEAN_STARTS / NARROW / max(clean_share, SAME))

    def until_settled(self, effort: float) -> Best[Candidates]:
        best, rounds, last_improved = self._with_round(None, 0), 1, math.inf
        while best.loss > -math.inf:
            if best.times_reached < (RECURRENCES if best.loss < last_improved else 2):
                best = self._improved(best, may_anneal=rounds == min(_ANNEALING_ROUND, round(self.most)))
                last_improved = best.loss
            if rounds >= round(effort * self._rounds_wanted(best, effort)) or best.loss == -math.inf:
                break
            best, rounds = self._with_round(best, rounds), rounds + 1
        return best

    def _rounds_wanted(self, best: Best[Candidates], effort: float) -> float:
        """For each unit of effort."""
        if best.times_reached < effort * RECURRENCES:
            return self.most
        missed = 1 - best.times_reached / best.searches
        crowding = (self.sample.width / self.sample.n) ** 2 if self.starts_needed > _MAX_STARTS else 0
        fewest = min(_CROWDING * crowding, _DOUBT * _MAX_ROUNDS)
        if missed > _RUGGED and not self.sample.coverage.biweight:
            fewest = _RUGGED_ROUNDS
        return min(max(fewest, 1 + _DOUBT * self.most * missed), self.most)

    def _improved(self, best: Best[Candidates], *, may_anneal: bool) -> Best[Candidates]:
        in_band = self.searcher is one_by_one
        found = improved(self.sample, best.solution, self.rng, in_band=in_band, may_anneal=may_anneal)
        if found.objective < best.loss - self.same:
            return Best(found, found.objective, best.searches)
        return best

    def _with_round(self, best: Best[Candidates] | None, number: int) -> Best[Candidates]:
        """Only a new best is fitted accurately, which also shows whether the searcher can be trusted."""
        sample, count = self.sample, max(0 if best else min(self.starts_needed, _MAX_STARTS), _MIN_STARTS)
        plan = plan_for(sample, count, _TENURES[number % len(_TENURES)])
        ends = multistart(sample, self.searcher, plan, self.rng)
        least = min(ends.objectives)
        reached = sum(each <= least + self.same for each in ends.objectives)
        if best and least >= best.loss - self.same:
            return best.joined(Best(best.solution, least, NARROW, reached), self.same)
        found = sample.best([ends.best()], 1, tolerance=FINAL_TOLERANCE)
        if found.objective == -math.inf:
            return Best(found, -math.inf)
        if self.searcher is in_lockstep and not abs(found.objective - least) <= _MAX_ERROR:
            self.searcher = one_by_one
            return self._with_round(best, number)
        may_lack_clean_start = not best and self.starts_needed > _CLEAN_STARTS * _MAX_STARTS
        if may_lack_clean_start and (other := or_from_medians(sample, found)) is not found:
            found, reached = sample.best([other.weights], 1, tolerance=FINAL_TOLERANCE), 1
        new = Best(found, found.objective, NARROW, reached)
        return best.joined(new, self.same) if best else new


def _by_subsamples(sample: SearchSample, rng: np.random.Generator) -> Candidates:
    """One search of a large sample."""
    found = through_subsamples(
        sample,
        sample.n,
        _SUBSAMPLE_GROUPS * group_rows(sample),
        take=SearchSample.subsample,
        solve=lambda part: _rough_optima(part, rng),
        refine=many_rows.refine,
        rng=rng,
    )
    if sample.coverage.biweight:
        return sample.best([found.weights[:1]], 1, tolerance=FINAL_TOLERANCE)
    if sample.n * sample.width > _MAX_IMPROVED_ENTRIES:
        return found
    return improved(sample, sample.best([found.weights[:1]], 1), rng, in_band=True, may_anneal=True)


def _rough_optima(sample: SearchSample, rng: np.random.Generator) -> Candidates:
    """Those of a subsample, of which more rows will show the best."""
    plan = Plan(2 * _MAX_STARTS, True, SHORT_STEPS, ROUGH_TOLERANCE)
    ends = multistart(sample, searcher := searcher_for(sample), plan, rng)
    checked = sample.best([ends.best()], 1, steps=1).objective
    if (
        searcher is in_lockstep
        and checked > -math.inf
        and not abs(checked - min(ends.objectives)) <= _MAX_ROUGH_ERROR
    ):
        ends = multistart(sample, one_by_one, plan, rng)
    # These may all have taken in a tight cluster, or all have left it out. Two more starts do the opposite.
    others = [starts.complements(sample, ends.best()), sample.all_rows()]
    return or_from_medians(sample, sample.best([ends.weights, *others], KEPT, tolerance=ROUGH_TOLERANCE))
