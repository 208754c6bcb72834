"""What makes a robust regression's default errors hold their level in small samples and with small levels.

The sandwich is right in the limit, but noisy and too small where few rows determine a coefficient. Errors
that assume one distribution for all rows are steady, but wrong if the variances differ. So each coefficient
gets a mean of the two, with more of the sandwich as more rows determine it. The manual has the formula.

The constants were settled on the designs `SETTLED_ON` of benchmarks/regression_intervals.py.
"""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.moments import ones
from robfw_builtin.estimators.classical.regression.scores import COEFFICIENTS, Scores
from robfw_builtin.estimators.classical.regression.support import WHOLE_LEVERAGE, Support
from robfw_builtin.estimators.classical.sandwich import group_sums, pseudo_inverse

_HALF_TRUST = 10.0  # the sandwich's degrees of freedom at which it counts as much as one variance
_POOLING = 5.0  # times a row's leverage and the slopes' relative variance: the root of the odds on their mean
_FEW_ROWS = 0.5  # what one variance gains by coefficient per spare row, and over a coefficient's own rows
_JACOBIAN_NOISE = 3.0  # inverting a noisy Jacobian inflates the sandwich by this times the crowding squared
_MOST_CROWDED = 0.35  # coefficients per spare row up to which that was measured
_SLIGHT_LEVERAGE = 1e-3  # of a group, below which its correction is not worth a decomposition


def pooled(scores: Scores, support: Support) -> Scores:
    """With each row's slopes drawn towards their means, so that a few rows leave no Jacobian singular."""
    shares = support.weights / support.total
    sums, noise = {key: each.dot(ones(len(each))) for key, each in scores.slopes.items()}, 0.0
    for name in scores.values.keys() & COEFFICIENTS:
        gaps = scores.slopes[name, name] / sums[name, name] - shares
        noise = max(noise, float(gaps.dot(gaps)) * support.total)
    trust = 1.0 / (1.0 + np.square(_POOLING * noise * support.squares))
    doubt = (1.0 - trust) * shares
    return scores._replace(
        slopes={key: trust * each + doubt * sums[key] for key, each in scores.slopes.items()}
    )


def blended(sandwich: Floats, scores: Scores, support: Support) -> tuple[Floats, list[float]]:
    """The covariance of the coefficients and any scale, and its degrees of freedom."""
    q, rank = support.to_terms.shape
    spare = max(int(np.count_nonzero(support.weights)) - rank, 1)
    crowding, variance = rank / spare, _one_variance(scores, support)
    inflation = 1 + _JACOBIAN_NOISE * min(crowding, _MOST_CROWDED) ** 2
    on_sandwich, on_variance, freedom = [1.0] * len(sandwich), [0.0] * q, [float(spare)] * len(sandwich)
    for j, count in enumerate(effective_counts(support, None).tolist()):
        own_freedom = max(count - 1, 1)
        trust = own_freedom**2 / (own_freedom**2 + _HALF_TRUST**2)
        widening = (1 + crowding) * (1 + _FEW_ROWS * (crowding + 1 / count))
        on_sandwich[j], on_variance[j] = trust / inflation, (1 - trust) * variance * widening
        freedom[j] = 1 / (trust**2 / own_freedom + (1 - trust**2) / spare)  # Satterthwaite's
    factors, roots = np.sqrt(on_sandwich), np.sqrt(on_variance)[:, None] * support.to_terms
    matrix = sandwich * (factors * factors[:, None])
    matrix[:q, :q] += roots.dot(roots.T)
    return matrix, freedom


def _one_variance(scores: Scores, support: Support) -> float:
    """That of a coordinate, if all the errors have one distribution."""
    stages = [name for name in COEFFICIENTS if name in scores.values]
    jacobian = np.zeros((len(stages), len(stages)))
    for (first, second), slopes in scores.slopes.items():
        if first in stages and second in stages:
            jacobian[stages.index(first), stages.index(second)] = slopes.dot(ones(len(slopes)))
    influence = pseudo_inverse(jacobian)[0].dot([scores.values[name] for name in stages])
    return float(influence.dot(influence)) * support.total


def effective_counts(support: Support, groups: Ints | None) -> Floats:
    """For each coefficient, how many equal rows or groups would give its sandwich the same noise."""
    unit_terms = support.to_terms / np.hypot.reduce(support.to_terms, axis=1, keepdims=True, initial=1e-300)
    shares = np.square(unit_terms.dot(support.z.T) * support.roots).T
    shares = shares if groups is None else group_sums(shares, groups)
    return np.asarray(1.0 / np.maximum(np.vecdot(shares.T, shares.T), 1 / len(shares)))


def correct_for_leverage(influence: Floats, support: Support, groups: Ints | None, power: float) -> Floats:
    """Multiply each row's or group's influence, in place, by I - H to minus this power.

    That is HC2 or HC3, and for groups their forms in Bell and McCaffrey (2002). Returns the share of each
    coefficient's variance that lies where I - H is 0.
    """
    roots = support.roots[:, None]
    if groups is None:
        rest = 1.0 - support.leverages
        rest[support.whole] = np.inf
        influence /= (rest**power)[:, None]
        if not len(support.whole):
            return np.zeros(len(support.to_terms))
        unseen = [support.z[support.whole] * roots[support.whole]]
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
