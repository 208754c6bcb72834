"""The breakdown of an estimator that rests on the h rows that agree best (Rousseeuw and Leroy 1987).

It explodes once fewer than h rows are clean. It implodes once h rows, clean or not, lie on a hyperplane.
"""

import bisect
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats

_HYPERPLANES = 200_000  # the most to try, which takes about a second
_ENTRIES = 20_000_000  # the most hyperplanes times rows, likewise
_BATCH = 1_000_000  # entries at a time, which bounds the memory
_SAMPLED_SHARE = 0.1  # of those limits, where not all can be tried and so nothing is proved
_ON_IT = 1e-11  # a distance from a hyperplane, over the row's length


class Coplanar(NamedTuple):
    """How many clean rows surely share a hyperplane on which the fit implodes, and how many can at most."""

    least: int
    most: int | None
    note: str | None = None


def quorum_bounds(
    question: robfw.BreakdownQuestion,
    quorum: Callable[[int], int],
    theorem: str,
    coplanar: Coplanar | None = None,
) -> robfw.Bounds:
    """`quorum` gives h for a number of rows. Without `coplanar`, no hyperplane does the estimate harm."""
    n, adds = len(question.x), question.mode == "add"

    def first(breaks: Callable[[int, int], bool]) -> float:
        counts = range(1, 3 * n + 3 if adds else n + 1)  # well past a majority of added rows
        place = bisect.bisect_left(counts, True, key=lambda bad: breaks(bad, quorum(n + adds * bad)))
        return counts[place] if place < len(counts) else math.inf

    explosion = first(lambda bad, h: (n if adds else n - bad) < h)

    def bound(shared: int) -> robfw.Bound:
        return robfw.Bound(min(explosion, first(lambda bad, h: bad + shared >= h)), theorem)

    if coplanar is None:
        return robfw.Bounds(lower=robfw.Bound(explosion, theorem), upper=robfw.Bound(explosion, theorem))
    if coplanar.least >= quorum(n):
        note = "the clean rows have an exact fit, so the theorem gives no lower bound"
        return robfw.Bounds(upper=robfw.Bound(explosion, theorem), note=note)
    lower = None if coplanar.most is None else bound(coplanar.most)
    return robfw.Bounds(lower=lower, upper=bound(coplanar.least), note=coplanar.note)


def coplanar_rows(
    x: Floats, rng: np.random.Generator, *, intercept: bool, response: bool = False
) -> Coplanar:
    """The most rows on one hyperplane, which passes through the origin unless there is an `intercept`.

    With a `response`, only one that is a function of the carriers is sure to give an exact fit.
    """
    centred = x - intercept * np.median(x, axis=0)
    spreads = [np.median(sizes[sizes > 0]) if sizes.any() else 1.0 for sizes in np.abs(centred.T)]
    rows = np.column_stack([np.ones((len(x), int(intercept))), centred / spreads])
    lengths = np.hypot.reduce(rows, axis=1, keepdims=True)
    rows /= np.where(lengths > 0, lengths, 1.0)
    n, usual = len(rows), rows.shape[1] - 1
    budget = min(_HYPERPLANES, max(_ENTRIES // n, 1))
    is_complete = math.comb(n, usual) <= budget
    if is_complete:
        subsets = np.array(list(itertools.combinations(range(n), usual)), dtype=np.int64)
    else:
        subsets = rng.integers(n, size=(int(budget * _SAMPLED_SHARE) + 1, usual))

    ties = [most_ties(column) if intercept else int(np.sum(column == 0)) for column in x.T]
    most, least = max([usual, *ties]), max([usual, *ties[-1 if response else 0 :]])
    for batch in np.array_split(subsets, -(-len(subsets) * n // _BATCH)) if usual else ():
        normals = np.linalg.qr(rows[batch].mT, mode="complete")[0][:, :, -1]
        counts = np.count_nonzero(np.abs(normals @ rows.T) <= _ON_IT, axis=1)
        usable = np.abs(normals[:, -1]) > math.sqrt(_ON_IT) if response else True
        most, least = counts.max(initial=most), counts.max(initial=least, where=usable)
    if is_complete:
        return Coplanar(int(least), int(most))
    if most > usual:
        note = f"{most} rows lie on one hyperplane, and there are too many others to try for a lower bound"
        return Coplanar(int(least), None, note)
    return Coplanar(usual, usual, "general position is assumed: only a sample of the hyperplanes was tried")


def most_ties(column: Floats) -> int:
    return int(np.unique(column, return_counts=True)[1].max())


def require_criterion(question: robfw.BreakdownQuestion, *known: str) -> None:
    if question.criterion not in ("parameter", *known):
        raise robfw.NotApplicable(f"the estimator has no theorem for the criterion {question.criterion!r}")
