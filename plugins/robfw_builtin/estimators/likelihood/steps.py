"""The E-step and M-step (Lemma 2.1 of Hennig 2004), in the log domain.

For t and Huber components the M-step reweights the rows once. That maximises a minorant of (2.14), so the
likelihood still cannot fall.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.compiled import helper, reduction, vectorised
from robfw_builtin.estimators.elementary import exp_nonpositive, log_one_plus
from robfw_builtin.estimators.likelihood.constraints import constrain
from robfw_builtin.estimators.likelihood.model import (
    CENTER,
    EIGENVALUES,
    NORMAL,
    SCATTER,
    STUDENT_T,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.selection import trim

_BLOCK = 256
_SHRINK = 2.0**-400  # applied before squaring a distance, which may be 1e150 over a scale of 1e-50
_FAR = 1e140
_RUN = 32  # sums of densities to multiply before taking one logarithm


class Workspace(NamedTuple):
    shares: Floats  # (k + 1, n) memberships, with the noise last
    damping: Floats  # (k, n) root of the weight that a t or Huber component gives a row
    best: Floats  # (n,) the greatest term of each row's density, as a logarithm
    total: Floats  # (n,) the density over that term
    labels: Ints  # (n,)
    cutoff: Ints  # (1,)
    offsets: Floats  # (2p, _BLOCK)


@helper
def make_workspace(problem: Problem, k: int) -> Workspace:
    p, n = problem.columns.shape
    cutoff = np.empty(1, np.int64)
    cutoff[0] = -1
    rows = np.empty(n), np.empty(n), np.empty(n, np.int64)
    return Workspace(np.empty((k + 1, n)), np.empty((k, n)), *rows, cutoff, np.empty((2 * p, _BLOCK)))


@vectorised
def _distances(columns: Floats, block: Floats, offsets: Floats, out: Floats) -> None:
    """Mahalanobis distances from one component."""
    p, n = columns.shape
    if p == 1:
        center, inverse = block[CENTER, 0], 1 / math.sqrt(block[EIGENVALUES, 0])
        for i in range(n):
            out[i] = abs(columns[0, i] - center) * inverse
        return
    for start in range(0, n, _BLOCK):
        first, size = np.uint64(start), np.uint64(min(_BLOCK, n - start))
        for d in range(p):
            center = block[CENTER, d]
            for i in range(size):
                offsets[d, i] = columns[d, first + i] - center
        for a in range(p):
            inverse = _SHRINK / math.sqrt(block[EIGENVALUES, a])
            for d in range(p - 1):
                weight = block[SCATTER + p + a, d]
                for i in range(size):
                    offsets[p, i] = (offsets[p, i] if d else 0.0) + weight * offsets[d, i]
            weight = block[SCATTER + p + a, p - 1]
            for i in range(size):
                along = (offsets[p, i] + weight * offsets[p - 1, i]) * inverse
                out[first + i] = (out[first + i] if a else 0.0) + along * along
    for i in range(n):
        out[i] = math.sqrt(out[i]) * (1 / _SHRINK)


@vectorised
def _log_densities(problem: Problem, log_top: float, distances: Floats, out: Floats) -> None:
    """One component's weighted log density. Distances are replaced by the rows' damping."""
    shape, n = problem.shape, len(out)
    if problem.family == NORMAL:
        for i in range(n):
            distance = min(distances[i], _FAR)
            out[i], distances[i] = log_top - 0.5 * distance * distance, 1.0
    elif problem.family == STUDENT_T:
        power, root = (shape + len(problem.columns)) / 2, math.sqrt(shape)
        gain = math.sqrt(2 * power) / root
        for i in range(n):
            scaled = min(distances[i] / root, 1e300)
            near = scaled < _FAR  # beyond that, 1 + scaled**2 is scaled**2, and may overflow
            logarithm = log_one_plus(scaled * scaled if near else scaled)
            out[i] = log_top - power * (logarithm if near else 2 * logarithm)
            distances[i] = gain / (math.sqrt(1 + scaled * scaled) if near else scaled)
    else:
        for i in range(n):
            distance = min(distances[i], 1e290)
            inner = min(distance, shape)
            out[i] = log_top - inner * (distance - 0.5 * inner)
            distances[i] = math.sqrt(shape / max(distance, shape))


@vectorised
def _normalise(shares: Floats, best: Floats, total: Floats) -> None:
    n = len(best)
    for i in range(n):
        best[i], total[i] = shares[0, i], 0.0
    for j in range(1, len(shares)):
        for i in range(n):
            best[i] = shares[j, i] if shares[j, i] > best[i] else best[i]
    for j in range(len(shares)):
        for i in range(n):
            shares[j, i] = exp_nonpositive(shares[j, i] - best[i])
            total[i] += shares[j, i]
    for j in range(len(shares)):
        for i in range(n):
            shares[j, i] /= total[i]


@reduction
def _log_sum(best: Floats, total: Floats) -> float:
    result, n = 0.0, len(best)
    for i in range(n):
        result += best[i]
    for start in range(0, n, _RUN):
        product = 1.0
        for i in range(np.uint64(start), np.uint64(min(start + _RUN, n))):
            product *= total[i]
        result += math.log(product)
    return result


@reduction
def _classify(work: Workspace, k: int, kept: int, ceiling: float) -> float:
    """Give each row wholly to its best component and trim the worst. No log density exceeds `ceiling`."""
    shares, best, total, labels = work.shares, work.best, work.total, work.labels
    n = len(best)
    for i in range(n):
        best[i] = -np.inf
    for j in range(k):
        for i in range(n):
            labels[i] = j if shares[j, i] > best[i] else labels[i]
            best[i] = shares[j, i] if shares[j, i] > best[i] else best[i]
    for i in range(n):
        total[i] = abs(ceiling - best[i])
    work.cutoff[0] = trim(total, labels, kept, work.cutoff[0])
    result = 0.0
    for i in range(n):
        value, total[i] = best[i], 1.0
        result += value if labels[i] >= 0 else 0.0
    for j in range(k + 1):
        label = j if j < k else -1
        for i in range(n):
            shares[j, i] = 1.0 if labels[i] == label else 0.0
    return result


@helper
def expect(problem: Problem, model: Floats, work: Workspace) -> float:
    """Set the memberships, and return the model's log-likelihood."""
    k, ceiling = len(model) - 1, -np.inf
    for j in range(k):
        log_top = np.log(model[j, WEIGHT, 0]) + problem.log_peak
        for a in range(model.shape[2]):
            log_top -= 0.5 * math.log(model[j, EIGENVALUES, a])
        ceiling = max(ceiling, log_top)
        _distances(problem.columns, model[j], work.offsets, work.damping[j])
        _log_densities(problem, log_top, work.damping[j], work.shares[j])
    if problem.kept:
        return _classify(work, k, problem.kept, ceiling)
    has_noise = problem.log_noise > -np.inf
    level = np.log(model[k, WEIGHT, 0]) + problem.log_noise if has_noise else 0.0
    for i in range(len(work.best)):
        work.shares[k, i] = level
    _normalise(work.shares[: k + has_noise], work.best, work.total)
    return _log_sum(work.best, work.total)


