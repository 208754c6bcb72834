"""The E-step, (2.13) and (2.15) of Hennig (2004), in the log domain:

    p_ij = π_j f_j(x_i) / (π_0 b + sum over l of π_l f_l(x_i)).

It also sets u_ij = -2 d log f_j / dQ_ij, the weight that the M-step gives a row: 1 for the Normal,
(df + p) / (df + Q) for the t, and min(1, corner / √Q) for Huber's density.

For a classification likelihood it is the first half of TCLUST's concentration step, which is the C-step of
CEM (Celeux and Govaert 1992) with trimming: p_ij is 1 for the j with the greatest π_j f_j(x_i), and the rows
for which that is least are trimmed.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import (
    CENTER,
    CONTAMINATED,
    EIGENVALUES,
    FREE_T,
    FULL,
    HUBER,
    NORMAL,
    SCATTER,
    TAIL,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.model_based.em.noise_cap import lower_noise_weight
from robfw_builtin.estimators.model_based.em.tails import contaminated_terms, degrees_of_freedom, t_excess
from robfw_builtin.estimators.model_based.limits import FAR, HUGE
from robfw_builtin.numerics.arrays import aligned, padded_length
from robfw_builtin.numerics.compiled import allocating, helper, inlined
from robfw_builtin.numerics.elementary import exp_nonpositive, log_one_plus
from robfw_builtin.numerics.lanes import (
    NARROW,
    WIDTH,
    filled,
    if_label,
    if_less,
    leading,
    load,
    store,
    summed,
)
from robfw_builtin.numerics.selection import trim
from robfw_builtin.numerics.team import own_share, pooled

BLOCK = 8 * WIDTH  # rows that stay in the first-level cache
_SHRINK = 2.0**-400  # applied before squaring a distance, which may be 1e150 over a scale of 1e-50
_FARTHEST = 1e290  # a distance that can still be summed, for Huber's density, which is linear in it
_NEAR = 100.0  # standard deviations: offsets from a centre this near to their own lose only two digits
_CAP_ROUNDING = 1e-9  # relative: a lowered noise weight meets the cap only to this


class Workspace(NamedTuple):
    """Rows are padded to a whole number of lanes."""

    memberships: Floats  # (k + 1, padded) p_ij, with the noise last
    root_u: Floats  # (k, padded) √u_ij, or √Q_ij until estimated tails have been fitted
    best: Floats  # (padded,) the greatest term of each row's density, as a logarithm
    total: Floats  # (padded,) the density over that term
    labels: Ints  # (padded,)
    cutoff: Ints  # (1,)
    cell: Floats  # (1,) for a number that is pooled
    block: Floats  # ((p + 2) * BLOCK,) offsets from a centre, by column
    whitening: Floats  # (k, p, p) from offsets to shrunken standard units
    log_peaks: Floats  # (k,) each component's weighted log density at its centre
    gram: Floats  # (p + 2, p + 2)
    total_gram: Floats  # the same for all rows together, once a tied scatter has needed it
    eigen_scratch: Floats  # (2 p + 2, p, 8) for finding eigenvalues


@allocating
def make_workspace(problem: Problem, k: int) -> Workspace:
    p, n = problem.columns.shape
    padded, weighted = padded_length(n), 0 if problem.family == NORMAL else k
    cutoff, sides = np.empty(1, np.int64), 2 * p + 2 if problem.form == FULL else 0
    cutoff[0] = -1
    return Workspace(
        aligned((k + 1) * padded).reshape(k + 1, padded),
        aligned(weighted * padded).reshape(weighted, padded),
        aligned(padded),
        aligned(padded),
        aligned(padded).view(np.int64),
        cutoff,
        np.empty(1),
        aligned((p + 2) * BLOCK),
        aligned(k * p * p).reshape(k, p, p),
        np.empty(k),
        np.empty((p + 2, p + 2)),
        aligned((p + 2) * (p + 2)).reshape(p + 2, p + 2),
        aligned(sides * p * NARROW).reshape(sides, p, NARROW),
    )


@inlined
def _whiten_centers(model: Floats, whitening: Floats) -> bool:
    """Put each later centre, in the first component's units, in its own first row. False if any is far."""
    p, are_near = model.shape[2], True
    for j in range(1, len(whitening)):
        for a in range(p):
            score = 0.0
            for d in range(p):
                score += (model[j, CENTER, d] - model[0, CENTER, d]) * whitening[0, a, d]
            whitening[j, 0, a] = score
            are_near &= abs(score) < _NEAR * _SHRINK
    return are_near


