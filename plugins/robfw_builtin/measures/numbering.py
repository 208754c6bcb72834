"""Numbering clusters, so that `center[0,0]` means the same cluster in every replicate."""

import importlib

import numpy as np

import robfw


def squared_distances(first: robfw.Floats, second: robfw.Floats) -> robfw.Floats:
    with np.errstate(over="ignore"):
        squares = np.square(first[:, None] - second[None]).sum(axis=2)
    return np.asarray(np.minimum(squares, 1e306))


def matching_costs(centers: robfw.Floats, reference: robfw.Floats) -> robfw.Floats:
    """Like squared distance nearby, and logarithmic far away.

    Plain squares would let a centre that has gone to an outlier push a sound one off its own cluster.
    """
    apart = squared_distances(reference, reference)
    nearby = apart[apart > 0].min(initial=np.inf) / 4
    costs = squared_distances(centers, reference)
    return np.log(costs + nearby) if 0 < nearby < np.inf else costs


def match_centers(centers: robfw.Floats, reference: robfw.Floats) -> robfw.Ints:
    """For each centre, the index of its partner in `reference`, or -1 if there are too few."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(matching_costs(centers, reference))
    partners = np.full(len(centers), -1)
    partners[rows] = columns
    return partners


def locations(fit: robfw.Fit, x: robfw.Floats) -> robfw.Floats:
    """The centres, or for a fit that has none, its clusters' medians."""
    if fit.centers is not None:
        return fit.centers
    members = [x[fit.labels == label] for label in fit.components]
    return np.array([np.median(rows if len(rows) else x, axis=0) for rows in members]).reshape(-1, x.shape[1])


def places(fit: robfw.Fit, x: robfw.Floats) -> robfw.Floats:
    """Each cluster's location and then its scales, if any, which tell apart those that share a centre."""
    if fit.scatters is None:
        return locations(fit, x)
    return np.column_stack([locations(fit, x), np.sqrt(np.abs(np.diagonal(fit.scatters, axis1=1, axis2=2)))])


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
    """The number to store for each component's label, where `fit` is one of the trial's fits of `x`."""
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


class MatchingMeasure(robfw.Measure):
    """A measure that matches clusters. Loading the solver should not count towards a trial's time limit."""

    def prepare(self) -> None:
        importlib.import_module("scipy.optimize")
