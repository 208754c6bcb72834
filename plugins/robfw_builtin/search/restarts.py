"""Multistart: independent local searches, until the best value has recurred often enough.

The searches form one sequence, which the seed fixes. Effort only says where it ends, so more is never worse.

Their results may also be recombined, as in a memetic algorithm. That follows a knockout tournament: 1 with 2,
3 with 4, then the two winners, and so on. So the two sides of a pair never share a search, and a value that
both have was reached twice independently.
"""

import math
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

Solution = TypeVar("Solution")

RECURRENCES = 4
"""How often the best must be reached at effort 1. With 3, one easy mixture in 70 stopped at a rival."""


class Best(NamedTuple, Generic[Solution]):
    """The best solution of so many independent searches, and how many of them reached its loss."""

    solution: Solution
    loss: float
    searches: int = 1
    times_reached: int = 1

    def extras(self) -> dict[str, float]:
        """The counts, as a Fit's `extras` has them."""
        return {"searches": self.searches, "times_reached": self.times_reached}

    def joined(self, other: "Best[Solution]", tolerance: float) -> "Best[Solution]":
        """With an independent set of searches. Of two losses within `tolerance`, the first stays."""
        searches = self.searches + other.searches
        if other.loss < self.loss - tolerance:
            return Best(other.solution, other.loss, searches, other.times_reached)
        is_same = other.loss <= self.loss + tolerance < math.inf  # two failures are no recurrence
        return Best(self.solution, self.loss, searches, self.times_reached + other.times_reached * is_same)


def restart(
    searches: Iterable[Solution],
    loss: Callable[[Solution], float],
    *,
    effort: float = 1.0,
    max_searches: float = 64,
    tolerance: float = 1e-9,
    recombine: Callable[[Solution, Solution, int], Solution] | None = None,
    first: Best[Solution] | None = None,
) -> Best[Solution]:
    """Take local optima from `searches` until the least loss has recurred, and return the best.

    After m searches it stops if the best was reached `effort` max(4, 2 + log2(m) / 2) times, since the more
    searches it took, the more optima there are. It also stops at `effort` times `max_searches`.

    Parameters
    ----------
    searches
        The results of independent local searches, usually from a generator. Only those needed are taken.
    loss
        A solution's objective, to be minimised. NaN or infinity marks a search that failed.
    effort
        The estimator's setting of that name.
    max_searches
        The most at effort 1, which bounds the time where nothing recurs.
    tolerance
        Losses this close are one optimum. For a relative tolerance, let `loss` be a logarithm.
    recombine
        Makes a solution from two, the better first. It is also told the tournament's round, from 1. Its
        result counts only if it beats both.
    first
        The result of earlier work, which then stands for the first search.
    """

    def scored(solution: Solution, searches: int = 1) -> Best[Solution]:
        value = loss(solution)
        return Best(solution, math.inf if math.isnan(value) else value, searches)

    def winner(one: Best[Solution], other: Best[Solution], round_number: int) -> Best[Solution]:
        both = one.joined(other, tolerance)
        if recombine is None:
            return both
        loser = other if both.solution is one.solution else one
        child = scored(recombine(both.solution, loser.solution, round_number), both.searches)
        return child if child.loss < both.loss - tolerance else both

    results = map(scored, searches)
    if (best := first or next(results, None)) is None:
        raise ValueError("restart needs at least one search")
    unpaired, count = [best], 1
    while count < effort * max_searches and best.times_reached < effort * _recurrences(best.searches):
        if (result := next(results, None)) is None:
            break
        unpaired.append(result)
        count, round_number = count + 1, 1
        while count % 2**round_number == 0:
            unpaired[-2:] = [winner(unpaired[-2], unpaired[-1], round_number)]
            round_number += 1
        best = unpaired[0]
        for other in unpaired[1:]:
            best = best.joined(other, tolerance)
    return best


def _recurrences(searches: int) -> float:
    return max(RECURRENCES, 2 + math.log2(searches) / 2)