@inlined
def _prepare(problem: Problem, model: Floats, work: Workspace) -> tuple[bool, bool]:
    """Set the whitening and the peaks.

    Returns whether every whitening is a lower triangle, and whether the first serves for all components.
    """
    p, is_full, triangular, is_shared, log_volume = model.shape[2], problem.form == FULL, True, False, 0.0
    for j in range(len(model) - 1):
        if not is_shared:
            log_volume, volume = 0.0, 1.0
            for a in range(p):
                scale = math.sqrt(model[j, EIGENVALUES, a])
                volume, inverse = volume * scale, _SHRINK / scale
                if a == p - 1 or not 1 / FAR < volume < FAR:  # one logarithm serves many scales
                    log_volume, volume = log_volume + math.log(volume), 1.0
                for d in range(0 if is_full else a, p if is_full else a + 1):
                    work.whitening[j, a, d] = model[j, SCATTER + p + a, d] * inverse
                    triangular &= d <= a or model[j, SCATTER + p + a, d] == 0
            is_shared = j == 0 and problem.tied and is_full and _whiten_centers(model, work.whitening)
        work.log_peaks[j] = np.log(model[j, WEIGHT, 0]) + problem.log_peak - log_volume
        if problem.family == FREE_T:
            work.log_peaks[j] += t_excess(degrees_of_freedom(model[j, TAIL, 0]), p)
    return triangular, is_shared


@inlined
def _whiten_rows(
    columns: Floats, first: int, center: Floats, whitening: Floats, triangular: bool, tile: Floats
) -> None:
    """Fill the tile with p offsets from the centre, and then p scores, for a lane's width of rows."""
    p, n = columns.shape
    for d in range(p):
        store(tile, d * WIDTH, WIDTH, load(columns, d * n + first, n - first) - center[d])
    for a in range(p):
        score = filled(0.0)
        for d in range(a + 1 if triangular else p):
            score += load(tile, d * WIDTH, WIDTH) * whitening[a, d]
        store(tile, (p + a) * WIDTH, WIDTH, score)


@inlined
def distances(
    problem: Problem, model: Floats, work: Workspace, triangular: bool, is_shared: bool, start: int, end: int
) -> None:
    """Put these rows' squared Mahalanobis distances, shrunken, in the memberships.

    Each inner loop has one running sum, since a second would not fit in the registers of AVX2.
    """
    columns, tile, whitening = problem.columns, work.block, work.whitening
    p, n = columns.shape
    for first in range(start, end, WIDTH):
        for j in range(len(whitening)):
            square = filled(0.0)
            if problem.form != FULL:
                for d in range(p):
                    score = (load(columns, d * n + first, n - first) - model[j, CENTER, d]) * whitening[
                        j, d, d
                    ]
                    square += score * score
            else:
                if not (j and is_shared):
                    _whiten_rows(columns, first, model[j, CENTER], whitening[j], triangular, tile)
                for a in range(p):
                    score = load(tile, (p + a) * WIDTH, WIDTH) - (
                        whitening[j, 0, a] if j and is_shared else 0.0
                    )
                    square += score * score
            store(work.memberships, j * len(work.best) + first, WIDTH, square)


@inlined
def _log_densities(problem: Problem, model: Floats, work: Workspace, j: int, start: int, end: int) -> None:
    """Turn one component's distances into its weighted log densities, and set `root_u`."""
    shape, log_peak, out = problem.shape, work.log_peaks[j], work.memberships[j, start:end]
    if problem.family == NORMAL:
        for i in range(len(out)):
            out[i] = log_peak - min(out[i], (FAR * _SHRINK) ** 2) * (0.5 / _SHRINK**2)
        return
    root_u = work.root_u[j, start:end]
    if problem.family == CONTAMINATED:
        good, bad, deflation = contaminated_terms(model[j])
        for i in range(len(out)):
            root_u[i] = min(math.sqrt(out[i]) * (1 / _SHRINK), FAR)
            half = 0.5 * root_u[i] * root_u[i]
            one, other = good - half, bad - half * deflation
            out[i] = log_peak + max(one, other) + log_one_plus(exp_nonpositive(-abs(one - other)))
    elif problem.family != HUBER:
        is_free = problem.family == FREE_T
        shape = degrees_of_freedom(model[j, TAIL, 0]) if is_free else shape
        power, unit = (shape + len(problem.columns)) / 2, 1 / math.sqrt(shape)
        gain = math.sqrt(2 * power) * unit
        for i in range(len(out)):
            scaled = min(math.sqrt(out[i]) * (1 / _SHRINK) * unit, HUGE)
            near = scaled < FAR  # beyond that, 1 + scaled**2 is scaled**2, and may overflow
            logarithm = log_one_plus(scaled * scaled if near else scaled)
            out[i] = log_peak - power * (logarithm if near else 2 * logarithm)
            weight = gain / (math.sqrt(1 + scaled * scaled) if near else scaled)
            root_u[i] = scaled * (1 / unit) if is_free else weight
    else:
        for i in range(len(out)):
            distance = min(math.sqrt(out[i]) * (1 / _SHRINK), _FARTHEST)
            inner = min(distance, shape)
            out[i] = log_peak - inner * (distance - 0.5 * inner)
            root_u[i] = math.sqrt(shape / max(distance, shape))


