"""Maximum bias (Huber 1964): the supremum over H of the discrepancy of T((1 - e) F + e H) from T(F).

The worst masses are sought on small stand-ins for F. A search profits from their errors, so the bias is then
measured on fresh ones, which grow until they agree.
"""

import functools
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.measures.bias.climb import STEP, Climber, by_bias
from robfw_builtin.measures.bias.masses import Frame, Masses
from robfw_builtin.measures.bias.stand_in import Depth, Outcome, Question, StandIn
from robfw_builtin.measures.bias.survey import OUTLYING, Survey, farthest
from robfw_builtin.measures.breakdown.directions import names_directions

LEAST_ROWS = 1000
_GROWTH = 4  # from one size of stand-in to the next
_LEAST_BAD_ROWS = 10
_DRAWS = 16  # of each kind of mass, at effort 1
_CONTENDER = 0.85  # of the greatest bias so far: a small stand-in may understate one by so much
_REACHES = (1.0, 0.7, 0.5, 0.35)  # of an outlying distance, to which a far leader is moved
_ROUGH = 0.02  # the tolerance of the first climbs
_EDGE_SHARE = 0.25  # of the tolerance, by which a climb may stop short of a peak
_REPEATS = 4
_STANDARD_ERRORS = 3.2  # a t on 3 degrees of freedom stays within it 95% of the time


@dataclass(frozen=True)
class WorstCase:
    """`outcome` is on `stand_in`, and `bias` is the mean over several such."""

    bias: float
    error: float
    stand_in: StandIn
    outcome: Outcome


class _Broken(Exception):
    """Ends the search, since no bias is greater."""

    def __init__(self, worst: WorstCase) -> None:
        self.worst = worst


