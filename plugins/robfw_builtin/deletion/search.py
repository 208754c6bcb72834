"""The search for a small set of units whose deletion overturns a conclusion.

It deletes the most promising unit and looks again (Kuschnig, Zens and Crespo Cuaresma 2021), then does so
along a beam of several sets, and last exchanges units of the best set to shorten it.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints

_FITTED_CELLS = 2_000_000  # in all the refits of a search, which then takes seconds
_FITS = 40, 600  # the fewest and the most
_WIDEST_BEAM = 12  # twice as wide found no smaller set in the published studies
_FEWEST_STRIDES = 3  # in which the predicted way to the goal is covered, however dear a fit is
_GREEDY_SHARE = 8  # the fits at hand, over that number of strides
_PATIENCE = 12  # exchanges that may fail in a row
_TENURE = 3  # exchanges for which a unit stays where it was moved, so that the walk does not circle


def affordable_fits(sample: robfw.Sample) -> float:
    """Of an estimator that has no formulas for deletion."""
    return float(np.clip(_FITTED_CELLS / sample.x.size, *_FITS))


def predicted_way(gains: Floats, margin: float) -> int:
    """How many of these, which descend, leave some of the margin."""
    return int(np.searchsorted(np.cumsum(gains[gains > 0]), margin))


class Assessment(NamedTuple):
    margin: float  # falls to 0 as the conclusion gives way
    is_overturned: bool
    gains: Floats  # for each unit, the predicted margin with it less that without it


class Guide(ABC):
    """Judges sets of deleted units, and counts the fits that it may still make."""

    def __init__(self, fits: float) -> None:
        self.fits = self.fits_left = fits

    @abstractmethod
    def assess(self, deleted: Sequence[int]) -> Assessment | None:
        """None if the conclusion is undefined without these units."""


class _State(NamedTuple):
    deleted: list[int]
    assessment: Assessment

    def ranked(self, allowed: Sequence[int] | None = None) -> Ints:
        """The units that are left, the most promising first."""
        gains = self.assessment.gains
        is_open = np.full(len(gains), allowed is None)
        is_open[list(allowed or ())] = True
        is_open[self.deleted] = False
        left = np.flatnonzero(is_open)
        return left[np.argsort(-gains[left], kind="stable")]


def search(guide: Guide, confirms: Callable[[list[int]], bool], best: list[int] | None) -> list[int] | None:
    """The smallest confirmed set that it finds, or else `best`."""
    if (whole := guide.assess([])) is None:
        return best
    root = _State([], whole)

    def smaller(candidates: Iterator[list[int]]) -> list[int] | None:
        fewer = itertools.takewhile(lambda each: best is None or len(each) < len(best), candidates)
        return next(filter(confirms, fewer), best)

    def depth() -> int:
        return len(whole.gains) - 1 if best is None else len(best) - 1

    best = smaller(_greedy(guide, root, depth()))
    if (width := int(min(_WIDEST_BEAM, guide.fits_left / 2 / max(depth(), 1)))) > 1:
        best = smaller(_beam(guide, root, width, depth()))
    return smaller(reversed(list(_exchanges(guide, best)))) if best else best


def in_order(guide: Guide, deleted: list[int]) -> list[int]:
    """These units in the order in which the greedy search takes them, and no further than it must."""
    if (whole := guide.assess([])) is None:
        return deleted
    return next(_greedy(guide, _State([], whole), len(deleted), deleted), deleted)


def smallest_by_trial(
    units: int, below: int, fits: float, confirms: Callable[[list[int]], bool]
) -> list[int] | None:
    """Try every set of one unit, of two and so on, as long as the fits suffice for all of a size."""
    for size in range(1, below):
        if (fits := fits - math.comb(units, size)) < 0:
            break
        if found := next(filter(confirms, map(list, itertools.combinations(range(units), size))), None):
            return found
    return None


def _greedy(
    guide: Guide, state: _State, depth: int, allowed: Sequence[int] | None = None
) -> Iterator[list[int]]:
    """The overturning sets along one path. Far from the goal, it deletes several units at a step."""
    strides = max(_FEWEST_STRIDES, guide.fits / _GREEDY_SHARE)
    barred: list[int] = []  # each would leave the conclusion undefined
    fits_at_start = guide.fits_left
    while len(state.deleted) < depth:
        ranked = state.ranked(allowed)
        if not len(ranked := ranked[~np.isin(ranked, barred)]) or len(barred) > _PATIENCE + strides:
            return
        way = predicted_way(state.assessment.gains[ranked], state.assessment.margin)
        if fits_at_start - guide.fits_left > guide.fits:  # the goal keeps receding
            way = max(way, len(state.deleted))
        stride = max(1, int(way / strides))
        while stride and not (
            assessment := guide.assess(deleted := [*state.deleted, *ranked[:stride].tolist()])
        ):
            stride //= 2
        if not stride or assessment is None:
            barred.append(ranked[0])
            continue
        state = _State(deleted, assessment)
        if assessment.is_overturned:
            yield deleted


def _beam(guide: Guide, root: _State, width: int, depth: int) -> Iterator[list[int]]:
    """The overturning sets that it meets, by size."""
    states = [root]
    for _ in range(depth):
        offers = [
            (state.assessment.margin - state.assessment.gains[unit], [*state.deleted, unit])
            for state in states
            for unit in state.ranked()[:width].tolist()
        ]
        distinct = {frozenset(deleted): deleted for _, deleted in sorted(offers)}
        assessed = ((deleted, guide.assess(deleted)) for deleted in distinct.values())
        states = list(itertools.islice((_State(each, found) for each, found in assessed if found), width))
        yield from (state.deleted for state in states if state.assessment.is_overturned)
        if guide.fits_left < 0:
            return


def _exchanges(guide: Guide, deleted: list[int]) -> Iterator[list[int]]:
    """Ever smaller overturning sets: put back what is not needed, and swap the weakest for the strongest."""
    failures, moved = 0, list[list[int]]()
    while deleted and failures < _PATIENCE and guide.fits_left > -_PATIENCE:
        if (assessment := guide.assess(deleted)) is None:
            return
        gains, recent = assessment.gains, list(itertools.chain(*moved[-_TENURE:]))
        weakest = np.array(deleted)[np.argsort(gains[deleted], kind="stable")]
        if assessment.is_overturned:
            yield deleted
            spare = np.searchsorted(np.cumsum(gains[weakest].clip(min=0)), -assessment.margin)
            deleted, failures, moved = weakest[max(1, spare) :][::-1].tolist(), 0, []
            continue
        inward, outward = (
            each[~np.isin(each, recent)] for each in (_State(deleted, assessment).ranked(), weakest)
        )
        if not (most := min(len(inward), len(outward))):
            return
        count = max(1, int((gains[inward[:most]] > gains[outward[:most]]).sum()) // 2)
        moved.append([*inward[:count].tolist(), *outward[:count].tolist()])
        deleted, failures = np.setxor1d(deleted, moved[-1]).tolist(), failures + 1
