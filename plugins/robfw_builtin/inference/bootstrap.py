"""The covariance of the estimates over a smoothed bootstrap.

Trimming acts like a quantile, whose plain bootstrap variance is so noisy that regions cover too seldom. So
each resampled row is moved by a fraction of another row's residual, which keeps its cluster's shape.
"""

import warnings
from collections.abc import Iterator

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.problems.alignment import aligned_entries
from robfw_builtin.problems.matching import assigned_labels, squared_distances

RESAMPLES = 200
"""By default. They give a standard error to about 5%."""

_MOST_REFUSED = 20  # resamples that cannot be fitted, for each that is wanted
_SMOOTHING = 0.7  # of a cluster's spread, times its rows ** -0.2
_UNSTABLE = 2.0  # a standard deviation over the one that the quartiles imply


def bootstrap_covariance(
    estimator: robfw.Estimator,
    sample: robfw.Sample,
    fit: robfw.Fit,
    names: list[str],
    resamples: int,
    rng: np.random.Generator,
) -> Floats:
    """Of these parameters. A fit without centres has no residuals, and gets the plain bootstrap.

    Each resample gets the whole search. A descent from the fit would stop early, and vary too little.
    """
    draws, problem = np.empty((resamples, len(names))), robfw.problem_of(estimator)
    fits = _refits(estimator, sample, fit, resamples, rng)
    for draw, other in zip(draws, fits, strict=False):
        if problem.has_clusters and other.k != fit.k:
            raise robfw.NotApplicable(f"a resample has {other.k} clusters, and the sample {fit.k}. Fix k.")
        aligned = aligned_entries(problem, other, fit.parameters)
        draw[:] = [aligned[name] for name in names]
    draws -= draws[0].copy()
    quartiles = np.quantile(draws, [0.25, 0.75], axis=0)
    if (draws.std(axis=0) > _UNSTABLE * np.ptp(quartiles, axis=0) / 1.349).any():
        kind = "clustering" if problem.has_clusters else "fit"
        warnings.warn(
            "the resamples' estimates are far from Normal, so the intervals are rough: some lead to another "
            f"{kind}, or hold more outliers than are trimmed",
            stacklevel=3,
        )
    return np.atleast_2d(np.cov(draws, rowvar=False))


def _refits(
    estimator: robfw.Estimator, sample: robfw.Sample, fit: robfw.Fit, wanted: int, rng: np.random.Generator
) -> Iterator[robfw.Fit]:
    """A resample that loses a factor's level, or that the estimator refuses, is drawn again."""
    x, (clusters, shifts), refused = sample.x, _smoothing(sample.x, fit), 0
    has_response = robfw.problem_of(estimator).has_response
    rank = _rank(x[:, :-1]) if has_response else 0
    while refused <= _MOST_REFUSED * wanted:
        rows, groups = _resampled_rows(sample, rng)
        resample = x[rows]
        if has_response and _rank(resample[:, :-1]) < rank:
            refused += 1
            continue
        for j, own in enumerate(shifts):
            members = clusters[rows] == j
            resample[members] += rng.choice(own, members.sum())
        weights = None if sample.row_weights is None else sample.row_weights[rows]
        groups = groups if "groups" in robfw.accepted_by(estimator) else None
        other = robfw.Sample(x=resample, columns=sample.columns, row_weights=weights, groups=groups)
        try:
            yield estimator.fit(other, rng)
        except robfw.InputError:  # its message would blame the sample, which it has fitted
            refused += 1
    raise robfw.NotApplicable(
        "the bootstrap fails, since hardly any resample can be fitted, as when they lose a small level. The "
        "sample itself is sound. Merge its small levels, or use an estimator with errors of its own."
    )


def _resampled_rows(sample: robfw.Sample, rng: np.random.Generator) -> tuple[Ints, Ints | None]:
    """Whole groups, if there are any. Each copy of one is a new group."""
    if sample.groups is None:
        return rng.integers(len(sample.x), size=len(sample.x)), None
    if len(counts := np.bincount(sample.groups)) < 2:
        raise robfw.NotApplicable("clustered errors need at least two groups, and all the rows are in one")
    members = np.split(np.argsort(sample.groups, kind="stable"), np.cumsum(counts)[:-1])
    drawn = rng.integers(len(counts), size=len(counts))
    return np.concatenate([members[g] for g in drawn]), np.repeat(np.arange(len(counts)), counts[drawn])


def _rank(carriers: Floats) -> int:
    offsets = carriers - carriers[0]
    return (
        int(np.linalg.matrix_rank(offsets / np.abs(offsets).max(axis=0, initial=1e-300)))
        if offsets.size
        else 0
    )


def _smoothing(x: Floats, fit: robfw.Fit) -> tuple[Ints, list[Floats]]:
    """Each row's cluster, or the nearest if it is trimmed, and each cluster's shifts to draw from."""
    centers, labels, shifts = fit.centers, assigned_labels(fit, x), []
    if centers is None:
        return labels, []
    clusters = np.where(labels < 0, squared_distances(x, centers).argmin(axis=1), labels)
    lengths = np.linalg.norm(x - centers[clusters], axis=1)
    for j, center in enumerate(centers):
        kept = labels == j
        # Kept rows understate the spread, and trimmed ones may be gross outliers.
        whole, inner = np.median(lengths[clusters == j]), np.median(lengths[kept])
        widening = min(whole / inner, 3.0) if inner else 1.0
        residuals = _SMOOTHING * widening * np.sum(clusters == j) ** -0.2 * (x[kept] - center)
        shifts.append(np.concatenate([residuals, -residuals]))
    return clusters, shifts
