"""Robust leverage: how far out a row's predictors are, given its levels of any factors.

The MCD of all the predictors would be an exact fit on a dummy's commoner value. So, as in Hubert and
Rousseeuw (1997), it sees only the other columns. Here they are first centred within each factor's levels,
so that a level is not far out merely for differing from the rest.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.location import Mcd
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, QUARTILE, consistency, normal_radius

_MCD: robfw.Estimator = Mcd(alpha=0.25)  # at 0.5, ties in a rounded column often make an exact fit
_SWEEPS = 3  # of median polish, for factors that are crossed unevenly
_TOKEN_WEIGHT = 1e-4  # of a far row, over its squared distance: enough to centre a level with no other


class Leverage(NamedTuple):
    distances: Floats
    limit: float | None  # that 2.5% of Normal rows pass. It is None if every predictor is a dummy.


def robust_leverage(sample: robfw.Sample, intercept: bool) -> Leverage:
    """The Mahalanobis distance of what the dummies leave unexplained, among the rows that are not far out.

    With only dummies, it is their own distance, which is large in a rare level.
    """
    from scipy.linalg import solve_triangular

    x, is_dummy = sample.x[:, :-1], sample.columns.bounded[:-1]
    if not x.shape[1]:
        return Leverage(np.zeros(len(x)), None)
    centred = _centred_within_levels(x, sample.columns)
    distances, count = _robust_distances(centred)
    is_far = distances > normal_radius(FLAG_LEVEL, max(count, 1))
    roots = np.where(is_far, np.sqrt(_TOKEN_WEIGHT) / distances.clip(min=1), 1.0)
    real = x[:, ~is_dummy] - intercept * np.median(x[:, ~is_dummy], axis=0)
    design = np.hstack([np.ones((len(x), int(intercept))), x[:, is_dummy], real])
    triangle = np.linalg.qr(design * roots[:, None], mode="r")
    first = design.shape[1] - (real.shape[1] or x.shape[1])
    coordinates = design @ solve_triangular(triangle, np.eye(len(triangle))[:, first:])
    freedom = max(np.count_nonzero(~is_far) - first, 1) / (consistency(FLAG_LEVEL, count) if count else 1)
    limit = normal_radius(FLAG_LEVEL, real.shape[1]) if real.shape[1] else None
    return Leverage(np.hypot.reduce(coordinates, axis=1, initial=0) * np.sqrt(freedom), limit)


def _centred_within_levels(x: Floats, columns: robfw.Columns) -> Floats:
    """The columns that are no dummies, less their medians in each level."""
    levels: dict[object, robfw.Ints] = {}
    for d in np.flatnonzero(is_dummy := columns.bounded[:-1]).tolist():
        factor = columns.factor_of(d) or d
        levels[factor] = levels.get(factor, 0) + (d + 1) * x[:, d].astype(np.int64)
    centred = pd.DataFrame(x[:, ~is_dummy])
    for codes in [*levels.values()] * (_SWEEPS if len(levels) > 1 else 1):
        centred -= centred.groupby(codes).transform("median")
    return np.asarray(centred - centred.median())


def _robust_distances(centred: Floats) -> tuple[Floats, int]:
    """And the number of columns that they are taken in: those of which no more than half is tied."""
    spreads = np.median(np.abs(centred), axis=0) / QUARTILE
    scores = centred[:, spreads > 0] / spreads[spreads > 0]
    try:
        with warnings.catch_warnings(action="error", category=robfw.ExactFitWarning):
            fit = _MCD.fit(scores)
        assert fit.centers is not None and fit.scatters is not None
        scores = np.linalg.solve(np.linalg.cholesky(fit.scatters[0]), (scores - fit.centers[0]).T).T
    except (robfw.ExactFitWarning, robfw.InputError, np.linalg.LinAlgError):
        pass  # there is no column, or most rows lie on a hyperplane, so each column is judged by itself
    return np.hypot.reduce(scores, axis=1, initial=0), scores.shape[1]