class Search:
    def __init__(
        self, question: Question, *, points: int, tolerance: float, effort: float, max_rows: int, seed: int
    ) -> None:
        self._points, self._tolerance, self._effort = points, tolerance, effort
        self._frame = Frame(question.rows.population, question.columns)
        self._rng = np.random.default_rng(seed)
        self._sizes = _sizes(question.share, max_rows)
        self._slack, self._is_thorough = _EDGE_SHARE * tolerance, False
        seeds = self._rng.integers(2**32, size=_REPEATS + 1).tolist()

        @functools.cache
        def stand_in(size: int, repeat: int) -> StandIn:
            """Repeat 0 is for searching, and the others for measuring."""
            return StandIn(question, size, seeds[repeat])

        self._stand_in = stand_in

    @property
    def rounding(self) -> str | None:
        """The cause of a break that the first survey met, and that appears only through rounding."""
        return self._stand_in(self._sizes[0], 0).rounding

    def worst_case(self) -> WorstCase:
        try:
            return self._measure(*self._polish(self._explore()))
        except _Broken as broken:
            return broken.worst

    def _explore(self) -> list[Outcome]:
        """The best point mass of each kind after a climb, and the best splits."""
        stand_in = self._stand_in(self._sizes[0], 0)
        survey, climber = Survey(stand_in, self._frame, self._rng), self._climber(stand_in, _ROUGH)
        draws, parts = math.ceil(_DRAWS * self._effort), len(self._frame.centers)

        def ranked(*kinds: Iterable[Masses]) -> list[Outcome]:
            tried = [self._outcome(stand_in, masses, None, "usual") for kind in kinds for masses in kind]
            return sorted(tried, key=by_bias, reverse=True)

        if not names_directions(stand_in.problem):
            self._try_worst_direction()
        kinds = [
            ranked(farthest(self._frame), survey.gross(draws), survey.central()),
            ranked(survey.near(2 * draws * parts)),
            ranked(survey.far(draws)),
            ranked(survey.placed(2 * draws, 1)),
        ]
        starts = [kind[0] for kind in kinds] + kinds[1][1 : math.ceil(parts * self._effort)]
        found = [climber.climb(climber.moved_nearer(start)) for start in starts]
        others = [each.masses for each in found] + [*survey.central(), *farthest(self._frame)]
        best = max(found, key=by_bias)
        for points in range(2, self._points + 1):
            split = ranked(survey.splits(best.masses, others, draws), survey.placed(draws // 2, points))[0]
            if split.bias < _CONTENDER * best.bias:
                break
            split = climber.climb(climber.moved_nearer(split))
            if split.bias <= best.bias * (1 + self._slack) or len(split.masses.shares) < points:
                break
            found.append(best := split)
        return found

    def _try_worst_direction(self) -> None:
        """It depends on the clean fit, so each stand-in that confirms a breakdown finds its own."""
        for size, repeat in (self._sizes[0], 0), (self._sizes[-1], 1), (self._sizes[-1], 2):
            stand_in = self._stand_in(size, repeat)
            if (outcome := stand_in.outcome(stand_in.in_worst_direction(), None, "thorough")).cause is None:
                return
        raise _Broken(WorstCase(math.inf, 0.0, stand_in, outcome))

    def _polish(self, found: list[Outcome]) -> tuple[Outcome, Floats]:
        """The best of the contenders on a larger stand-in, and the path on which it is at a peak."""
        rough = self._climber(self._stand_in(self._sizes[0], 0), _ROUGH)
        climber = self._climber(self._stand_in(self._sizes[1], 0), self._slack)
        greatest = max(each.bias for each in found)
        # Masses on one plateau have the same bias to the last digit.
        contenders = {each.bias: each for each in found if each.bias >= _CONTENDER * greatest}
        paths = [(each, rough.steepest_path(each)) for each in contenders.values()]
        settled = [(climber.settle(each, each.masses, path), path) for each, path in paths]
        best, path = max(settled, key=self._rank)
        leaders = [climber.search_edge(best, path)]
        # Far out the bias is flat, which hides any higher ground near the rows.
        if self._frame.within(best.masses, OUTLYING) is not best.masses:
            nearer = (self._frame.within(best.masses, reach * OUTLYING) for reach in _REACHES)
            leaders.append(max((climber.settle(best, each, path) for each in nearer), key=by_bias))
        best = climber.climb(max((climber.follow(each, path) for each in leaders), key=by_bias))
        return climber.settle(best, best.masses, path), path

    def _rank(self, peak: tuple[Outcome, Floats]) -> float:
        """More points must earn their place."""
        return peak[0].bias * (1 - self._slack) ** len(peak[0].masses.shares)

    def _measure(self, best: Outcome, path: Floats) -> WorstCase:
        previous, step = math.inf, STEP
        for size in self._sizes:
            repeats = self._repeat(size, best, path, step)
            biases = [outcome.bias for _, outcome in repeats]
            bias = statistics.fmean(biases)
            # What the stand-ins' errors add to a discrepancy falls about as fast as their size grows.
            error = _STANDARD_ERRORS * statistics.stdev(biases) / math.sqrt(_REPEATS)
            error += abs(bias - previous) / (_GROWTH - 1) + self._slack * bias
            if error <= self._tolerance * bias:
                break
            previous, step = bias, step / 2
        return WorstCase(bias, error, *repeats[0])

    def _repeat(self, size: int, best: Outcome, path: Floats, step: float) -> list[tuple[StandIn, Outcome]]:
        """On fresh stand-ins, the most typical first. Each finds its own edge on the path."""
        stand_ins = [self._stand_in(size, 1 + repeat) for repeat in range(_REPEATS)]
        for masses in farthest(self._frame):  # a share just past breakdown may have spared smaller ones
            self._outcome(stand_ins[0], masses, None, "usual")
        repeats = [
            (each, self._climber(each, self._slack).settle(best, best.masses, path, step))
            for each in stand_ins
        ]
        mean = statistics.fmean(outcome.bias for _, outcome in repeats)
        repeats.sort(key=lambda pair: abs(pair[1].bias - mean))
        if self._is_thorough or not self._misses_optima(*repeats[-1], path):
            return repeats
        self._is_thorough = True
        return self._repeat(size, best, path, step)

    def _misses_optima(self, stand_in: StandIn, peak: Outcome, path: Floats) -> bool:
        """Whether a more thorough fit changes the bias beside a peak. Refits would have seen to that."""
        if stand_in.can_refit or stand_in.estimator.more_thorough() is None:
            return False

        def differs(masses: Masses) -> bool:
            usual, thorough = (self._outcome(stand_in, masses, None, each) for each in ("usual", "thorough"))
            return abs(usual.bias - thorough.bias) > _ROUGH * max(peak.bias, thorough.bias)

        return any(
            differs(self._frame.stretched(peak.masses, path, t)) for t in (-self._tolerance, self._tolerance)
        )

    def _climber(self, stand_in: StandIn, tolerance: float) -> Climber:
        return Climber(functools.partial(self._outcome, stand_in), self._frame, tolerance)

    def _outcome(self, stand_in: StandIn, masses: Masses, start: robfw.Fit | None, depth: Depth) -> Outcome:
        """A finite bias. Breakdown ends the search if it is confirmed, and otherwise counts for nothing."""
        outcome = stand_in.outcome(masses, start, "thorough" if self._is_thorough else depth)
        if outcome.cause is None:
            return outcome
        self._confirm(stand_in, outcome)
        return Outcome(masses, 0.0, None)

    def _confirm(self, finder: StandIn, found: Outcome) -> None:
        """Raise _Broken if the masses break two large, fresh stand-ins, and a more thorough fit too."""
        for repeat in 1, 2:
            stand_in = self._stand_in(self._sizes[-1], repeat)
            if (outcome := stand_in.outcome(found.masses, found.fit)).cause is None:
                return
        if finder.outcome(found.masses, found.fit, "thorough").cause:
            raise _Broken(WorstCase(math.inf, 0.0, stand_in, outcome))


def _sizes(share: float, max_rows: int) -> list[int]:
    """Of the stand-ins, from the smallest. There are two at least."""
    least = max(LEAST_ROWS, _LEAST_BAD_ROWS / min(share, 1 - share))
    sizes = [max_rows // _GROWTH, max_rows]
    while sizes[0] // _GROWTH >= least:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes
