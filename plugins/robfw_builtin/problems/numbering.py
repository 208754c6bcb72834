"""Numbering clusters, so that `center[0,0]` means the same cluster in every replicate."""

import numpy as np

import robfw
from robfw_builtin.problems.matching import match_centers, places


def true_centers(trial: robfw.Trial, k: int) -> robfw.Floats | None:
    """The true centres, if there are k and all differ."""
    centers = trial.clean.centers
    return centers if centers is not None and len(centers) == k == len(np.unique(centers, axis=0)) else None


def numbered_places(trial: robfw.Trial, fit: robfw.Fit, x: robfw.Floats) -> robfw.Floats:
    """What this fit is matched with: the true centres, or else the combination's reference fit."""
    if (centers := true_centers(trial, fit.k)) is not None:
        return centers
    first = trial.combination.reference
    reference = places(fit, x) if first is None else places(first.clean_fit, first.clean.x)
    reference = reference[np.argsort(_numbers(reference[:, : x.shape[1]], (first or trial).clean.centers))]
    return reference[:, : x.shape[1]] if fit.scatters is None else reference


def cluster_numbers(trial: robfw.Trial, fit: robfw.Fit, x: robfw.Floats) -> dict[int, int]:
    """The number to store for each cluster, which means the same cluster in every replicate.

    Parameters
    ----------
    trial
        Its true centres are matched with the clusters, or else its combination's reference fit.
    fit, x
        One of the trial's fits, and the rows that it is of.

    Returns
    -------
    The number for each of `fit.components`. Clusters without a partner take the next numbers.
    """
    reference = numbered_places(trial, fit, x)
    numbers = _numbers(places(fit, x)[:, : reference.shape[1]], reference)
    return dict(zip(fit.components.tolist(), numbers.tolist(), strict=True))


def _numbers(centers: robfw.Floats, reference: robfw.Floats | None) -> robfw.Ints:
    """Each centre's partner. Those without one follow, in the order of their coordinates."""
    reference = centers[:0] if reference is None else reference
    numbers = match_centers(centers, reference)
    spare = np.flatnonzero(numbers < 0)
    numbers[spare[np.lexsort(centers[spare].T[::-1])]] = len(reference) + np.arange(len(spare))
    return numbers
