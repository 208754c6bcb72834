"""Columns with a long upper tail, and the powers that cure it."""

import math

import numpy as np

from robfw import Floats, Ints

PLAIN, CUBE_ROOT, LOG = 1.0, 1 / 3, 0.0
"""Powers, as Box and Cox count them. Logs make a lognormal column Normal, and cube roots a gamma one."""

_TAIL = 0.05  # quantiles, unlike moments, take no notice of a few outliers
_STRONG = math.log(2)  # the upper tail is twice as long as the lower, as for a lognormal with sigma 0.42
_LEAST_VALUES = 5
_RATINGS = 11  # values, as from 0 to 10
_CHANCE = 6.0  # over the root of the rows, this is nearly three standard errors for a Normal column


def transformed(x: Floats, powers: Floats) -> Floats:
    result = x.copy()
    for column in np.flatnonzero(powers != PLAIN).tolist():
        values = _unrounded(x[:, column], np.random.default_rng(column))
        result[:, column] = np.log(values) if powers[column] == LOG else np.cbrt(values)
    return result


def restored(x: Floats, powers: Floats) -> Floats:
    with np.errstate(over="ignore"):
        result = np.exp(x, out=x.copy(), where=powers == LOG)
        return np.asarray(np.power(x, 3, out=result, where=powers == CUBE_ROOT))


def are_skewed(x: Floats, labels: Ints) -> np.ndarray:
    """Whether each column is strongly skewed to the right within these clusters."""
    return np.asarray(_skew(x, labels) > max(_STRONG, _CHANCE / math.sqrt(np.sum(labels >= 0))))


def curing_powers(x: Floats, labels: Ints) -> Floats:
    """For each strongly skewed column, the power that leaves it least skewed, if that halves the skew."""
    powers, least = np.full(x.shape[1], PLAIN), _skew(x, labels) / 2
    skewed = are_skewed(x, labels) & ~_are_coarse(x)
    for power, allowed in (CUBE_ROOT, x >= 0), (LOG, x > 0):
        tried = skewed & allowed.all(axis=0)
        left = np.abs(_skew(transformed(x, np.where(tried, power, PLAIN)), labels))
        is_better = tried & (left < least)
        powers[is_better], least[is_better] = power, left[is_better]
    return powers


def _unrounded(values: Floats, rng: np.random.Generator) -> Floats:
    """With ties spread over the interval that rounds to them.

    The mixture allows for rounding to an even grid. A power makes it uneven, and each value a false cluster.
    """
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) in (1, len(values)):
        return values
    step = np.median(np.diff(distinct[: max(2, np.searchsorted(distinct, np.median(values)) + 1)]))
    widths = np.where(counts[places] == 1, 0, np.where(values > 0, np.minimum(step, values), step))
    return np.asarray(np.abs(values + widths * rng.uniform(-0.5, 0.5, len(values))))


def _are_coarse(x: Floats) -> np.ndarray:
    """Whether a column or its lower half has only a few values, as a code or a rating has."""
    is_new = np.diff(np.sort(x, axis=0), axis=0) > 0
    in_all, in_lower_half = is_new.sum(axis=0) + 1, is_new[: len(x) // 2].sum(axis=0) + 1
    return np.asarray((in_lower_half < _LEAST_VALUES) | (in_all <= min(_RATINGS, len(x) / 2)))


def _skew(x: Floats, labels: Ints) -> Floats:
    """For each column, the log ratio of its upper tail's length to its lower's, averaged over clusters."""
    total = np.zeros(x.shape[1])
    for label in np.unique(labels[labels >= 0]):
        rows = x[labels == label]
        low, middle, high = np.quantile(rows, [_TAIL, 0.5, 1 - _TAIL], axis=0)
        # With half the rows tied at one end, a tail has no length.
        least = np.maximum((high - low) / 100, np.finfo(float).tiny)
        total += len(rows) * np.log(np.maximum(high - middle, least) / np.maximum(middle - low, least))
    return np.asarray(total / np.sum(labels >= 0))
