"""Starts made from a fitted model: with a component added, split, deleted, merged or perturbed.

Splits and merges keep the weight, mean and covariance of what they replace (Richardson and Green 1997).
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import CENTER, EIGENVALUES, SCATTER, WEIGHT
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import allocating, helper, kernel

_ALONG_AXIS, _CONCENTRIC = range(2)  # the kinds of split: any other number is a random one
_MOST_ADDED = 0.9  # of the weight, so that the old components survive
_LEAST_PART = 0.05  # of a component's weight in a random split: smaller groups are added, not split off
_CORE_VARIANCE = 0.2  # of the whole's, in the inner of two concentric halves: a third of the outer's scale
_SEPARATION = 0.9  # of a split's halves from the centre, in standard deviations: at 1 they would be flat
_MOST_PERTURBED = 2.0  # standard deviations: a larger move is no better than a random start
_PERTURBED_RANGE = 0.01  # the least over the greatest, since a spike has another maximum at the next row


@helper
def _copy(target: Floats, source: Floats, weight_factor: float) -> None:
    copy_into(target, source)
    target[WEIGHT, 0] *= weight_factor


@allocating
def _stack(model: Floats, count: int, change: int) -> Floats:
    """Copies of the model with space for one more component, or with one fewer. The noise stays last."""
    k = len(model) - 1
    stack = np.empty((count, k + 1 + change, model.shape[1], model.shape[2]))
    for index in range(count):
        for j in range(k + 1 + change):
            copy_into(stack[index, j], model[j if j < k + change else k])
    return stack


@helper
def _scale_scatter(block: Floats, factor: float) -> None:
    for d in range(block.shape[1]):
        for e in range(block.shape[1]):
            block[SCATTER + d, e] *= factor


@kernel
def grown(model: Floats, additions: Floats, splits: Ints, draws: Floats) -> Floats:
    """A start for each of the blocks `additions`, and one for each (component, kind) in `splits`.

    `draws` has p + 1 uniform numbers for each split. A generator would take longer to pass than this to run.
    """
    k, p = len(model) - 1, model.shape[2]
    starts = _stack(model, len(additions) + len(splits), 1)
    for index in range(len(additions)):
        share = min(additions[index, WEIGHT, 0], _MOST_ADDED if k else 1.0)
        for j in range(k + 2):
            starts[index, j, WEIGHT, 0] *= 1 - share
        _copy(starts[index, k], additions[index], share / additions[index, WEIGHT, 0])

    direction = np.empty(p)
    for index in range(len(splits)):
        j, kind = splits[index, 0], splits[index, 1]
        old, new, parent = starts[len(additions) + index, j], starts[len(additions) + index, k], model[j]
        share = 0.5 if kind <= _CONCENTRIC else _LEAST_PART + (1 - 2 * _LEAST_PART) * draws[index, p]
        _copy(old, parent, 1 - share)
        _copy(new, parent, share)
        if kind == _CONCENTRIC:
            _scale_scatter(old, _CORE_VARIANCE)
            _scale_scatter(new, 2 - _CORE_VARIANCE)
            continue
        longest, length = 0, 0.0
        for a in range(p):
            direction[a] = 0.0
            longest = a if parent[EIGENVALUES, a] > parent[EIGENVALUES, longest] else longest
        for a in range(p):
            along = 1.0 * (a == longest) if kind == _ALONG_AXIS else 2 * draws[index, a] - 1
            length += along * along
            for d in range(p):
                direction[d] += along * math.sqrt(parent[EIGENVALUES, a]) * parent[SCATTER + p + a, d]
        step = _SEPARATION / math.sqrt(length)
        for d in range(p):
            old[CENTER, d] -= step * direction[d] * math.sqrt(share / (1 - share))
            new[CENTER, d] += step * direction[d] * math.sqrt((1 - share) / share)
            for e in range(p):
                narrowed = parent[SCATTER + d, e] - step * direction[d] * step * direction[e]
                old[SCATTER + d, e] = new[SCATTER + d, e] = narrowed
    return starts


@helper
def _merge(target: Floats, other: Floats) -> None:
    """Give `target` the weight, mean and covariance of the two together."""
    p, weight = target.shape[1], target[WEIGHT, 0] + other[WEIGHT, 0]
    share = other[WEIGHT, 0] / weight if weight else 0.0
    for d in range(p):
        for e in range(p):
            apart = (other[CENTER, d] - target[CENTER, d]) * (other[CENTER, e] - target[CENTER, e])
            mixed = (1 - share) * target[SCATTER + d, e] + share * other[SCATTER + d, e]
            target[SCATTER + d, e] = mixed + share * (1 - share) * apart
    for d in range(p):
        target[CENTER, d] += share * (other[CENTER, d] - target[CENTER, d])
    target[WEIGHT, 0] = weight


@kernel
def shrunk(model: Floats, removals: Ints) -> Floats:
    """A start for each (component, partner) to merge. A partner of k is the noise, and -1 is none."""
    k = len(model) - 1
    starts = _stack(model, len(removals), -1)
    for index in range(len(removals)):
        gone, partner, start = removals[index, 0], removals[index, 1], starts[index]
        if gone < k - 1:
            copy_into(start[gone], model[k - 1])
        if partner == k:
            start[k - 1, WEIGHT, 0] += model[gone, WEIGHT, 0]
        elif partner >= 0:
            _merge(start[gone if partner == k - 1 else partner], model[gone])
        total = 0.0
        for j in range(k):
            total += start[j, WEIGHT, 0]
        for j in range(k):
            start[j, WEIGHT, 0] = start[j, WEIGHT, 0] / total if total else 1.0 * (j == 0)
    return starts


@kernel
def perturbed(model: Floats, draws: Floats) -> Floats:
    """Starts with one component, or all of them, moved and rescaled by about their own size or less.

    `draws` is (starts, k + 1, p + 1) uniform numbers.
    """
    k, p = len(model) - 1, model.shape[2]
    starts = _stack(model, len(draws), 0)
    for index in range(len(draws)):
        only = int(draws[index, k, 0] * k) if index % 2 else -1
        size = _MOST_PERTURBED * _PERTURBED_RANGE ** draws[index, k, 1]
        for j in range(k):
            if only in (-1, j):
                _scale_scatter(starts[index, j], math.exp(2 * size * (2 * draws[index, j, p] - 1)))
                for a in range(p):
                    step = size * (2 * draws[index, j, a] - 1) * math.sqrt(model[j, EIGENVALUES, a] / p)
                    for d in range(p):
                        starts[index, j, CENTER, d] += step * model[j, SCATTER + p + a, d]
    return starts
