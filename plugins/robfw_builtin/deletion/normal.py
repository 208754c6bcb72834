"""How many rows a Normal sample of the same size and t value needs for its sign to change."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats, Ints

_FRAGILE_SHARE = 0.04  # of Normal samples; a little under 5%, since it is simulated
_MOST_DISTINCT = 0.75  # of a term's values: with more, its ties hardly change the counts
_LEVEL_SHARE = 0.85  # of the first-order count, which overshoots where the deleted rows are of one level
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


def normal_counts(
    rows: int, coefficients: int, t: float, by: ArrayLike | None = None, design: Floats | None = None
) -> NormalCounts:
    """Simulate least squares with Normal carriers and errors, given the t value. The seed is fixed.

    Parameters
    ----------
    rows, coefficients
        The size of the regression. The intercept is a coefficient.
    t
        The term's estimate over its standard error.
    by
        Each row's group, if groups are deleted whole.
    design
        The regression's columns, with the term's first. However clean the data, a small level or a property
        of whole groups needs fewer rows. So its ties are simulated too, and the lower counts stand.
    """
    if rows <= coefficients or not math.isfinite(t):
        raise robfw.NotApplicable("the term has no t value, so there are no Normal samples like this one")
    units = None if by is None else robfw.Sample(x=np.zeros(rows), groups=by).groups
    rng = np.random.default_rng(0)
    samples = np.clip(_SIMULATED_ROWS // rows, _FEWEST_SAMPLES, _MOST_SAMPLES)

    def simulated(term: Callable[[], Floats]) -> Floats:
        return np.sort([_count(rng, term(), coefficients, t, units) for _ in range(samples)])

    counts = simulated(lambda: rng.standard_normal(rows))
    if design is not None:
        counts = np.minimum(counts, _with_ties(simulated, rng, design[:, 0], design[:, 1:]))
    cutoff = counts[int(_FRAGILE_SHARE * (samples + 1)) - 1]
    return NormalCounts(math.ceil(counts[samples // 2]), float(cutoff))


def _with_ties(
    simulated: Callable[[Callable[[], Floats]], Floats],
    rng: np.random.Generator,
    term: Floats,
    others: Floats,
) -> Floats | float:
    """The counts of Normal terms that have this one's ties, or like it are a slope within one level."""
    is_dummy, in_level, contrast = np.isin(others, (0, 1)).all(axis=0), term != 0, np.ones(len(term))
    if (is_main_effect := ~is_dummy & (others[in_level] == term[in_level, None]).all(axis=0)).any():
        rest = others[:, is_dummy & (others.all(axis=0) | ~others[in_level].all(axis=0))]
        contrast = in_level - rest @ np.linalg.lstsq(rest, in_level)[0]
        term = others[:, is_main_effect.argmax()]
    values, codes = np.unique(term, return_inverse=True)
    if len(values) > _MOST_DISTINCT * len(term) and not is_main_effect.any():
        return math.inf
    dummies = np.linalg.qr(others[:, is_dummy])[0]
    counts = simulated(
        lambda: (u := contrast * rng.standard_normal(len(values))[codes]) - dummies @ (u @ dummies)
    )
    return counts * (_LEVEL_SHARE if len(values) == 2 or is_main_effect.any() else 1)


def _count(rng: np.random.Generator, u: Floats, coefficients: int, t: float, units: Ints | None) -> float:
    """Given t, the residuals u and v of the term and the response are two vectors at a known angle.

    The sign changes once the deleted rows' products uv / (1 - h) add up to u'v, for the mean leverage h.
    """
    noise = rng.standard_normal(len(u))
    noise -= u * (u @ noise) / (u @ u)
    freedom = len(u) - coefficients
    correlation = abs(t) / math.hypot(t, math.sqrt(freedom))
    u, noise = u / math.sqrt(u @ u), noise / math.sqrt(noise @ noise)
    products = u * (correlation * u + math.sqrt(1 - correlation**2) * noise) * len(u) / (freedom + 1)
    ranked = np.sort(products if units is None else np.bincount(units, products))[::-1]
    sums = np.append(0.0, np.cumsum(ranked[ranked > 0]))
    return float(np.interp(correlation, sums, np.arange(len(sums))))
