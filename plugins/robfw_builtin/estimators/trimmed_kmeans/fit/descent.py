"""From any centres down to a local optimum, with the squared penalty or another.

`descend` serves a perturbation, and gives up as soon as it seems unable to beat the total `least`.
`converge` ends a search: it labels the rows, and returns their total and whether it converged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.random import Generator

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit import lloyd
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, assign
from robfw_builtin.estimators.trimmed_kmeans.fit.exchanges import exchange_rows
from robfw_builtin.estimators.trimmed_kmeans.fit.hartigan import hartigan
from robfw_builtin.estimators.trimmed_kmeans.fit.lloyd import BETTER, MAX_STEPS, concentrate
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import allocating, helper

_SWEEP_MARGIN = 0.05  # of the total: what is seldom gained after Hartigan's first sweep
_FIRST_STEPS = np.int64(4)  # of concentration, which gain about as much as that sweep
_STEP_MARGIN = 0.02  # of the total: what is seldom gained after them
# Exchanges seldom gain more than _ROW_MARGIN + _CLUSTER_MARGIN k / (h / k) times a kept row's mean penalty.
_ROW_MARGIN = 4  # mean costs that exchanges seldom exceed in large clusters
_CLUSTER_MARGIN = 20  # the further ones for each cluster, over its size, since small clusters move more
_SWAP_BIAS = 5  # over a cluster's size: what a swap of rows on its opposite sides gains beyond their costs
_MAX_ROUNDS = 50  # of `converge`: a safeguard, since two are usual


@helper
def _exchange_margin(work: Workspace) -> float:
    """The share of the total that exchanges of single rows might gain. One sweep gains about half of it."""
    return float((_ROW_MARGIN + _CLUSTER_MARGIN * len(work.sizes) ** 2 / work.kept) / work.kept)


@helper
def _descend_squared(
    work: Workspace, penalty: None, centers: Floats, least: float, anneals: bool, rng: Generator
) -> float:
    return hartigan(work, centers, least, _SWEEP_MARGIN + _exchange_margin(work) / 2, anneals, 1.0, rng)


@helper
def _descend_penalised(
    work: Workspace, penalty: CompiledPenalty, centers: Floats, least: float, anneals: bool, rng: Generator
) -> float:
    margin = _exchange_margin(work)
    total = concentrate(work, penalty, centers, _FIRST_STEPS)
    if total < least * (1 + margin + _STEP_MARGIN):
        total = concentrate(work, penalty, centers, MAX_STEPS)
        if total < least * (1 + margin) and not lloyd.is_same(total, least):
            total = exchange_rows(work, penalty, centers)
    return total


@helper
def _converge_squared(work: Workspace, penalty: None, centers: Floats, rng: Generator) -> tuple[float, bool]:
    total = concentrate(work, penalty, centers, MAX_STEPS)
    for _ in range(_MAX_ROUNDS):
        hartigan(work, centers, np.inf, 0.0, lloyd.FALSE, 1 + _SWAP_BIAS * len(centers) / work.kept, rng)
        before, total = total, concentrate(work, penalty, centers, MAX_STEPS)
        if not total < before * BETTER:
            return total, True
    return total, False


@allocating
def _converge_penalised(
    work: Workspace, penalty: CompiledPenalty, centers: Floats, rng: Generator
) -> tuple[float, bool]:
    """Until the labels repeat. The total cannot tell when to stop, since a kept outlier may swamp it."""
    exchange_rows(work, penalty, centers)
    labels = np.empty(len(work.labels), np.int64)
    assign(work, centers)
    for _ in range(_MAX_ROUNDS):
        copy_into(labels, work.labels)
        converged = lloyd.update_centers(work, penalty, centers, MAX_STEPS)
        total, changed = lloyd.assign_and_total(work, penalty, centers), 0
        for i in range(len(labels)):
            changed += labels[i] != work.labels[i]
        if not changed:
            return total, converged
    return total, False


def _by_penalty(squared: Any, penalised: Any) -> Callable[..., Any]:
    """The first if a kernel passes no penalty, or else the second. A plain branch would compile both."""

    def either(*arguments: Any) -> Any:
        raise NotImplementedError("only a kernel can call this")

    @overload(either, jit_options=penalised.targetoptions, strict=False)  # type: ignore[untyped-decorator]
    def choose(*kinds: Any) -> Any:
        return (squared if kinds[1] == types.none else penalised).py_func

    return either


descend = _by_penalty(_descend_squared, _descend_penalised)
converge = _by_penalty(_converge_squared, _converge_penalised)
