"""The covariance of a regression's coefficients and scale, from its scores."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.regression.rows import Residuals
from robfw_builtin.estimators.classical.regression.scores import COEFFICIENTS, Scores
from robfw_builtin.estimators.classical.regression.support import WHOLE_LEVERAGE, Support, degeneracy
from robfw_builtin.estimators.classical.sandwich import ErrorKind, group_sums

_HALF_TRUST = 15.0  # the sandwich's degrees of freedom at which it counts as much as one variance
_POOLING = 20.0  # times a row's leverage and the slopes' relative variance: the odds on their mean
_SLIGHT_LEVERAGE = 1e-3  # of a group, below which its correction is not worth a decomposition
_MOST_UNSEEN = 0.1  # the share of a variance that may lie where the fit leaves no residual

_NO_SANDWICH = (
    "The sandwich has no value for this term, since the fit's loss is flat or nearly so. "
    'Use errors="auto", which allows for that.'
)
_UNSEEN = (
    "This term rests on single {0}s that the fit passes through, so their residuals cannot show its error. "
    "It is usually a dummy for one {0}, or an intercept beside such dummies."
)


def regression_covariance(
    residuals: Residuals, scores_of: Callable[[Residuals], Scores], errors: ErrorKind, groups: Ints | None
) -> robfw.Covariance:
    scores = scores_of(residuals) if residuals.scale else None
    if reason := degeneracy(residuals, scores.weights if scores else 1.0 * (residuals.of_fit == 0)):
        names = [*residuals.names, "scale"]
        reasons = dict.fromkeys(names, reason)
        return robfw.Covariance(names, np.eye(len(names)), undefined=reasons, method="none")
    assert scores is not None
    is_robust, support = scores.inflation is not None, Support(residuals, scores.weights)
    if is_robust and errors in ("hc1", "hc3"):
        raise robfw.NotApplicable(f'errors="{errors}" is for least squares. Use "auto" or "sandwich".')
    (n, rank), q, is_adjusted = support.z.shape, len(residuals.names), is_robust and errors == "auto"
    names = residuals.names + ["scale"] * ("scale" in scores.values)
    to_names = np.eye(len(names), rank + len(names) - q, rank - q)
    to_names[:q], to_names[:q, :rank] = 0.0, support.to_terms
    reasons, freedom = dict(support.undefined), np.full(len(names), float(n - q))

    influence, from_scale = _influence(_pooled(scores, support) if is_adjusted else scores, support.z)
    if groups is not None:
        influence = group_sums(influence, groups)
        freedom[:] = len(influence) - 1
    if is_adjusted or errors == "hc3":
        unseen = _correct_for_leverage(influence[:, :rank], support, groups, 0.5 if is_adjusted else 1.0)
        if groups is not None or not is_adjusted:
            reason = _UNSEEN.format("row" if groups is None else "group")
            reasons = {names[j]: reason for j in np.flatnonzero(unseen > _MOST_UNSEEN)} | reasons
    middle = influence.T @ influence
    if groups is None:
        middle *= n / (n - q) if errors == "hc1" else 1.0
        middle += scores.scale_excess * np.outer(from_scale, from_scale) * (errors == "sandwich")
    elif not is_adjusted and errors != "hc3":
        middle *= len(influence) / (len(influence) - 1) * (n - 1) / (n - q)
    to_names *= residuals.scale
    matrix = to_names @ middle @ to_names.T

    if is_adjusted:
        freedom[:q] = _effective_count(support, groups) - 1
    if errors == "auto" and groups is None:
        trust = np.ones(len(names))
        trust[:q] = is_robust * freedom[:q] ** 2 / (freedom[:q] ** 2 + _HALF_TRUST**2)
        variance, spare = _one_variance(scores, support) if is_robust else (1.0, n - q)
        rest = np.sqrt(1 - trust)[:, None] * to_names
        matrix = matrix * np.sqrt(np.outer(trust, trust)) + variance * rest @ rest.T
        freedom = 1 / (trust**2 / freedom.clip(min=1) + (1 - trust**2) / spare)
    reasons = {names[j]: _NO_SANDWICH for j in np.flatnonzero(~(np.diag(matrix) >= 0))} | reasons
    method = _description(errors, is_robust, None if groups is None else len(influence))
    return robfw.Covariance(names, matrix, freedom.clip(min=1), undefined=reasons, method=method)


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


def _pooled(scores: Scores, support: Support) -> Scores:
    """With each row's slopes drawn towards their means, the more so as few rows share its direction."""
    shares = support.weights / support.weights.sum()
    own = [scores.slopes[name, name] for name in COEFFICIENTS if name in scores.values]
    noise = max(np.sum(np.square(each / each.sum() - shares)) for each in own) * support.weights.sum()
    with np.errstate(over="ignore"):
        trust = 1 / (1 + _POOLING * noise * support.squares)
    slopes = {key: trust * each + (1 - trust) * shares * each.sum() for key, each in scores.slopes.items()}
    return scores._replace(slopes=slopes)


