"""Fitting the minimum covariance determinant, raw and reweighted."""

import math
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.location.columnwise import mean_and_covariance, tightest_run
from robfw_builtin.estimators.losses import FLAG_LEVEL, Flags, consistency, normal_radius
from robfw_builtin.estimators.subsets.levels import Goal
from robfw_builtin.estimators.subsets.rows import Ellipsoid, Rows, independent_columns
from robfw_builtin.estimators.subsets.search import search
from robfw_builtin.estimators.subsets.shortfall import SHORTFALLS
from robfw_builtin.problems.parameters import entries


class _Flat(NamedTuple):
    """The least flat that holds the best subset. Unless the fit is exact, it has all the rows and columns."""

    members: Ints
    dimension: int
    rows: Rows | None  # the members, in columns that span it; None for a point
    inside: Flags  # the best subset of the members


def fit_mcd(x: Floats, kept: int, reweight: bool, effort: float, rng: np.random.Generator) -> robfw.Fit:
    flat = _best_flat(x, kept, effort, rng)
    is_exact, p = flat.dimension < x.shape[1], max(flat.dimension, 1)
    shape = consistency(kept / len(flat.members), p), kept, p

    def fitted(inside: Flags, share: float, stage: str) -> tuple[dict[str, Floats], Floats, float]:
        """Of these rows, as the inner `share` of a Normal: parameters, distances, log determinant."""
        found = (
            flat.rows.ellipsoid(inside) if flat.rows else Ellipsoid(np.zeros(len(inside)), -math.inf, None)
        )
        center, scatter = (not is_exact and found.moments) or mean_and_covariance(x[flat.members[inside]])
        count = int(np.count_nonzero(inside))
        factor = count / (count - 1) * consistency(share, p) * SHORTFALLS["mcd", stage].factor(*shape)
        parameters = {"centers": center[None], "scatters": factor * scatter[None]}
        return parameters, found.distances / math.sqrt(factor), found.log_determinant

    parameters, distances, log_determinant = fitted(flat.inside, kept / len(flat.members), "raw")
    radius, cutoff = distances.max(where=flat.inside, initial=0.0), normal_radius(FLAG_LEVEL, p)
    extras = {"kept": kept, "exact_fit": is_exact, "raw_radius": radius}
    if reweight:
        extras |= {f"raw_{name}": value for name, value in entries(parameters).items()}
        # The raw rows all stay. A few of them may be all that keeps the scatter from being singular.
        parameters, distances, _ = fitted(flat.inside | (distances <= cutoff), FLAG_LEVEL, "reweighted")

    labels = np.full(len(x), -1)
    labels[flat.members] = (distances <= cutoff) - 1
    objective = -math.inf if is_exact else log_determinant + p * math.log(kept / (kept - 1))
    return robfw.Fit(labels=labels, parameters=parameters, objective=objective, extras=extras)


def _best_flat(x: Floats, kept: int, effort: float, rng: np.random.Generator) -> _Flat:
    """If `kept` rows lie on a hyperplane, the search goes on within it, which may hold outliers too."""
    members = np.arange(len(x))
    while p := x.shape[1]:
        rows = Rows(x, intercept=True, response=False)
        if p == 1:
            inside = tightest_run(x[:, 0], kept)
        else:
            inside = (optimum := search(rows, Goal(kept), effort, rng)).weights > 0
        if (p > 1 and optimum.objective > -math.inf) or (on_it := rows.spanned_by(inside)) is None:
            return _Flat(members, p, rows, inside)
        members, x = members[on_it], x[on_it]
        x = x[:, independent_columns(x, intercept=True)[: p - 1]]
    return _Flat(members, 0, None, np.ones(len(members), dtype=bool))
