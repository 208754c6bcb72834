"""The covariance of a regression's coefficients and scale, from its scores."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.moments import ones
from robfw_builtin.estimators.classical.regression import small_samples
from robfw_builtin.estimators.classical.regression.rows import Residuals
from robfw_builtin.estimators.classical.regression.scores import COEFFICIENTS, Scores
from robfw_builtin.estimators.classical.regression.support import Support, degeneracy
from robfw_builtin.estimators.classical.sandwich import ErrorKind, group_sums, pseudo_inverse, summed_squares

_MOST_UNSEEN = 0.1  # the share of a variance that may lie where the fit leaves no residual
_ROUNDING = 1e-12  # a sandwich over the classical variance: its terms cancel only to about 1e-16 of that

_NO_SANDWICH = (
    'The plain sandwich has no value for this term, which rests on too few rows. Use errors="auto".'
)
_UNSEEN = (
    "This term rests on single {0}s that the fit passes through, so their residuals cannot show its error. "
    "It is usually a dummy for one {0}, or an intercept beside such dummies."
)


@np.errstate(over="ignore", invalid="ignore")  # of a rejected row's leverage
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
    freedom = [float(len(support.z) - q if count is None else count - 1)] * len(names)
    matrix, unseen = _sandwich(scores, support, residuals.scale, errors, groups)

    reasons = {}
    if errors != "auto" or groups is not None:  # or else one variance is seen in all the rows
        is_rounding = np.abs(matrix.diagonal()[:q]) < _ROUNDING * np.square(support.to_terms).sum(axis=1)
        for j in np.flatnonzero((unseen > _MOST_UNSEEN) | is_rounding):
            reasons[names[j]] = _UNSEEN.format("group" if count else "row")
        if is_adjusted:
            freedom[:q] = (small_samples.effective_counts(support, groups) - 1).tolist()
    elif is_adjusted:
        matrix, freedom = small_samples.blended(matrix, scores, support)
    else:
        matrix[:q], matrix[:, :q] = 0.0, 0.0
        matrix[:q, :q] = support.to_terms @ support.to_terms.T
    if is_adjusted:
        factors = np.sqrt([scores.correction] * q + [1.0] * (len(names) - q))
        matrix *= factors * factors[:, None]

    variances = zip(names, matrix.diagonal().tolist(), strict=True)
    undefined = (
        {name: _NO_SANDWICH for name, each in variances if not each >= 0} | reasons | support.undefined
    )
    method = _description(errors, scores.is_robust, count)
    return robfw.Covariance(names, matrix, np.maximum(freedom, 1.0), undefined=undefined, method=method)


def _sandwich(
    scores: Scores, support: Support, scale: float, errors: ErrorKind, groups: Ints | None
) -> tuple[Floats, Floats]:
    """Of the coefficients and any scale, and each coefficient's share that the residuals cannot show."""
    (q, rank), n, is_adjusted = support.to_terms.shape, len(support.z), scores.is_robust and errors == "auto"
    scores = small_samples.pooled(scores, support) if is_adjusted else scores
    (influence, of_scale), unseen = _influence(scores, support.z), np.zeros(q)
    if is_adjusted or errors == "hc3":
        influence = influence if groups is None else group_sums(influence, groups)
        power = 0.5 if is_adjusted else 1.0
        unseen = small_samples.correct_for_leverage(influence[:, :rank], support, groups, power)
        middle = influence.T.dot(influence)
    else:
        if scores.is_robust and groups is not None:  # the scale's part would pass for such a term's error
            unseen = small_samples.correct_for_leverage(group_sums(support.z, groups), support, groups, 0.0)
        middle = summed_squares(influence, groups, q)[0]
        if groups is None:
            middle *= n / (n - q) if errors == "hc1" else 1.0
            middle += scores.scale_excess * np.outer(of_scale, of_scale)
    to_names = np.zeros((len(middle) - rank + q, len(middle)))  # any scale comes last in both
    to_names[:q, :rank], to_names[q:, rank:] = support.to_terms, scale
    return to_names.dot(middle).dot(to_names.T), unseen


def _influence(scores: Scores, z: Floats) -> tuple[Floats, Floats]:
    """What each row adds to the coefficients and any scale, and what a unit of the scale's score adds."""
    factors, places, end = {}, {}, 0
    for name in sorted(scores.values, key=lambda name: (name != "fit", name != "scale")):
        factors[name] = z.T if name in COEFFICIENTS else ones(len(z))[None]
        places[name] = slice(end, end := end + len(factors[name]))
    jacobian = np.zeros((end, end))
    for (equation, unknown), slope in scores.slopes.items():
        jacobian[places[equation], places[unknown]] = factors[equation].dot((slope * factors[unknown]).T)
    count = z.shape[1] + ("scale" in places)
    response, influence = pseudo_inverse(jacobian)[:count], np.zeros((count, len(z)))
    for name, place in places.items():
        influence += response[:, place].dot(scores.values[name] * factors[name])
    return influence.T, response[:, count - 1]


def _description(errors: ErrorKind, is_robust: bool, groups: int | None) -> str:
    if errors == "auto" and is_robust:
        kind = "sandwich, adjusted for small samples"
    elif groups is None:
        kind = {"auto": "classical", "sandwich": "sandwich"}.get(errors, errors.upper())
    else:
        kind = "HC3" if errors == "hc3" else "sandwich"
    return kind if groups is None else f"{kind}, clustered in {groups} groups"
