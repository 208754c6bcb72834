"""Maximum bias (Huber 1964): the supremum over H of the discrepancy of T((1 - e) F + e H) from T(F).

The worst masses are sought on small stand-ins for F. A search profits from their errors, so the bias is then
measured on fresh ones, which grow until they agree.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.measures.bias.climb import STEP, Climber, by_bias
from robfw_builtin.measures.bias.masses import Frame, Masses
from robfw_builtin.measures.bias.rows import EvenRows
from robfw_builtin.measures.bias.stand_in import Depth, Outcome, StandIn
from robfw_builtin.measures.bias.survey import Survey

LEAST_ROWS = 1000
_GROWTH = 4  # from one size of stand-in to the next
_LEAST_BAD_ROWS = 10
_DRAWS = 16  # of each kind of mass, at effort 1
_CONTENDER = 0.85  # of the greatest bias so far: a small stand-in may understate one by so much
_ROUGH = 0.02  # the tolerance of the first climbs
_EDGE_SHARE = 0.25  # of the tolerance, by which a climb may stop short of a peak
_REPEATS = 4
_STANDARD_ERRORS = 3.2  # a t on 3 degrees of freedom stays within it 95% of the time
_FALSE_ALARMS = 3  # after so many, breakdown on a small stand-in is put down to its error


@dataclass(frozen=True)
class WorstCase:
    """`outcome` is on `stand_in`, and `bias` is the mean over several such."""

    bias: float
    error: float
    outcome: Outcome
    stand_in: StandIn


class _Broken(Exception):
    """Ends the search, since no bias is greater."""

    def __init__(self, worst: WorstCase) -> None:
        self.worst = worst


class Search:
    def __init__(
        self,
        estimator: robfw.Estimator,
        rows: EvenRows,
        share: float,
        *,
        points: int,
        tolerance: float,
        effort: float,
        max_rows: int,
        seed: int,
    ) -> None:
        self._points, self._tolerance, self._effort = points, tolerance, effort
        self._frame, self._rng = Frame(rows.population), np.random.default_rng(seed)
        self._sizes = _sizes(share, max_rows)
        self._slack, self._false_alarms = _EDGE_SHARE * tolerance, 0
        seeds = self._rng.integers(2**32, size=_REPEATS + 1).tolist()

        @functools.cache
        def stand_in(size: int, repeat: int) -> StandIn:
            """Repeat 0 is for searching, and the others for measuring."""
            return StandIn(estimator, rows, share, size, seeds[repeat])

        self._stand_in = stand_in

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

        kinds = [
            ranked(survey.gross(draws), survey.central()),
            ranked(survey.near(2 * draws * parts)),
            ranked(survey.far(draws)),
            ranked(survey.placed(2 * draws, 1)),
        ]
        starts = [kind[0] for kind in kinds] + kinds[1][1 : math.ceil(parts * self._effort)]
        found = [climber.climb(start) for start in starts]
        others = [each.masses for each in found] + [*survey.central(), *survey.gross(0)]
        best = max(found, key=by_bias)
        for points in range(2, self._points + 1):
            split = ranked(survey.splits(best.masses, others, draws), survey.placed(draws // 2, points))[0]
            if split.bias < _CONTENDER * best.bias:
                break
            split = climber.climb(split)
            if split.bias <= best.bias * (1 + self._slack):
                break
            found.append(best := split)
        return found

    def _polish(self, found: list[Outcome]) -> tuple[Outcome, Floats]:
        """The best of the contenders on a larger stand-in, and the path on which it is at a peak."""
        rough = self._climber(self._stand_in(self._sizes[0], 0), _ROUGH)
        climber = self._climber(self._stand_in(self._sizes[1], 0), self._slack)
        greatest = max(each.bias for each in found)
        # Masses on one plateau have the same bias to the last digit.
        contenders = {each.bias: each for each in found if each.bias >= _CONTENDER * greatest}
        paths = [(each, rough.steepest_path(each)) for each in contenders.values()]
        settled = [(climber.settle(each, path), path) for each, path in paths]
        best, path = max(settled, key=lambda pair: pair[0].bias)
        if (columns := best.masses.points.shape[1]) > 1:
            best = climber.follow(best, path, math.ceil(columns * self._effort), self._rng)
        return climber.settle(climber.climb(best), path), path

    def _measure(self, best: Outcome, path: Floats) -> WorstCase:
        """An edge lies a little differently on each stand-in, so each finds it anew along the one path."""
        previous, step = math.inf, STEP
        for size in self._sizes:
            stand_ins = [self._stand_in(size, 1 + repeat) for repeat in range(_REPEATS)]
            outcomes = [self._climber(each, self._slack).settle(best, path, step) for each in stand_ins]
            biases = np.array([each.bias for each in outcomes])
            bias, typical = float(biases.mean()), int(np.abs(biases - biases.mean()).argmin())
            # What the stand-ins' errors add to a discrepancy falls about as fast as their size grows.
            error = _STANDARD_ERRORS * biases.std(ddof=1) / math.sqrt(_REPEATS)
            error += abs(bias - previous) / (_GROWTH - 1) + self._slack * bias
            if error <= self._tolerance * bias:
                break
            best, previous, step = outcomes[typical], bias, step / 2
        return WorstCase(bias, float(error), outcomes[typical], stand_ins[typical])

    def _climber(self, stand_in: StandIn, tolerance: float) -> Climber:
        return Climber(functools.partial(self._outcome, stand_in), self._frame, tolerance)

    def _outcome(self, stand_in: StandIn, masses: Masses, start: robfw.Fit | None, depth: Depth) -> Outcome:
        """A finite bias. Breakdown ends the search if it is confirmed, and otherwise counts for nothing."""
        outcome = stand_in.outcome(masses, start, depth)
        if outcome.cause is None:
            return outcome
        if self._false_alarms < _FALSE_ALARMS or stand_in.size > self._sizes[1]:
            self._confirm(stand_in, outcome)
            self._false_alarms += 1
        return Outcome(masses, 0.0, None)

    def _confirm(self, finder: StandIn, outcome: Outcome) -> None:
        """Raise _Broken if a more thorough fit breaks too, and so do those of two large, fresh stand-ins."""
        if finder.outcome(outcome.masses, outcome.fit, "thorough").cause is None:
            return
        for repeat in 1, 2:
            stand_in = self._stand_in(self._sizes[:3][-1], repeat)
            outcome = stand_in.outcome(outcome.masses, outcome.fit)
            if outcome.cause is None:
                return
        raise _Broken(WorstCase(math.inf, 0.0, outcome, stand_in))


def _sizes(share: float, max_rows: int) -> list[int]:
    """Of the stand-ins, from the smallest. There are two at least."""
    first = max(LEAST_ROWS, math.ceil(_LEAST_BAD_ROWS / min(share, 1 - share)))
    sizes = [min(first, max_rows // _GROWTH)]
    while sizes[-1] * _GROWTH <= max_rows:
        sizes.append(sizes[-1] * _GROWTH)
    return sizes
