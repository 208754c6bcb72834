"""Whether a fit's components are clusters of their own, or pieces of one that is skewed or curved."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.components import mahalanobis, widest_component
from robfw_builtin.estimators.model_based.families import Family

_VALLEY = 0.85  # of the lower peak. Two equal Normals have one this deep when their centres are 2.9 apart.
_ERRORS = 1.5  # standard errors by which it must lie below that peak
_UNLIKE = 1.0  # Bhattacharyya's distance between two Normals with one centre, from which they are two
_BANDWIDTH = 0.5  # of the components' spread along the line
_POINTS = 11  # between two centres, which is finer than the bandwidth


def are_distinct(x: Floats, fit: robfw.Fit) -> bool:
    """Whether every two components have a valley between them, or are quite unlike in spread."""
    return not any(overlapping_pairs(x, fit))


def overlapping_pairs(x: Floats, fit: robfw.Fit) -> Iterator[tuple[int, int]]:
    """The components that are not distinct."""
    return (pair for pair in itertools.combinations(range(fit.k), 2) if not _are_distinct(x, fit, list(pair)))


def envelops(fit: robfw.Fit) -> bool:
    """Whether the inner half of the widest component holds another's centre, as it does if it is noise."""
    assert fit.centers is not None
    half = Family("normal", 0.0, fit.centers.shape[1]).radius_holding(0.5)
    return bool(np.sum(mahalanobis(fit.centers, fit)[widest_component(fit)] < half) > 1)


def _are_distinct(x: Floats, fit: robfw.Fit, pair: list[int]) -> bool:
    assert fit.centers is not None and fit.scatters is not None
    units = np.sqrt(np.diagonal(fit.scatters[pair], axis1=1, axis2=2).max(axis=0))
    scatters = fit.scatters[pair] / units / units[:, None]
    pooled = scatters.mean(axis=0)
    if np.linalg.slogdet(pooled)[1] - np.linalg.slogdet(scatters)[1].mean() > 2 * _UNLIKE:
        return True
    sides = [(x[fit.labels == j] - fit.centers[pair[0]]) / units for j in pair]
    if not all(map(len, sides)):
        return False
    # Along Fisher's discriminant, scaled so that the centres lie at 0 and 1.
    apart = (fit.centers[pair[1]] - fit.centers[pair[0]]) / units
    with np.errstate(all="ignore"):
        line = np.linalg.solve(pooled, apart / np.abs(apart).max())
        line /= line @ apart
        width = _BANDWIDTH * np.prod(np.sqrt(line @ scatters @ line)) ** 0.5
        offsets = np.concatenate(sides) @ line - np.linspace(0, 1, _POINTS)[:, None]
        density = np.exp(-np.square(offsets / width) / 2).sum(axis=1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    error = np.sqrt((peaks + density) / math.sqrt(2))  # of their difference, for Poisson rows in this kernel
    return bool(((density <= _VALLEY * peaks) & (peaks - density > _ERRORS * error)).any())
