"""Giving a cluster one number in every replicate and in the limit. Arrays are `matching.places`.

Matching each fit with the true centres is not enough. A fit that has merged two clusters lies midway between
theirs, so its labels would switch by chance, and that would count as variance.
"""

from collections.abc import Callable

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.problems.matching import in_like_units, match_centers, matching_costs, partners

_CANDIDATES, _ROUNDS = 15, 20
_CLEAR = 1.0  # swapping two clusters that lie on their partners costs 2 log 5 = 3.2


def consensus_of(fits: Floats, columns: int) -> tuple[Ints, Floats]:
    """For (replicates, k, any): each cluster's partner in the fits' consensus, and that consensus."""
    candidates = fits[:_CANDIDATES]
    typical = np.argmin([np.median([_gap(each, one, columns) for each in candidates]) for one in candidates])
    consensus, labels = fits[typical], np.zeros(fits.shape[:2], dtype=np.int64)
    for _ in range(_ROUNDS):
        before, labels = labels, np.array([partners(each, consensus, columns) for each in fits])
        consensus = np.median(np.take_along_axis(fits, labels.argsort(axis=1)[:, :, None], axis=1), axis=0)
        if (labels == before).all():
            break
    return labels, consensus


def settled_numbers(
    own: Floats, reference: Floats, columns: int, first: Callable[[], tuple[Floats, Ints] | None]
) -> Ints:
    """The numbers of a limit's or a consensus's clusters: those of their partners in `reference`.

    Where that match is close to a tie, the `first` replicate's places and numbers settle it for both alike.
    """
    direct = partners(own, reference, columns)
    if len(own) == len(reference):
        costs = matching_costs(*in_like_units(own, reference, columns))[:, direct]
        swaps = costs + costs.T - np.diag(costs) - np.diag(costs)[:, None]
        if (swaps[np.triu_indices(len(own), 1)] > _CLEAR).all():
            return direct
    if (anchor := first()) is not None and anchor[0].shape == own.shape:
        return anchor[1][partners(own, anchor[0], columns)]
    return direct if len(own) == len(reference) else np.arange(len(own))


def _gap(own: Floats, reference: Floats, columns: int) -> float:
    own, reference = in_like_units(own, reference, columns)
    return float(np.abs(own - reference[match_centers(own, reference)]).max())
