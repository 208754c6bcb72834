"""Fitting the minimum covariance determinant, raw and reweighted."""

import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.location.columnwise import mean_and_covariance, tightest_run
from robfw_builtin.estimators.losses import FLAG_LEVEL, consistency, normal_radius
from robfw_builtin.estimators.subsets.rows import Rows, independent_columns
from robfw_builtin.estimators.subsets.search import Goal, search
from robfw_builtin.problems.parameters import entries


def fit_mcd(x: Floats, kept: int, reweight: bool, effort: float, rng: np.random.Generator) -> robfw.Fit:
    """If `kept` rows lie on a hyperplane, the others are flagged and the search goes on within it."""
    members, columns = np.arange(len(x)), list(range(x.shape[1]))
    flat = x
    while columns:
        rows = Rows(flat, intercept=True, response=False)
        if len(columns) == 1:
            weights = np.zeros(len(flat))
            weights[tightest_run(flat[:, 0], kept)] = 1.0
        else:
            weights = search(rows, Goal(kept), effort, rng).weights
        distances, log_determinant = rows.distances(weights)
        if log_determinant > -math.inf:
            break
        members = members[rows.spanned_by(weights)]
        within = independent_columns(x[members][:, columns], intercept=True)
        columns = [columns[d] for d in within[: len(columns) - 1]]
        flat = x[members][:, columns]
    else:
        weights, distances = np.ones(len(members)), np.zeros(len(members))

    p, is_exact = max(len(columns), 1), len(columns) < x.shape[1]
    inside, factor = weights > 0, consistency(kept / len(members), p)
    center, scatter = mean_and_covariance(x[members[inside]])
    scatter, distances = scatter * factor, distances / math.sqrt(factor)
    extras = {"kept": kept, "exact_fit": is_exact, "raw_radius": distances[inside].max()}
    cutoff = normal_radius(FLAG_LEVEL, p)
    if reweight:
        raw = entries({"centers": center[None], "scatters": scatter[None]})
        extras |= {f"raw_{name}": value for name, value in raw.items()}
        # The raw rows all stay. A few of them may be all that keeps the scatter from being singular.
        inside, factor = inside | (distances <= cutoff), consistency(FLAG_LEVEL, p)
        center, scatter = mean_and_covariance(x[members[inside]])
        scatter = scatter * factor
        distances = rows.distances(inside)[0] / math.sqrt(factor) if columns else distances

    labels = np.full(len(x), -1)
    labels[members[distances <= cutoff]] = 0
    objective = -math.inf if is_exact else log_determinant + p * math.log(kept / (kept - 1))
    return robfw.Fit(labels=labels, centers=[center], scatters=[scatter], objective=objective, extras=extras)
