"""Starts made from a fitted model: with a component added, split, removed, merged or shaken."""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.model import CENTER, EIGENVALUES, SCATTER, WEIGHT
from robfw_builtin.numerics.compiled import allocating, helper, kernel


@helper
def _copy(target: Floats, source: Floats, weight_factor: float) -> None:
    for row in range(source.shape[0]):
        for d in range(source.shape[1]):
            target[row, d] = source[row, d]
    target[WEIGHT, 0] *= weight_factor


@allocating
def _stack(model: Floats, count: int, change: int) -> Floats:
    """Copies of the model with room for one more component, or with one fewer. The noise stays last."""
    k = len(model) - 1
    stack = np.empty((count, k + 1 + change, model.shape[1], model.shape[2]))
    for index in range(count):
        for j in range(k + 1 + change):
            _copy(stack[index, j], model[j if j < k + change else k], 1.0)
    return stack


@helper
def _scale_scatter(block: Floats, factor: float) -> None:
    for d in range(block.shape[1]):
        for e in range(block.shape[1]):
            block[SCATTER + d, e] *= factor


@kernel
def grown(model: Floats, additions: Floats, splits: Ints, rng: np.random.Generator) -> Floats:
    """A start for each of the blocks `additions`, and one for each (component, style) in `splits`.

    Style 0 halves a component along its longest axis, 1 into a core and a halo, and any other at random.
    """
    k, p = len(model) - 1, model.shape[2]
    starts = _stack(model, len(additions) + len(splits), 1)
    for index in range(len(additions)):
        share = min(additions[index, WEIGHT, 0], 0.9 if k else 1.0)
        for j in range(k + 2):
            starts[index, j, WEIGHT, 0] *= 1 - share
        _copy(starts[index, k], additions[index], share / additions[index, WEIGHT, 0])

    direction = np.empty(p)
    for index in range(len(splits)):
        j, style = splits[index, 0], splits[index, 1]
        old, new, parent = starts[len(additions) + index, j], starts[len(additions) + index, k], model[j]
        share = 0.5 if style < 2 else 0.05 + 0.9 * rng.random()
        _copy(old, parent, 1 - share)
        _copy(new, parent, share)
        if style == 1:
            _scale_scatter(old, 0.2)
            _scale_scatter(new, 1.8)
            continue
        longest, length = 0, 0.0
        for a in range(p):
            direction[a] = 0.0
            longest = a if parent[EIGENVALUES, a] > parent[EIGENVALUES, longest] else longest
        for a in range(p):
            along = 1.0 * (a == longest) if style == 0 else 2 * rng.random() - 1
            length += along * along
            for d in range(p):
                direction[d] += along * math.sqrt(parent[EIGENVALUES, a]) * parent[SCATTER + p + a, d]
        reach = 0.9 / math.sqrt(length)  # the two together keep the parent's mean and covariance
        for d in range(p):
            old[CENTER, d] -= reach * direction[d] * math.sqrt(share / (1 - share))
            new[CENTER, d] += reach * direction[d] * math.sqrt((1 - share) / share)
            for e in range(p):
                narrowed = parent[SCATTER + d, e] - reach * direction[d] * reach * direction[e]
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
    """A start for each (component, heir). The heir merges with it, or is -1 for all or k for the noise."""
    k = len(model) - 1
    starts = _stack(model, len(removals), -1)
    for index in range(len(removals)):
        gone, heir, start = removals[index, 0], removals[index, 1], starts[index]
        if gone < k - 1:
            _copy(start[gone], model[k - 1], 1.0)
        if heir == k:
            start[k - 1, WEIGHT, 0] += model[gone, WEIGHT, 0]
        elif heir >= 0:
            _merge(start[gone if heir == k - 1 else heir], model[gone])
        total = 0.0
        for j in range(k):
            total += start[j, WEIGHT, 0]
        for j in range(k):
            start[j, WEIGHT, 0] = start[j, WEIGHT, 0] / total if total else 1.0 * (j == 0)
    return starts


@kernel
def shaken(model: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Starts with one component, or all of them, moved and rescaled by about their own size or less."""
    k, p = len(model) - 1, model.shape[2]
    starts = _stack(model, count, 0)
    for index in range(count):
        only, size = int(rng.random() * k) if index % 2 else -1, 2 * 0.01 ** rng.random()
        for j in range(k):
            if only in (-1, j):
                _scale_scatter(starts[index, j], math.exp(2 * size * (2 * rng.random() - 1)))
                for a in range(p):
                    step = size * (2 * rng.random() - 1) * math.sqrt(model[j, EIGENVALUES, a] / p)
                    for d in range(p):
                        starts[index, j, CENTER, d] += step * model[j, SCATTER + p + a, d]
    return starts