def _one_variance(scores: Scores, support: Support) -> tuple[float, float]:
    """The variance of a coordinate if all errors have one distribution, and its degrees of freedom."""
    stages = [name for name in COEFFICIENTS if name in scores.values]
    jacobian = [[np.sum(scores.slopes.get((first, second), 0.0)) for second in stages] for first in stages]
    influence = np.linalg.pinv(jacobian)[0] @ [scores.values[name] for name in stages]
    total, q = support.weights.sum(), support.z.shape[1]
    spare = max(np.count_nonzero(support.weights) - q, 1)
    return influence @ influence * total * (1 + q / spare) * (1 + (scores.inflation or 0) * q / spare), spare


def _effective_count(support: Support, groups: Ints | None) -> Floats:
    """For each coefficient, how many equal rows or groups would give its sandwich the same noise."""
    unit_terms = support.to_terms / np.hypot.reduce(support.to_terms, axis=1, keepdims=True, initial=1e-300)
    shares = ((unit_terms @ support.z.T) * np.sqrt(support.weights)).T
    shares *= shares
    shares = shares if groups is None else group_sums(shares, groups)
    return np.asarray(1 / np.einsum("ij,ij->j", shares, shares).clip(min=1 / len(shares)))


def _correct_for_leverage(influence: Floats, support: Support, groups: Ints | None, power: float) -> Floats:
    """Multiply each row's or group's influence, in place, by I - H to minus this power.

    That is HC2 or HC3, and for groups their forms in Bell and McCaffrey (2002). Returns the share of each
    coefficient's variance that lies where I - H is 0.
    """
    roots = np.sqrt(support.weights)[:, None]
    if groups is None:
        is_whole = support.leverages > WHOLE_LEVERAGE
        influence /= np.where(is_whole, np.inf, 1 - support.leverages)[:, None] ** power
        unseen = [support.z[is_whole] * roots[is_whole]]
    else:
        counts, order, unseen = np.bincount(groups), np.argsort(groups), [influence[:0]]
        ends, counts = np.cumsum(counts[counts > 0]), counts[counts > 0]
        for g in np.flatnonzero(group_sums(support.leverages[:, None], groups) > _SLIGHT_LEVERAGE):
            members = order[ends[g] - counts[g] : ends[g]]
            _, lengths, axes = np.linalg.svd(support.z[members] * roots[members], full_matrices=False)
            is_whole = lengths**2 > WHOLE_LEVERAGE
            factors = np.where(is_whole, np.inf, 1 - lengths**2) ** -power
            influence[g] += (factors - 1) * (axes @ influence[g]) @ axes
            unseen.append(axes[is_whole])
    parts = np.hypot.reduce(support.to_terms @ np.vstack(unseen).T, axis=1, initial=0.0)
    return np.asarray(np.square(parts / np.hypot.reduce(support.to_terms, axis=1, initial=1e-300)))


def _description(errors: ErrorKind, is_robust: bool, groups: int | None) -> str:
    if errors == "auto" and is_robust:
        kind = "sandwich, adjusted for small samples"
    elif groups is None:
        kind = {"auto": "classical", "sandwich": "sandwich"}.get(errors, errors.upper())
    else:
        kind = "HC3" if errors == "hc3" else "sandwich"
    return kind if groups is None else f"{kind}, clustered in {groups} groups"
