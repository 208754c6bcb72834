"""What makes a robust regression's default errors hold their level in small samples and with small levels.

The sandwich is right in the limit, but noisy and too small where few rows determine a coefficient. Errors
that assume one distribution for all rows are steady, but wrong if the variances differ. So each coefficient
gets a mean of the two, with more of the sandwich as more rows determine it. The manual has the formula.

The constants were settled on the designs `SETTLED_ON` of benchmarks/regression_intervals.py.
"""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.regression.scores import COEFFICIENTS, Scores
from robfw_builtin.estimators.classical.regression.support import WHOLE_LEVERAGE, Support
from robfw_builtin.estimators.classical.sandwich import group_sums

_HALF_TRUST = 10.0  # the sandwich's degrees of freedom at which it counts as much as one variance
_POOLING = 5.0  # times a row's leverage and the slopes' relative variance: the root of the odds on their mean
_FEW_ROWS = 0.5  # what one variance gains by coefficient per spare row, and over a coefficient's own rows
_JACOBIAN_NOISE = 3.0  # inverting a noisy Jacobian inflates the sandwich by this times the crowding squared
_MOST_CROWDED = 0.35  # coefficients per spare row up to which that was measured
_SLIGHT_LEVERAGE = 1e-3  # of a group, below which its correction is not worth a decomposition


def pooled(scores: Scores, support: Support) -> Scores:
    """With each row's slopes drawn towards their means, so that a few rows leave no Jacobian singular."""
    shares = support.weights / support.weights.sum()
    own = [scores.slopes[name, name] for name in COEFFICIENTS if name in scores.values]
    noise = max(np.sum(np.square(each / each.sum() - shares)) for each in own) * support.weights.sum()
    with np.errstate(over="ignore"):
        trust = 1 / (1 + np.square(_POOLING * noise * support.squares))
    slopes = {key: trust * each + (1 - trust) * shares * each.sum() for key, each in scores.slopes.items()}
    return scores._replace(slopes=slopes)


def blended(sandwich: Floats, scores: Scores, support: Support) -> tuple[Floats, Floats]:
    """The covariance of the coefficients and any scale, and its degrees of freedom."""
    (q, rank), counts = support.to_terms.shape, effective_counts(support, None)
    spare = max(np.count_nonzero(support.weights) - rank, 1)
    crowding, freedom = rank / spare, (counts - 1).clip(min=1)
    trust = freedom**2 / (freedom**2 + _HALF_TRUST**2)

    on_sandwich = np.ones(len(sandwich))
    on_sandwich[:q] = np.sqrt(trust / (1 + _JACOBIAN_NOISE * min(crowding, _MOST_CROWDED) ** 2))
    matrix = sandwich * np.outer(on_sandwich, on_sandwich)
    variance = _one_variance(scores, support) * (1 + crowding) * (1 + _FEW_ROWS * (crowding + 1 / counts))
    roots = np.sqrt((1 - trust) * variance)[:, None] * support.to_terms
    matrix[:q, :q] += roots @ roots.T
    satterthwaite = 1 / (trust**2 / freedom + (1 - trust**2) / spare)
    return matrix, np.append(satterthwaite, [spare] * (len(matrix) - q))


def _one_variance(scores: Scores, support: Support) -> float:
    """That of a coordinate, if all the errors have one distribution."""
    stages = [name for name in COEFFICIENTS if name in scores.values]
    jacobian = [[np.sum(scores.slopes.get((first, second), 0.0)) for second in stages] for first in stages]
    influence = np.linalg.pinv(jacobian)[0] @ [scores.values[name] for name in stages]
    return float(influence @ influence * support.weights.sum())


def effective_counts(support: Support, groups: Ints | None) -> Floats:
    """For each coefficient, how many equal rows or groups would give its sandwich the same noise."""
    unit_terms = support.to_terms / np.hypot.reduce(support.to_terms, axis=1, keepdims=True, initial=1e-300)
    shares = ((unit_terms @ support.z.T) * np.sqrt(support.weights)).T
    shares *= shares
    shares = shares if groups is None else group_sums(shares, groups)
    return np.asarray(1 / np.einsum("ij,ij->j", shares, shares).clip(min=1 / len(shares)))


def correct_for_leverage(influence: Floats, support: Support, groups: Ints | None, power: float) -> Floats:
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
