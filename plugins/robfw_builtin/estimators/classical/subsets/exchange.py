"""The swap of the feasible solution algorithm (Hawkins 1994): one kept row i for one trimmed row j.

With h_ij = z_i' inv(G) z_j over the carriers, the swap multiplies det(G), and so the MCD's objective, by

    r = (1 - h_ii) (1 + h_jj) + h_ij^2.

With residuals e, it changes the residual sum of squares by

    (e_j^2 (1 - h_ii) - e_i^2 (1 + h_jj) + 2 e_i e_j h_ij) / r.

Hawkins tries all pairs. We try those between two shortlists, of the rows that would do most good by
themselves. A C-step judges rows by a fit that the kept rows have pulled towards them, so it stops sooner.
"""

import math

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, vectorised

_MIN_COMPLEMENT = 1e-6  # of a leverage. A row that alone spans a direction leaves only rounding behind.
_MIN_GAIN = 1e-10  # relative; a smaller one may be rounding


@vectorised
def _whiten(work: Workspace, columns: Floats) -> None:
    """Put in `magnitudes`, which is free by now, the coordinates in which G is the identity."""
    for j in range(len(columns)):
        whitened = work.magnitudes[j]
        factor = 1 / math.sqrt(work.diagonal[j]) if work.diagonal[j] > 0 else 0.0
        whitened[:] = 0.0
        for k in range(j + 1):
            column, weight = columns[k], work.inverse[j, k] * factor
            for i in range(len(whitened)):
                whitened[i] += weight * column[i]


@vectorised
def _write_leverages(work: Workspace) -> None:
    leverages = work.costs
    leverages[:] = 0.0
    for j in range(work.carriers):
        whitened = work.magnitudes[j]
        for i in range(len(leverages)):
            leverages[i] += whitened[i] * whitened[i]


@helper
def _shortlist(work: Workspace, weights: Floats, weight: float, rows: Ints, scores: Floats) -> int:
    """Of the rows with this weight, those that would do most good on the other side, each by itself."""
    count, sign, has_response = 0, 2 * weight - 1, work.carriers < len(work.columns)
    leverages, residuals = work.costs, work.magnitudes[-1]
    least = -math.inf
    for i in range(work.n):
        score = sign * (residuals[i] ** 2 / (1 - sign * leverages[i]) if has_response else leverages[i])
        if (score > least) & (weights[i] == weight):
            count = min(count + 1, len(rows))
            place = count - 1
            while place and scores[place - 1] < score:
                rows[place], scores[place] = rows[place - 1], scores[place - 1]
                place -= 1
            rows[place], scores[place] = i, score
            least = scores[-1] if count == len(rows) else least
    return count


@helper
def exchange(work: Workspace, columns: Floats, weights: Floats, shortlists: Ints, scores: Floats) -> bool:
    """Make the best swap between the shortlists, if any helps. The workspace must hold the weights' fit."""
    _whiten(work, columns)
    _write_leverages(work)
    leaving = _shortlist(work, weights, 1.0, shortlists[0], scores)
    entering = _shortlist(work, weights, 0.0, shortlists[1], scores)
    whitened, best, out, into = work.magnitudes, 1 - _MIN_GAIN, -1, -1
    for i in shortlists[0, :leaving]:
        for j in shortlists[1, :entering]:
            cross, without, added = 0.0, 1 - work.costs[i], 1 + work.costs[j]
            if without < _MIN_COMPLEMENT:
                break
            for k in range(work.carriers):
                cross += whitened[k, i] * whitened[k, j]
            ratio = without * added + cross * cross  # of the carriers' determinants
            if work.carriers < len(columns):
                lost, new = whitened[-1, i], whitened[-1, j]
                change = new * new * without - lost * lost * added + 2 * lost * new * cross
                ratio = 1 + change / ratio
            if ratio < best:
                best, out, into = ratio, i, j
    if out >= 0:
        weights[out], weights[into] = 0.0, 1.0
    return out >= 0
