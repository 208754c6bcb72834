"""Numbering clusters, so that `center[0,0]` means the same cluster in every replicate."""

import importlib

import numpy as np

import robfw


def squared_distances(first: robfw.Floats, second: robfw.Floats) -> robfw.Floats:
    with np.errstate(over="ignore"):
        squares = np.square(first[:, None] - second[None]).sum(axis=2)
    return np.asarray(np.minimum(squares, 1e306))


def match_centers(centers: robfw.Floats, reference: robfw.Floats) -> robfw.Ints:
    """For each centre, the index of its partner in `reference`, or -1 if there are too few.

    The cost is like squared distance nearby and logarithmic far away. Plain squares would let a centre
    that has gone to an outlier push a sound one off its own cluster.
    """
    from scipy.optimize import linear_sum_assignment

    apart = squared_distances(reference, reference)
    nearby = apart[apart > 0].min(initial=np.inf) / 4
    costs = squared_distances(centers, reference)
    rows, columns = linear_sum_assignment(np.log(costs + nearby) if 0 < nearby < np.inf else costs)
    partners = np.full(len(centers), -1)
    partners[rows] = columns
    return partners


def cluster_numbers(trial: robfw.Trial, fit: robfw.Fit, x: robfw.Floats) -> dict[int, int]:
    """The number to store for each component's label, where `fit` is one of the trial's fits of `x`.

    The true centres give the numbers if there are as many. Otherwise the combination's reference fit does.
    """
    centers, reference = _locations(fit, x), trial.clean.centers
    if reference is None or len(reference) != len(centers):
        first = trial.combination.reference or trial
        reference = _locations(first.clean_fit, first.clean.x) if first is not trial else centers
        reference = reference[np.argsort(_numbers(reference, first.clean.centers))]
    return dict(zip(fit.components.tolist(), _numbers(centers, reference).tolist(), strict=True))


def _numbers(centers: robfw.Floats, reference: robfw.Floats | None) -> robfw.Ints:
    """Each centre's partner. Those without one follow, in the order of their coordinates."""
    reference = centers[:0] if reference is None else reference
    numbers = match_centers(centers, reference)
    spare = np.flatnonzero(numbers < 0)
    numbers[spare[np.lexsort(centers[spare].T[::-1])]] = len(reference) + np.arange(len(spare))
    return numbers


def _locations(fit: robfw.Fit, x: robfw.Floats) -> robfw.Floats:
    """The centres, or for a fit that has none, its clusters' medians."""
    if fit.centers is not None:
        return fit.centers
    members = [x[fit.labels == label] for label in fit.components]
    return np.array([np.median(rows if len(rows) else x, axis=0) for rows in members]).reshape(-1, x.shape[1])


class MatchingMeasure(robfw.Measure):
    """A measure that matches clusters. Loading the solver should not count towards a trial's time limit."""

    def prepare(self) -> None:
        importlib.import_module("scipy.optimize")
