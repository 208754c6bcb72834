"""Independent searches, merged in pairs until the best value has been reached often enough.

Searches that have been merged equally often are merged next, as in a knockout round: their best solutions are
crossed, and the result is improved. If the two have one value, it was reached on both sides independently.

The work is one sequence, which the seed fixes. Effort only says where it ends, so more is never worse.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar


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
    """Go on from `first`. At an effort of 1 it makes at most `most` searches."""
    for found in _standings(searcher, first, resolution):
        # The more searches it took, the more maxima there are, and the less a recurrence shows.
        wanted = effort * (2 + math.log(found.searches, 4))
        if found.times_reached >= wanted - 1e-9 or found.searches >= effort * most:
            break
    return found


def _standings(
    searcher: Searcher[Solution], first: Found[Solution], resolution: float
) -> Iterator[Found[Solution]]:
    """The result of all the work so far, after each search and the mergers that it allows."""
    waiting = [first]
    yield first
    for count in itertools.count(2):
        waiting.append(Found(searcher.start(), 1, 1))
        for mergers in range(1, (count & -count).bit_length()):  # as many as the zeros that end it in binary
            other, one = waiting.pop(), waiting.pop()
            merged = together(one, other, resolution)
            is_same = abs(one.best.value - other.best.value) <= resolution
            child = searcher.improve(merged.best if is_same else searcher.cross(one.best, other.best), mergers)
            waiting.append(together(merged, Found(child, 0, 1), resolution) if child.value > merged.best.value + resolution else merged)
        found = waiting[0]
        for other in waiting[1:]:
            found = together(found, other, resolution)
        yield found
