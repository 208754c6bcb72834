"""The rows that a regression's fit rests on, and the coefficients that they leave without an error."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.moments import cholesky, inverse, ones
from robfw_builtin.estimators.classical.regression.rows import Residuals, scaled_rows, typical_row

WHOLE_LEVERAGE = 1 - 1e-8
"""From here on a leverage is 1 but for rounding."""

_REJECTED = 0.1  # a robustness weight: 3.9 scales out for the usual biweight, and 13 for Huber's loss
_BLOCK = 8192  # rows that are decomposed at once, which keeps their copies in the cache
_WELL_POSED = 1e-3  # a pivot ratio from which Cholesky's method leaves a leverage good to 1e-8
_SINGULAR = 1e-12  # a singular value of columns of length 1
_INVOLVED = 1e-4  # the cosine from which a coefficient or a row has a part in a direction

_USE_INSTEAD = "Use least_squares, or a model for tied responses, such as logistic for whether a row is tied."
_MERGE = "Check those rows, merge their level with another, or use least_squares."
_ALL_REJECTED = (
    "The fit rejects all the rows that could determine this term, as when a level's few rows disagree. "
    + _MERGE
)
_COLLINEAR = "The predictors are collinear but for rounding, as when a row is very far out. Check that row."
_ONE_ROW = (
    "The fit passes through one of the few rows that determine this term, such as those of a small level, "
    f"and rejects the rest. It could as well have chosen another. {_MERGE}"
)


def degeneracy(residuals: Residuals, weights: Floats) -> str | None:
    """Why no coefficient has an error, if the fit with these robustness weights is exact or all but exact."""
    y, n = residuals.x[:, -1], len(weights)
    kept = y[weights >= _REJECTED]
    kept.partition(len(kept) // 2)
    value = kept[len(kept) // 2] if len(kept) else np.nan
    tied = y == value
    if 2 * weights.dot(tied) > weights.dot(ones(n)) and 2 * weights[~tied].sum() < n - tied.sum():
        return (
            f"The response is {value:g} in {tied.sum()} of the {n} rows. The fit follows those and rejects "
            f"most others, so it says nothing of the predictors. {_USE_INSTEAD}"
        )
    if residuals.scale:
        return None
    if len(kept) == n:
        return "The fit is exact: the response is constant, or follows from the predictors. Check the model."
    return (
        f"The fit is exact: it passes through {len(kept)} of the {n} rows and rejects the others, so its "
        f"scale is 0. {_USE_INSTEAD}"
    )


class Support:
    """The carriers in coordinates z where the sum of w z z' is the identity, for the robustness weights w.

    A change of d scales in them changes the coefficients by `to_terms @ d`. A direction that the kept rows
    do not span has no coordinate. `undefined` has a reason for each coefficient that depends on one, or on a
    row that is all that the fit kept of several.
    """

    def __init__(self, residuals: Residuals, weights: Floats) -> None:
        x, intercept, kept = residuals.x[:, :-1], residuals.intercept, weights >= _REJECTED
        self.weights = weights * kept
        self.roots, self.total = np.sqrt(self.weights), float(self.weights.dot(ones(len(x))))
        origin = (
            typical_row(x[kept.nonzero()[0][:: len(x) // 1000 + 1]]) if intercept else np.zeros(x.shape[1])
        )
        rows = scaled_rows(x, origin, intercept, residuals.weights)
        directions, lengths = _orthogonal_directions(rows * self.roots[:, None])
        self.z = (directions[:, : (rank := len(lengths))] / lengths).T.dot(rows.T).T
        if intercept:
            directions[0] -= origin.dot(directions[1:])
        self.to_terms = directions[:, :rank] / lengths * residuals.scale
        self.squares = np.minimum(np.square(self.z).dot(ones(rank)), 1e300)
        self.leverages = self.weights * self.squares
        self.whole = (self.leverages > WHOLE_LEVERAGE).nonzero()[0]  # the rows that the fit must pass through

        reasons: dict[np.intp, str] = {}
        if len(self.whole):
            lone = _unit_rows(self.z[self.whole])
            lone = lone[
                _has_part(self.z[~kept], lone.T).any(axis=0)
            ]  # a level with one row is no fault of the fit
            reasons |= dict.fromkeys(np.flatnonzero(_has_part(self.to_terms, lone.T).any(axis=1)), _ONE_ROW)
        if rank < len(directions):
            on_no_row = _has_part(directions, np.eye(len(directions))[:, rank:]).any(axis=1)
            reasons |= dict.fromkeys(np.flatnonzero(on_no_row), _COLLINEAR if kept.all() else _ALL_REJECTED)
        self.undefined = {residuals.names[j]: reasons[j] for j in sorted(reasons)}


def _orthogonal_directions(rows: Floats) -> tuple[Floats, Floats]:
    """As columns. Those that the rows span come first, and the lengths along them follow."""
    if (root := cholesky(rows.T.dot(rows), _WELL_POSED)) is not None:
        return inverse(root), ones(len(root))
    triangle = rows[:0]
    for first in range(0, len(rows), _BLOCK):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows[first : first + _BLOCK]]), mode="r"))
    lengths = np.hypot.reduce(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, singular_values, axes = np.linalg.svd(triangle / lengths)
    return axes.T / lengths[:, None], singular_values[singular_values > _SINGULAR]


def _unit_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.hypot.reduce(vectors, axis=1, keepdims=True, initial=1e-300))


def _has_part(vectors: Floats, directions: Floats) -> Flags:
    return np.asarray(np.abs(_unit_rows(vectors) @ directions) > _INVOLVED)
