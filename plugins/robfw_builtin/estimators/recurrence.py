"""Independent searches, merged in pairs until the best value has been reached often enough.

Searches that have been merged equally often are merged next, as in a knockout round: their best solutions are
crossed, and the result is improved. If the two have one value, it was reached on both sides independently.

The work is one sequence, which the seed fixes. Effort only says where it ends, so more is never worse.
"""

import math
from functools import reduce
from typing import Generic, NamedTuple, Protocol, TypeVar

RECURRENCES = 4  # that show a best value: with three, one easy problem in 70 was left at a rival maximum


class Valued(Protocol):
    @property
    def value(self) -> float: ...


Solution = TypeVar("Solution", bound=Valued)


class Searcher(Protocol[Solution]):
    """Greater values are better. `cross` and `improve` never lose."""

    def start(self) -> Solution: ...

    def cross(self, one: Solution, other: Solution) -> Solution: ...

    def improve(self, solution: Solution, mergers: int, /) -> Solution: ...


class Found(NamedTuple, Generic[Solution]):
    best: Solution
    searches: int
    times_reached: int

    def extras(self) -> dict[str, float]:
        return {"searches": self.searches, "times_reached": self.times_reached}


def together(one: Found[Solution], other: Found[Solution], resolution: float) -> Found[Solution]:
    """Of two independent sets of searches. Values within `resolution` are one, and the first is then kept."""
    searches = one.searches + other.searches
    if other.best.value > one.best.value + resolution:
        return other._replace(searches=searches)
    is_same = other.best.value >= one.best.value - resolution
    return Found(one.best, searches, one.times_reached + other.times_reached * is_same)


def search_until_recurrence(
    searcher: Searcher[Solution], first: Found[Solution], effort: float, most: float, resolution: float
) -> Found[Solution]:
    """Go on from `first`, which counts as one search towards the `most` that an effort of 1 allows."""
    found, waiting, count = first, [first], 1
    while count < effort * most and found.times_reached < _wanted(found.searches, effort):
        count += 1
        waiting.append(Found(searcher.start(), 1, 1))
        for mergers in range(1, (count & -count).bit_length()):  # one for each 0 that ends it in binary
            waiting[-2:] = [_merged(searcher, waiting[-2], waiting[-1], mergers, resolution)]
        found = reduce(lambda one, other: together(one, other, resolution), waiting)
    return found


def _wanted(searches: int, effort: float) -> float:
    """The more searches it took, the more maxima there are, and the less a recurrence shows."""
    return effort * max(RECURRENCES, 2 + math.log2(searches) / 2)


def _merged(
    searcher: Searcher[Solution],
    one: Found[Solution],
    other: Found[Solution],
    mergers: int,
    resolution: float,
) -> Found[Solution]:
    both = together(one, other, resolution)
    are_same = abs(one.best.value - other.best.value) <= resolution
    child = searcher.improve(both.best if are_same else searcher.cross(one.best, other.best), mergers)
    return Found(child, both.searches, 1) if child.value > both.best.value + resolution else both