@inlined
def normalise(work: Workspace, terms: int, n: int, start: int, end: int) -> float:
    """Turn these rows' log densities into memberships, and return their log-likelihood."""
    memberships, padded, sums, products = work.memberships, len(work.best), filled(0.0), filled(1.0)
    for first in range(start, end, WIDTH):
        best = load(memberships, first, WIDTH)
        for j in range(1, terms):
            term = load(memberships, j * padded + first, WIDTH)
            best = if_less(best, term, term, best)
        store(work.best, first, WIDTH, best)
        sums += leading(best, n - first)
    tops, totals = work.best[start:end], work.total[start:end]
    for j in range(terms):
        out = memberships[j, start:end]
        for i in range(len(out)):
            out[i] = exp_nonpositive(out[i] - tops[i])
            totals[i] = totals[i] + out[i] if j else out[i]
    for first in range(start, end, WIDTH):
        total = load(work.total, first, WIDTH)
        products *= leading(total - 1.0, n - first) + 1.0
        inverse = leading(filled(1.0) / total, n - first)
        for j in range(terms):
            place = j * padded + first
            store(memberships, place, WIDTH, load(memberships, place, WIDTH) * inverse)
    # Each total lies between 1 and the number of terms, so one logarithm serves the product of 32 of them.
    store(work.block, 0, WIDTH, products)
    result = float(summed(sums))
    for lane in range(0, WIDTH, 4):
        result += math.log(
            work.block[lane] * work.block[lane + 1] * (work.block[lane + 2] * work.block[lane + 3])
        )
    return result


@inlined
def _classify(problem: Problem, work: Workspace, n: int) -> float:
    """Give each row wholly to its best component, and trim the worst."""
    memberships, k, padded, ceiling = work.memberships, len(work.log_peaks), len(work.best), -np.inf
    for j in range(k):
        ceiling = max(ceiling, work.log_peaks[j])
    for first in range(0, n, WIDTH):
        best, labels = filled(-np.inf), filled(0)
        for j in range(k):
            term = load(memberships, j * padded + first, WIDTH)
            best, labels = if_less(best, term, term, best), if_less(best, term, j, labels)
        store(work.best, first, WIDTH, best)
        store(work.labels, first, WIDTH, labels)
        store(work.total, first, WIDTH, filled(np.inf))
        store(work.total, first, n - first, if_less(best, ceiling, filled(ceiling) - best, 0.0))
    kept = own_share(problem.team, work.total, problem.kept, work.cell)
    work.cutoff[0] = trim(work.total, work.labels, kept, work.cutoff[0])
    result = filled(0.0)
    for first in range(0, n, WIDTH):
        best, labels = load(work.best, first, WIDTH), load(work.labels, first, WIDTH)
        for j in range(k):
            store(memberships, j * padded + first, WIDTH, if_label(labels, j, 1.0))
            result += if_label(labels, j, best)
        store(memberships, k * padded + first, WIDTH, if_label(labels, -1, 1.0))
        store(work.total, first, WIDTH, filled(1.0))
    return float(summed(result))


@inlined
def _expect(problem: Problem, model: Floats, work: Workspace) -> float:
    k, n, padded = len(model) - 1, problem.columns.shape[1], len(work.best)
    triangular, is_shared = _prepare(problem, model, work)
    has_noise, result = problem.log_noise > -np.inf, 0.0
    level = np.log(model[k, WEIGHT, 0]) + problem.log_noise if has_noise else 0.0
    for start in range(0, padded, BLOCK):
        end = min(start + BLOCK, padded)
        distances(problem, model, work, triangular, is_shared, start, end)
        for j in range(k):
            _log_densities(problem, model, work, j, start, end)
        for first in range(start, end if has_noise else start, WIDTH):
            varying = load(problem.background, first, n - first) if len(problem.background) else filled(0.0)
            store(work.memberships, k * padded + first, WIDTH, varying + level)
        if not problem.kept:
            result += normalise(work, k + has_noise, n, start, end)
    return pooled(problem.team, _classify(problem, work, n) if problem.kept else result, work.cell)


@inlined
def total_membership(problem: Problem, work: Workspace, j: int) -> float:
    total = filled(0.0)
    for first in range(0, len(work.best), WIDTH):
        total += load(work.memberships, j * len(work.best) + first, WIDTH)
    return pooled(problem.team, summed(total), work.cell)


@helper
def expect(problem: Problem, model: Floats, work: Workspace) -> float:
    """Set the memberships, and return the model's log-likelihood.

    A noise weight that breaks the cap is lowered first. If none keeps to it, the result is -inf.
    """
    k, most = len(model) - 1, problem.max_noise * problem.columns.shape[1]
    for is_lowered in range(2):
        value = _expect(problem, model, work)
        allowed = most * (1 + _CAP_ROUNDING * is_lowered)
        if problem.max_noise == 1 or not total_membership(problem, work, k) > allowed:
            return value
        lower_noise_weight(model, work.memberships, work.total, most)
    return -np.inf
