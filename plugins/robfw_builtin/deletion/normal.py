"""How many rows a Normal sample of the same size and t value needs for its sign to change."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Ints

_FRAGILE_SHARE = 0.04  # of Normal samples; a little under 5%, since it is simulated
_SIMULATED_ROWS = 2_000_000
_FEWEST_SAMPLES, _MOST_SAMPLES = 49, 1999


class NormalCounts(NamedTuple):
    """The `median` count of Normal samples, and the fractional count that under 5% of them get by with."""

    median: int
    cutoff: float

    @property
    def fragile_up_to(self) -> int:
        """The greatest count that is fragile whatever its fraction."""
        return min(math.ceil(self.cutoff), self.median) - 1

    def is_fragile(self, count: float | None) -> bool:
        """Give it a `Deletion.fractional_count`, since small whole counts mostly tie with the cutoff."""
        return count is not None and 0 < count < self.cutoff and math.ceil(count) < self.median


def normal_counts(rows: int, coefficients: int, t: float, by: ArrayLike | None = None) -> NormalCounts:
    """Simulate least squares with Normal carriers and errors, given the t value. The seed is fixed.

    Parameters
    ----------
    rows, coefficients
        The size of the regression. The intercept is a coefficient.
    t
        The term's estimate over its standard error.
    by
        Each row's group, if groups are deleted whole.
    """
    if rows <= coefficients or not math.isfinite(t):
        raise robfw.NotApplicable("the term has no t value, so there are no Normal samples like this one")
    units = None if by is None else robfw.Sample(x=np.zeros(rows), groups=by).groups
    rng = np.random.default_rng(0)
    samples = np.clip(_SIMULATED_ROWS // rows, _FEWEST_SAMPLES, _MOST_SAMPLES)
    counts = np.sort([_count(rng, rows, coefficients, abs(t), units) for _ in range(samples)])
    cutoff = counts[int(_FRAGILE_SHARE * (samples + 1)) - 1]
    return NormalCounts(math.ceil(counts[samples // 2]), float(cutoff))


def _count(rng: np.random.Generator, rows: int, coefficients: int, t: float, units: Ints | None) -> float:
    """Given t, the residuals u and v of the term and the response are two vectors at a known angle.

    The sign changes once the deleted rows' products uv / (1 - h) add up to u'v, for the mean leverage h.
    """
    u, noise = rng.standard_normal((2, rows))
    noise -= u * (u @ noise) / (u @ u)
    freedom = rows - coefficients
    correlation = t / math.hypot(t, math.sqrt(freedom))
    u, noise = u / math.sqrt(u @ u), noise / math.sqrt(noise @ noise)
    products = u * (correlation * u + math.sqrt(1 - correlation**2) * noise) * rows / (freedom + 1)
    products = np.sort(products if units is None else np.bincount(units, products))[::-1]
    sums = np.append(0.0, np.cumsum(products[products > 0]))
    return float(np.interp(correlation, sums, np.arange(len(sums))))
