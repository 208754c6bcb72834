"""The gross-error sensitivity: the greatest length of the influence function over all possible rows."""

import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.function import checked_psi
from robfw_builtin.theory.limit import Limit
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.roots import growth

_STRETCHES = (1, 2, 4, 16, 1e3, 1e8)
_CLIMBERS, _TRIES, _ROUNDS = 24, 48, 120
_OUTWARD, _OUTWARD_STEPS, _UNBOUNDED = 1.5, 25, 100  # the points go 25,000 times as far out


def gross_error_sensitivity(limit: Limit, chosen: list[int], grid: Floats) -> float:
    """For the parameters at these indices. The greatest is often at a jump, so the search uses no slopes."""
    function, theta, parts = limit.equations.function, limit.root.theta, limit.equations.population.parts
    # An entry that is 0 but for the numerical error must not let an unbounded column of psi in.
    response, units = (
        limit.response[chosen],
        np.sqrt(np.square(checked_psi(function, limit.root.x, theta)).mean(axis=0)),
    )
    rounding = 1e-5 * np.abs(response * units).max(axis=1, keepdims=True)
    mixing = np.where(
        (np.abs(response) - 2 * limit.response_error[chosen]) * units > rounding, response, 0.0
    ).T
    if any(growth(limit.equations, theta, part, mixing) > 0 for part in parts):
        return math.inf

    columns = limit.equations.columns

    def lengths(x: Floats) -> Floats:
        found = np.hypot.reduce(
            checked_psi(function, columns.nearest(x), theta) @ mixing, axis=1, initial=0.0
        )
        return np.where(np.isnan(found), 0.0, found)

    around = [
        part.center + stretch * (nodes(part, 512, 0)[0] - part.center).clip(-1e100, 1e100)
        for part in parts
        for stretch in _STRETCHES
    ]
    starts, rng = np.concatenate([grid, limit.root.x, *around]), np.random.default_rng(0)
    best = columns.nearest(starts[np.argsort(-lengths(starts))[:_CLIMBERS]])
    spread = np.median(np.abs(limit.root.x - np.median(limit.root.x, axis=0)), axis=0)
    spread = np.where(columns.discrete, np.maximum(spread, 1.0), spread)  # a smaller step changes no level
    climbers, steps = np.arange(len(best)), np.ones(len(best))
    for _ in range(_ROUNDS):
        sizes = steps[:, None, None] * 10 ** rng.uniform(-1, 0.5, (len(best), _TRIES, 1))
        moves = sizes * spread * rng.normal(size=(len(best), _TRIES, len(spread)))
        moves[:, 0] = 0.0
        tried = columns.nearest(best[:, None] + moves)
        winners = lengths(tried.reshape(-1, len(spread))).reshape(len(best), -1).argmax(axis=1)
        best, steps = tried[climbers, winners], steps * np.where(winners > 0, 0.97, 0.7)
    return (
        math.inf if any(_runs_off(lengths, best, part, rng) for part in parts) else float(lengths(best).max())
    )


def _runs_off(
    lengths: Callable[[Floats], Floats], points: Floats, part: robfw.Distribution, rng: np.random.Generator
) -> bool:
    """Whether the influence grows without limit on a ridge that no fixed ray follows.

    A regression's does along the fitted hyperplane. The points step outward, and then back onto the ridge.
    """
    peak, climbers = lengths(points).max(), np.arange(len(points))
    for _ in range(_OUTWARD_STEPS):
        shape = len(points), _TRIES, points.shape[1]
        moves = 10 ** rng.uniform(-1.5, 1, (*shape[:2], 1)) * rng.normal(size=shape) @ part.root.T
        tried = (part.center + _OUTWARD * (points - part.center))[:, None].clip(-1e100, 1e100) + moves
        points = tried[climbers, lengths(tried.reshape(-1, shape[2])).reshape(shape[:2]).argmax(axis=1)]
    return bool(lengths(points).max() > _UNBOUNDED * peak)
