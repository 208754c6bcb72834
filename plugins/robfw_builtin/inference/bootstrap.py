"""The covariance of the estimates over a smoothed bootstrap.

Trimming acts like a quantile, whose plain bootstrap variance is so noisy that regions cover too seldom. So
each resampled row is moved by a fraction of another row's residual, which keeps its cluster's shape.
"""

import warnings

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.problems.alignment import aligned_entries
from robfw_builtin.problems.matching import assigned_labels, squared_distances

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
    x = sample.x
    clusters, shifts = _smoothing(x, fit)
    for draw in draws:
        rows = rng.integers(len(x), size=len(x))
        resample = x[rows]
        for j, own in enumerate(shifts):
            members = clusters[rows] == j
            resample[members] += rng.choice(own, members.sum())
        other = estimator.fit(sample.with_cells(resample), rng)
        if other.k != fit.k:
            raise robfw.NotApplicable(f"a resample has {other.k} clusters, and the sample {fit.k}. Fix k.")
        aligned = aligned_entries(problem, other, fit.parameters)
        draw[:] = [aligned[name] for name in names]
    draws -= draws[0].copy()
    quartiles = np.quantile(draws, [0.25, 0.75], axis=0)
    if (draws.std(axis=0) > _UNSTABLE * np.ptp(quartiles, axis=0) / 1.349).any():
        warnings.warn(
            "the resamples' estimates are far from Normal, so the intervals are rough: some lead to another "
            "clustering, or hold more outliers than are trimmed",
            stacklevel=3,
        )
    return np.atleast_2d(np.cov(draws, rowvar=False))


def _smoothing(x: Floats, fit: robfw.Fit) -> tuple[robfw.Ints, list[Floats]]:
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
