"""The covariance of a regression's coefficients and scale, from its scores."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.regression import small_samples
from robfw_builtin.estimators.classical.regression.rows import Residuals
from robfw_builtin.estimators.classical.regression.scores import COEFFICIENTS, Scores
from robfw_builtin.estimators.classical.regression.support import Support, degeneracy
from robfw_builtin.estimators.classical.sandwich import ErrorKind, group_sums, summed_squares

_MOST_UNSEEN = 0.1  # the share of a variance that may lie where the fit leaves no residual
_ROUNDING = 1e-12  # a sandwich over the classical variance: its terms cancel only to about 1e-16 of that

_NO_SANDWICH = (
    'The plain sandwich has no value for this term, which rests on too few rows. Use errors="auto".'
)
_UNSEEN = (
    "This term rests on single {0}s that the fit passes through, so their residuals cannot show its error. "
    "It is usually a dummy for one {0}, or an intercept beside such dummies."
)


def regression_covariance(
    residuals: Residuals, scores_of: Callable[[Residuals], Scores], errors: ErrorKind, groups: Ints | None
) -> robfw.Covariance:
    scores = scores_of(residuals) if residuals.scale else None
    if reason := degeneracy(residuals, scores.weights if scores else residuals.on_hyperplane()):
        names = [*residuals.names, "scale"]
        reasons = dict.fromkeys(names, reason)
        return robfw.Covariance(names, np.eye(len(names)), undefined=reasons, method="none")
    assert scores is not None
    if scores.is_robust and errors in ("hc1", "hc3"):
        raise robfw.NotApplicable(f'errors="{errors}" is for least squares. Use "auto" or "sandwich".')
    support, is_adjusted = Support(residuals, scores.weights), scores.is_robust and errors == "auto"
    names, q = residuals.names + ["scale"] * ("scale" in scores.values), len(residuals.names)
    count = None if groups is None else len(np.unique(groups))
    freedom = np.full(len(names), float(len(support.z) - q if count is None else count - 1))
    matrix, is_unseen = _sandwich(scores, support, residuals.scale, errors, groups)

    if errors == "auto" and groups is None:
        is_unseen[:] = False  # one variance is seen in all the rows
        if is_adjusted:
            matrix, freedom = small_samples.blended(matrix, scores, support)
        else:
            matrix[:q], matrix[:, :q] = 0.0, 0.0
            matrix[:q, :q] = support.to_terms @ support.to_terms.T
    elif is_adjusted:
        freedom[:q] = small_samples.effective_counts(support, groups) - 1
    if is_adjusted:
        factors = np.sqrt(np.append([scores.correction] * q, [1.0] * (len(names) - q)))
        matrix *= np.outer(factors, factors)

    reasons = {names[j]: _NO_SANDWICH for j in np.flatnonzero(~(np.diag(matrix) >= 0))}
    reasons |= {names[j]: _UNSEEN.format("group" if count else "row") for j in np.flatnonzero(is_unseen)}
    method, undefined = _description(errors, scores.is_robust, count), reasons | support.undefined
    return robfw.Covariance(names, matrix, freedom.clip(min=1), undefined=undefined, method=method)


def _sandwich(
    scores: Scores, support: Support, scale: float, errors: ErrorKind, groups: Ints | None
) -> tuple[Floats, Flags]:
    """Of the coefficients and any scale, and for each coefficient whether the residuals cannot show it."""
    (q, rank), n, is_adjusted = support.to_terms.shape, len(support.z), scores.is_robust and errors == "auto"
    scores = small_samples.pooled(scores, support) if is_adjusted else scores
    (influence, of_scale), unseen = _influence(scores, support.z), np.zeros(q)
    if is_adjusted or errors == "hc3":
        influence = influence if groups is None else group_sums(influence, groups)
        power = 0.5 if is_adjusted else 1.0
        unseen = small_samples.correct_for_leverage(influence[:, :rank], support, groups, power)
        middle = influence.T @ influence
    else:
        if scores.is_robust and groups is not None:  # the scale's part would pass for such a term's error
            unseen = small_samples.correct_for_leverage(group_sums(support.z, groups), support, groups, 0.0)
        middle = summed_squares(influence, groups, q)[0]
        if groups is None:
            middle *= n / (n - q) if errors == "hc1" else 1.0
            middle += scores.scale_excess * np.outer(of_scale, of_scale)
    to_names = np.zeros((len(middle) - rank + q, len(middle)))  # any scale comes last in both
    to_names[:q, :rank], to_names[q:, rank:] = support.to_terms, scale
    matrix = to_names @ middle @ to_names.T
    is_rounding = np.abs(np.diag(matrix)[:q]) < _ROUNDING * np.square(support.to_terms).sum(axis=1)
    return matrix, (unseen > _MOST_UNSEEN) | is_rounding


def _influence(scores: Scores, z: Floats) -> tuple[Floats, Floats]:
    """What each row adds to the coefficients and any scale, and what a unit of the scale's score adds."""
    unknowns = sorted(scores.values, key=lambda name: (name != "fit", name != "scale"))
    factors = {name: z if name in COEFFICIENTS else np.ones((len(z), 1)) for name in unknowns}
    ends = np.cumsum([each.shape[1] for each in factors.values()])
    places = {
        name: slice(end - factors[name].shape[1], end) for name, end in zip(unknowns, ends, strict=True)
    }
    jacobian = np.zeros((ends[-1], ends[-1]))
    for (equation, unknown), slope in scores.slopes.items():
        jacobian[places[equation], places[unknown]] = factors[equation].T @ (
            slope[:, None] * factors[unknown]
        )
    count = z.shape[1] + ("scale" in unknowns)
    response = np.linalg.pinv(jacobian, rcond=1e-14)[:count]
    influence = np.zeros((count, len(z)))
    for name in unknowns:
        influence += response[:, places[name]] @ (scores.values[name][:, None] * factors[name]).T
    return influence.T, response[:, count - 1]


def _description(errors: ErrorKind, is_robust: bool, groups: int | None) -> str:
    if errors == "auto" and is_robust:
        kind = "sandwich, adjusted for small samples"
    elif groups is None:
        kind = {"auto": "classical", "sandwich": "sandwich"}.get(errors, errors.upper())
    else:
        kind = "HC3" if errors == "hc3" else "sandwich"
    return kind if groups is None else f"{kind}, clustered in {groups} groups"
