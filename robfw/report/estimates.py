"""Statistics of replicates, with Monte Carlo errors that allow for the samples that they share."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.store.summaries import quantile_of, summarise

_REACH = 2  # standard errors: of a quantile's interval, and within which a level may be the worst
_DRAWS = 4000  # for the error of a maximum, which they give to about 1%


class Estimate(NamedTuple):
    """`influence` is each replicate's, in any units, and NaN for none. It only gives correlations."""

    value: float | None
    mcse: float | None
    influence: Floats


NOTHING = Estimate(None, None, np.empty(0))


def stacked(rows: Sequence[Floats]) -> Floats:
    """Rows of replicates, filled up with NaN."""
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for row, each in zip(table, rows, strict=True):
        row[: len(each)] = each
    return table


def paired(first: Floats, second: Floats) -> Floats:
    """Both, without the replicates that either lacks."""
    both = stacked([first, second])
    return np.where(np.isnan(both).any(axis=0), np.nan, both)


def correlations(influences: Floats) -> Floats:
    """Between the estimates with these rows of influences. Without any, it is taken as 0."""
    units = _unit_rows(influences)
    return np.where(np.eye(len(units)), 1.0, (units @ units.T).clip(-1, 1))


def _unit_rows(rows: Floats) -> Floats:
    rows = np.where(np.isfinite(rows), rows, 0.0)
    rows = rows / np.abs(rows).max(axis=1, initial=1e-300, keepdims=True)  # squares must not overflow
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1))


def average(values: Floats) -> Estimate:
    found = summarise(values[~np.isnan(values)])
    if (mean := found["mean"]) is None or math.isnan(mean):
        return NOTHING
    return Estimate(mean, found["mcse"], values - mean if math.isfinite(mean) else NOTHING.influence)


def root_mean_square(values: Floats) -> Estimate:
    unit = np.abs(values[np.isfinite(values)]).max(initial=1e-300)
    square, mcse, influence = found = average(np.square(values / unit))
    if not square:
        return found
    return Estimate(unit * square**0.5, mcse and unit * mcse / 2 / square**0.5, influence)


def deviation(values: Floats) -> Estimate:
    """The error comes from the fourth moment. Few replicates understate that, so the Normal's is a floor."""
    centered, count = average(values).influence, int(np.count_nonzero(~np.isnan(values)))
    root, mcse, influence = root_mean_square(centered)
    if root is None or mcse is None:
        return NOTHING
    sd = root * math.sqrt(count / (count - 1))
    return Estimate(sd, max(mcse, sd / math.sqrt(2 * (count - 1))), influence)


def quantile(values: Floats, share: float) -> Estimate:
    """R's default type. The error is from the width of Woodruff's (1952) distribution-free interval."""
    if not len(ordered := np.sort(values[~np.isnan(values)])):
        return NOTHING
    at = functools.partial(quantile_of, ordered)
    value, reach = at(share), _REACH * math.sqrt(share * (1 - share) / len(ordered))
    width = at(share + reach) - at(share - reach) if reach < min(share, 1 - share) else math.inf
    influence = average(np.where(np.isnan(values), np.nan, values > value)).influence
    return Estimate(value, width / 2 / _REACH if math.isfinite(width) else None, influence)


def ratio(above: Estimate, below: Estimate) -> Estimate:
    """By the delta method, for estimates that are not negative."""
    top, bottom = above.value, below.value
    if top is None or bottom is None or min(top, bottom) < 0 or (top == bottom and top in (0, math.inf)):
        return NOTHING
    value = top / bottom if bottom else math.inf
    if above.mcse is None or below.mcse is None or not 0 < value < math.inf:
        return Estimate(value, None, NOTHING.influence)
    first, second = above.mcse / top, below.mcse / bottom
    both = stacked([above.influence, below.influence])
    if above.value == below.value and np.array_equal(both[0], both[1], equal_nan=True):
        return Estimate(1.0, 0.0, 0 * both[0])
    variance = (first - second) ** 2 + 2 * first * second * (1 - correlations(both)[0, 1])
    influence = np.where(np.isnan(both[0]), np.nan, [first, -second] @ _unit_rows(both))
    return Estimate(value, value * math.sqrt(variance), influence)


def greatest(rivals: Sequence[Estimate]) -> tuple[int, float | None]:
    """Which is the greatest, and the root mean squared error of that value as the true maximum.

    The greatest of several noisy estimates is too high, the more so the more of them are close. So all that
    cannot be told from it are taken as tied with it, and their joint Normal errors are simulated.
    """
    values = np.array([each.value for each in rivals], dtype=float)
    errors, top = np.array([each.mcse for each in rivals], dtype=float), int(values.argmax())
    if not np.isfinite(errors).all() or not (unit := errors.max()):
        return top, 0.0 if errors.max() == 0 else None
    errors, linked = errors / unit, correlations(stacked([each.influence for each in rivals]))
    apart = np.sqrt((errors - errors[top]) ** 2 + 2 * errors * errors[top] * (1 - linked[top]))
    close = np.flatnonzero(values[top] - values <= _REACH * unit * apart)
    if len(close) == 1:
        return top, rivals[top].mcse
    noise = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(close)), linked[np.ix_(close, close)], _DRAWS, method="eigh", check_valid="ignore"
    )
    spread = math.sqrt(np.square((noise * errors[close]).max(axis=1)).mean())
    return top, float(unit * max(spread, errors[top]))
