"""Exact fits: hyperplanes that hold so many rows that the objective is 0.

Ties and dummies often give several, and the definitions do not choose among them. We take the one that holds
most rows. To find it, a hyperplane is turned about all but one of the rows that determine it, to where it
meets most others. That is the pivoting step of the simplex method, with a count of rows as the objective.
"""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets.design import ROUNDING, Basis, Design

_TRIES = 12  # random bases in a row that gain nothing. A regression seldom needs 4, but a scatter often does.
_PLAIN_TRIES = (
    2  # where too few of the rows seem to lie in a smaller flat for another hyperplane to share them
)
_FLAT_MARGIN = 3  # the factor by which such a flat may be fuller than any that is seen
_TIED = 1e-5  # the relative difference of numbers that count as equal in a proposal, which is then checked
_LIGHT = 1e-6  # the weight of a row that enters a basis only if the others do not span it


def majority_tie(design: Design, needed: int) -> Flags | None:
    """The most rows with one response, or with no response one value in any column, if `needed` have it."""
    work, best = design.work, None
    columns = work.columns[-1 if work.carriers < len(work.columns) else 1 :, : work.n]
    # A value with a majority has two entries side by side or at the two ends, and is the median.
    has_ties = (columns[:, 1:] == columns[:, :-1]).any(axis=1) | (columns[:, 0] == columns[:, -1])
    for column in columns[has_ties]:
        tied = column == (np.partition(column, len(column) // 2)[len(column) // 2] if design.intercept else 0)
        if (count := int(np.count_nonzero(tied))) >= needed:
            best, needed = tied, count + 1
    return best


def rows_on_hyperplane(design: Design, weights: Floats | Flags, needed: int) -> Flags | None:
    """Those on a hyperplane through the weighted rows, if there is one and it holds `needed`."""
    if not design.is_nearly_singular(weights):
        return None
    if np.count_nonzero(design.basis(weights, ROUNDING).offsets == 0) < needed:
        return None
    return np.asarray(design.basis(weights).offsets == 0)


def fullest_hyperplane(design: Design, on_it: Flags, rng: np.random.Generator) -> Flags:
    """The most rows found on one hyperplane, beginning with these."""
    shared = 2 * int(np.count_nonzero(on_it)) - len(on_it)  # a fuller hyperplane has more of them than this
    failures, tries = 0, _TRIES if _FLAT_MARGIN * _fullest_flat(design, on_it) > shared else _PLAIN_TRIES
    while failures < tries and not on_it.all():
        # A fuller hyperplane shares many rows with this one, or else holds most of the others.
        weights = on_it if failures % 2 == 0 else np.where(on_it, _LIGHT, 1.0)
        found = _local_search(design, weights, rng)
        on_it, failures = (found, 0) if found.sum() > on_it.sum() else (on_it, failures + 1)
    return on_it


def _fullest_flat(design: Design, on_it: Flags) -> int:
    """The most of these rows that tie in a column, or that lie in the span of all but one row of a basis."""
    columns = np.sort(design.work.columns[int(design.intercept) :, np.flatnonzero(on_it)])
    rises = np.flatnonzero(np.diff(columns, prepend=-np.inf, append=np.inf))
    unmoved = np.count_nonzero(~_moved(design.basis(on_it))[:, on_it], axis=1)
    return int(max(np.diff(rises).max(), unmoved.max(initial=0)))


def _moved(basis: Basis) -> Flags:
    """For each basis row, the rows that move with the hyperplane when it is dropped."""
    sizes = np.abs(basis.coordinates)
    return np.asarray(sizes > _TIED * sizes.max(axis=0))


def _local_search(design: Design, weights: Floats | Flags, rng: np.random.Generator) -> Flags:
    """Turn the hyperplane through a random basis of the weighted rows for as long as it gains rows."""
    best: Flags = np.zeros(len(weights), dtype=bool)
    while True:
        basis = design.basis(weights * _LIGHT ** rng.random(len(weights)))
        on_it: Flags = basis.offsets == 0
        if np.count_nonzero(on_it) <= np.count_nonzero(best):
            return best
        best = on_it
        if (turned := _best_turn(basis, design.work.carriers < len(design.work.columns))) is None:
            return best
        weights = turned


def _best_turn(basis: Basis, has_response: bool) -> Flags | None:
    """The rows on the fullest hyperplane that drops one basis row, if it seems to hold more than this one.

    Dropping basis row k leaves a pencil of hyperplanes, with one parameter. Row i lies on the one at
    coordinates[k, i] / offsets[i], so the best has the most frequent of those ratios.
    """
    moved, on_it, off = _moved(basis), basis.offsets == 0, np.flatnonzero(basis.offsets)
    best, best_gain = None, 0
    for k, lost in enumerate(np.count_nonzero(moved & on_it, axis=1)):
        # A row that does not move is met only by a vertical hyperplane.
        met = off[moved[k, off]] if has_response else off
        if len(met) - lost <= best_gain:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = basis.coordinates[k, met] * moved[k, met] / basis.offsets[met]
            order = np.argsort(ratios)
            ends = np.searchsorted(ratios[order], ratios[order] + _TIED * np.abs(ratios[order]), side="right")
        first = int(np.argmax(ends - np.arange(len(met))))
        if (gain := ends[first] - first - lost) > best_gain:
            best, best_gain = on_it & ~moved[k], gain
            best[met[order[first : ends[first]]]] = True
    return best
