"""Tolerance zones: Section 5 of García-Escudero, Gordaliza and Matrán (1999).

The paper's zone is fitted to the rows that it is judged on, so it covers less than it seems to. The default
rule takes the centres from one half of the rows and the radius from the other, and its guarantee is exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats
from robfw_builtin.inference.inputs import as_points, centers_of, require_probability
from robfw_builtin.problems.matching import assigned_labels

ZoneRule: TypeAlias = Literal["split", "paper", "fitted"]

_LEAST_FITTED = 0.2  # of the rows, when the radius needs more than half

_ALPHA = robfw.Role("alpha")


@dataclass(frozen=True, kw_only=True, eq=False)
class ToleranceZone:
    """The closed balls of one `radius` about the `centers`.

    `guarantee` is the chance, proved for independent rows, that a zone made this way holds `coverage` of
    their population. It is at least what was asked for, and None for a rule that proves nothing.
    """

    centers: Floats
    radius: float
    coverage: float
    guarantee: float | None

    def contains(self, points: ArrayLike) -> Any:
        """True or False for one point, and an array of them for rows."""
        rows, is_single = as_points(points, self.centers.shape[1])
        inside = _distances(rows, self.centers) <= self.radius
        return bool(inside[0]) if is_single else inside


def tolerance_zone(
    estimator: robfw.Estimator | str | Callable[..., Any],
    x: ArrayLike,
    *,
    coverage: float = 0.9,
    guarantee: float = 0.95,
    rule: ZoneRule = "split",
    rng: np.random.Generator | int = 0,
) -> ToleranceZone:
    """A zone that holds `coverage` of the population, in a share `guarantee` of samples.

    Parameters
    ----------
    estimator
        Any whose fit has centres.
    x
        Independent rows.
    coverage, guarantee
        The share of the population to cover, and the chance of covering that much.
    rule
        "split" keeps that promise at any n. "paper" sets the estimator's alpha by formula (10), and "fitted"
        takes its zone as it is. Both fall short in samples of ordinary size.
    rng
        A generator or a seed, for the fit and for the half of the rows that is held back.

    Returns
    -------
    Balls of one radius about the centres, with the guarantee that is proved.

    References
    ----------
    García-Escudero, Gordaliza and Matrán (1999), Section 5.
    """
    estimator = robfw.estimator(estimator)
    require_probability(coverage=coverage, guarantee=guarantee)
    check_zone(estimator, rule)
    rows, generator = robfw.Sample(x=x).x, np.random.default_rng(rng)
    if rule == "split":
        held, rank, proved = _order_statistic(len(rows), coverage, guarantee)
        shuffled = generator.permutation(rows)
        centers = centers_of(estimator, estimator.fit(shuffled[held:], generator))
        radius = np.sort(_distances(shuffled[:held], centers))[rank - 1]
        return ToleranceZone(centers=centers, radius=float(radius), coverage=coverage, guarantee=proved)
    if rule == "paper":
        estimator = estimator.replace(
            **{str(_ALPHA.name_in(estimator)): papers_alpha(len(rows), coverage, guarantee)}
        )
    fit = estimator.fit(rows, generator)
    centers = centers_of(estimator, fit)
    if fit.radius is None:
        raise robfw.NotApplicable(f'the fit of {estimator.name} has no radius. Use rule = "split".')
    # The fit's radius may be a rounding short of the last kept row, as distances are computed here.
    radius = max(fit.radius, _distances(rows[assigned_labels(fit, rows) >= 0], centers).max(initial=0.0))
    return ToleranceZone(centers=centers, radius=float(radius), coverage=coverage, guarantee=None)


def check_zone(estimator: robfw.Estimator, rule: str) -> None:
    if rule not in get_args(ZoneRule):
        raise robfw.InputError(f'rule must be "split", "paper" or "fitted", not {rule!r}')
    if rule == "paper" and _ALPHA.name_in(estimator) not in type(estimator).model_fields:
        raise robfw.NotApplicable(f"the paper's rule sets alpha, which {estimator.name} does not have")


def papers_alpha(n: int, coverage: float, guarantee: float) -> float:
    """Formula (10): the alpha at which 1 - alpha - z sqrt(alpha (1 - alpha) / n) equals the coverage."""
    z, outside = NormalDist().inv_cdf(guarantee) / math.sqrt(n), 1 - coverage
    return (outside + z * z / 2 - z * math.sqrt(outside * coverage + z * z / 4)) / (1 + z * z)


def _order_statistic(n: int, coverage: float, guarantee: float) -> tuple[int, int, float]:
    """How many rows to hold back, the rank of the radius among their distances, and the exact guarantee.

    The zone covers too little only if `rank` or more of them lie inside the population's `coverage` quantile.
    """
    from scipy import special

    fewest = max(1, math.ceil(math.log1p(-guarantee) / math.log(coverage) - 1e-9))
    if n < (needed := max(fewest + 1, math.ceil(fewest / (1 - _LEAST_FITTED)))):
        raise robfw.NotApplicable(
            f"coverage {coverage:g} with guarantee {guarantee:g} needs {needed} rows or more, not {n}"
        )
    held = max(n // 2, fewest)
    chances = special.bdtr(np.arange(held), held, coverage)
    rank = min(int(np.searchsorted(chances, guarantee)) + 1, held)
    return held, rank, float(chances[rank - 1])


def _distances(rows: Floats, centers: Floats) -> Floats:
    """To the nearest centre, with no square to overflow or underflow."""
    return np.asarray(np.min([np.hypot.reduce(rows - each, axis=1, initial=0.0) for each in centers], axis=0))