@reduction
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@reduction
def _recenter(columns: Floats, shares: Floats, damping: Floats, center: Floats, exact_below: float) -> None:
    """Move the centre to the weighted mean. A move from 1e100 away is off by 1e84, and so is repeated."""
    p, n = columns.shape
    for d in range(p):
        before = np.inf
        while True:
            weight = total = 0.0
            origin = center[d]
            for i in range(n):
                damped = shares[i] * damping[i]
                weight += damped * damping[i]
                total += damped * (damping[i] * (columns[d, i] - origin))
            shift = total / weight if weight > 0 else 0.0
            center[d] = origin + shift
            if not exact_below < abs(shift) < 1e-3 * before:
                break
            before = abs(shift)


@reduction
def _scatter(
    columns: Floats, shares: Floats, damping: Floats, size: float, block: Floats, offsets: Floats
) -> None:
    p, n = columns.shape
    for d in range(p):
        for e in range(p):
            block[SCATTER + d, e] = 0.0
    for start in range(0, n, _BLOCK):
        first, length = np.uint64(start), np.uint64(min(_BLOCK, n - start))
        for d in range(p):
            center = block[CENTER, d]
            for i in range(length):
                offset = damping[first + i] * (columns[d, first + i] - center)
                offsets[d, i], offsets[p + d, i] = offset, offset * shares[first + i]
            for e in range(d + 1):
                total = 0.0
                for i in range(length):
                    total += offsets[p + d, i] * offsets[e, i]
                block[SCATTER + d, e] += total / size
                block[SCATTER + e, d] = block[SCATTER + d, e]


@helper
def maximise(problem: Problem, model: Floats, work: Workspace) -> None:
    """Update the model in place from the memberships. A component with no rows only loses its weight."""
    k, rows = len(model) - 1, problem.kept or len(work.best)
    for j in range(k):
        size = _sum(work.shares[j])
        model[j, WEIGHT, 0] = size / rows
        if size > 1e-200:
            shares, damping = work.shares[j], work.damping[j]
            _recenter(problem.columns, shares, damping, model[j, CENTER], 1e4 * math.sqrt(problem.floor))
            _scatter(problem.columns, shares, damping, size, model[j], work.offsets)
    model[k, WEIGHT, 0] = 0.0 if problem.kept else _sum(work.shares[k]) / rows
    constrain(problem, model)
