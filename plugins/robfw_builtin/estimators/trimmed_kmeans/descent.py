"""From any centres down to a local optimum, with the squared penalty or another."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign
from robfw_builtin.estimators.trimmed_kmeans.concentration import GAIN, concentrate
from robfw_builtin.estimators.trimmed_kmeans.exchange import exchange_rows
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised
from robfw_builtin.estimators.trimmed_kmeans.means import follow_rows
from robfw_builtin.estimators.trimmed_kmeans.penalised import (
    concentrate_penalised,
    descend_penalised,
    settle,
    total_penalty,
)
from robfw_builtin.numerics.compiled import helper, inlined

# As NumPy scalars, since Numba compiles a helper anew for each plain constant passed to it.
COLD: Any = np.False_
_MAX_STEPS, _MOVE_STEPS, _SETTLING_STEPS = np.int64(1000), np.int64(4), np.int64(50)
_SWEEP_MARGIN, _STEP_MARGIN = 0.05, 0.02  # what may still be gained after one sweep, or after a move's steps
# Over a cluster's size. Rows on its opposite sides gain up to that much more from a trade than prices show.
_TRADE_BIAS = 5


@inlined
def _is_promising(total: float, least: float, margin: float) -> bool:
    return total < least * (1 + margin) and not least * GAIN <= total <= least / GAIN


@inlined
def _exchange_margin(work: Workspace) -> float:
    """What exchanges of single rows might still gain."""
    return float((4 + 20 * len(work.sizes) ** 2 / work.kept) / work.kept)


@helper
def _improve_squared(
    work: Workspace, penalty: None, centers: Floats, least: float, warming: bool, rng: np.random.Generator
) -> float:
    assign(work, centers)
    follow_rows(work, centers)
    return exchange_rows(work, centers, least, _SWEEP_MARGIN + _exchange_margin(work) / 2, warming, 1.0, rng)


@helper
def _improve_penalised(
    work: Workspace,
    penalty: Penalised,
    centers: Floats,
    least: float,
    warming: bool,
    rng: np.random.Generator,
) -> float:
    total = concentrate_penalised(work, penalty, centers, _MOVE_STEPS)
    if _is_promising(total, least, _STEP_MARGIN + _exchange_margin(work)):
        total = concentrate_penalised(work, penalty, centers, _MAX_STEPS)
        if _is_promising(total, least, _exchange_margin(work)):
            total = descend_penalised(work, penalty, centers, _MAX_STEPS)
    return total


@helper
def _finish_squared(
    work: Workspace, penalty: None, centers: Floats, rng: np.random.Generator
) -> tuple[float, bool]:
    bias = 1 + _TRADE_BIAS * len(centers) / work.kept
    total = concentrate(work, centers, _MAX_STEPS)
    for _ in range(_SETTLING_STEPS):
        follow_rows(work, centers)
        exchange_rows(work, centers, np.inf, 0.0, COLD, bias, rng)
        before, total = total, concentrate(work, centers, _MAX_STEPS)
        if not total < before * GAIN:
            return total, True
    return total, False


@helper
def _finish_penalised(
    work: Workspace, penalty: Penalised, centers: Floats, rng: np.random.Generator
) -> tuple[float, bool]:
    descend_penalised(work, penalty, centers, _MAX_STEPS)
    converged = settle(work, penalty, centers, _SETTLING_STEPS)
    return total_penalty(work, penalty), converged


def _by_penalty(squared: Any, penalised: Any) -> Callable[..., Any]:
    """The first if a kernel passes no penalty, or else the second. A plain branch would compile both."""

    def either(*arguments: Any) -> Any:
        raise NotImplementedError("only a kernel can call this")

    @overload(either, jit_options=squared.targetoptions, strict=False)  # type: ignore[untyped-decorator]
    def choose(*kinds: Any) -> Any:
        return (squared if kinds[1] == types.none else penalised).py_func

    return either


improve: Callable[[Workspace, Penalised | None, Floats, float, bool, np.random.Generator], float]
improve = _by_penalty(_improve_squared, _improve_penalised)
"""Descend for as long as the centres might beat the given total, and return their own.

With the squared penalty, the flag asks for a few warm sweeps on the way.
"""

finish: Callable[[Workspace, Penalised | None, Floats, np.random.Generator], tuple[float, bool]]
finish = _by_penalty(_finish_squared, _finish_penalised)
"""Descend to a local optimum, and label its rows. Returns its total, and whether it converged."""
