"""Fitting the minimum covariance determinant, raw and reweighted."""

import math
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.exact_fits import warn_of_scatter
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, Flags, consistency, normal_radius
from robfw_builtin.estimators.classical.moments import mean_and_covariance
from robfw_builtin.estimators.classical.subsets.candidates import Coverage
from robfw_builtin.estimators.classical.subsets.correction import CORRECTIONS
from robfw_builtin.estimators.classical.subsets.design import (
    LOOSE_ROUNDING,
    Design,
    Ellipsoid,
    independent_columns,
)
from robfw_builtin.estimators.classical.subsets.search import search
from robfw_builtin.problems.parameters import entries


class _Flat(NamedTuple):
    """The least flat that holds the best subset. Unless the fit is exact, it has all the rows and columns."""

    members: Ints
    columns: Ints  # those that span it
    design: Design | None  # the members in those columns; None for a point
    inside: Flags  # the best subset of the members
    counts: dict[str, float]  # of the last search


def fit_mcd(x: Floats, kept: int, reweight: bool, effort: float, rng: np.random.Generator) -> robfw.Fit:
    flat = _best_flat(x, kept, effort, rng)
    is_exact, p = len(flat.columns) < x.shape[1], max(len(flat.columns), 1)
    if is_exact:
        warn_of_scatter(x, flat.members, flat.columns)
    shape = consistency(kept / len(flat.members), p), kept, p

    def fitted(inside: Flags, share: float, stage: str) -> tuple[dict[str, Floats], Floats, float]:
        """Of these rows, as the inner `share` of a Normal: parameters, distances, log determinant."""
        found = (
            flat.design.ellipsoid(inside)
            if flat.design
            else Ellipsoid(np.zeros(len(inside)), -math.inf, None)
        )
        count, moments = int(np.count_nonzero(inside)), not is_exact and found.moments
        center, scatter = moments or mean_and_covariance(x[flat.members[inside]], count)
        factor = count / (count - 1) * consistency(share, p) * CORRECTIONS["mcd", stage].factor(*shape)
        parameters = {"centers": center[None], "scatters": factor * scatter[None]}
        return parameters, found.distances / math.sqrt(factor), found.log_determinant

    parameters, distances, log_determinant = fitted(flat.inside, kept / len(flat.members), "raw")
    radius, cutoff = distances[flat.inside].max(), normal_radius(FLAG_LEVEL, p)
    extras = {"kept": kept, "exact_fit": is_exact, "raw_radius": radius, **flat.counts}
    if reweight:
        extras |= entries(parameters, "raw_")
        # The raw rows all stay. A few of them may be all that keeps the scatter from being singular.
        share = max(FLAG_LEVEL, kept / len(flat.members))
        parameters, distances, _ = fitted(flat.inside | (distances <= cutoff), share, "reweighted")

    labels = np.full(len(x), -1)
    labels[flat.members] = (distances <= cutoff) - 1
    objective = -math.inf if is_exact else log_determinant + p * math.log(kept / (kept - 1))
    return robfw.Fit(labels=labels, parameters=parameters, objective=objective, extras=extras)


def _best_flat(x: Floats, kept: int, effort: float, rng: np.random.Generator) -> _Flat:
    """If `kept` rows lie on a hyperplane, the search goes on within it, which may hold outliers too."""
    members, columns = np.arange(len(x)), np.arange(x.shape[1])
    while len(columns):
        design = Design(x, intercept=True, response=False)
        inside = (optimum := search(design, Coverage(kept), effort, rng)).weights > 0
        if not optimum.is_exact:
            return _Flat(members, columns, design, inside, optimum.counts)
        spanning = independent_columns(x[inside], intercept=True, rounding=LOOSE_ROUNDING)[: len(columns) - 1]
        members, columns, x = members[inside], columns[spanning], x[inside][:, spanning]
    return _Flat(members, columns, None, np.ones(len(members), dtype=bool), optimum.counts)
