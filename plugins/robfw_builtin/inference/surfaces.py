"""The surface terms of a piecewise psi's Jacobian, from one sample.

Each needs the density of a boundary's value at 0, which Epanechnikov's kernel estimates from the rows on both
sides. Those rows are moved onto the boundary, where the jump is taken.
"""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.function import surface_term
from robfw_builtin.theory.sweep import quadratic_roots

GROUPS = 16
_WIDTH = 2.0  # the kernel's half-width for one row, in interquartile ranges of the values on one side
_LEAST_SIDE = 8  # rows, to measure that range


def surface_terms(function: robfw.PiecewiseFunction, x: Floats, theta: Floats, units: Floats) -> Floats:
    """(GROUPS, equations, parameters): what random groups of the rows each add, which shows the noise."""
    groups = np.random.default_rng(0).permutation(len(x)) % GROUPS
    total = np.zeros((GROUPS, len(theta), len(theta)))
    for index, values in enumerate(function.boundaries(x, theta).T):
        width = _width(values)
        if not len(near := np.flatnonzero(np.abs(values) < width)):
            continue
        points = _projected(
            function, index, x[near], theta, np.median(np.abs(x - np.median(x, axis=0)), axis=0)
        )
        is_met = np.isfinite(points).all(axis=1)
        density = 0.75 * (1 - np.square(values[near] / width)) / (width * len(x))
        by_group = density * (groups[near] == np.arange(GROUPS)[:, None])
        total += surface_term(function, index, points[is_met], by_group[:, is_met], theta, units)
    return total


def _width(values: Floats) -> float:
    """By the tighter side, since the other may hold outliers or further clusters."""
    sides = [side for side in (values[values > 0], values[values <= 0]) if len(side) >= _LEAST_SIDE]
    widths = [_WIDTH * np.ptp(np.quantile(side, [0.25, 0.75])) * len(side) ** -0.2 for side in sides]
    if not (width := min(widths, default=0.0)) > 0:
        raise robfw.NotApplicable(
            "the rows are too few, or too much tied, to show the density where psi jumps"
        )
    return float(width)


def _projected(
    function: robfw.PiecewiseFunction, index: int, x: Floats, theta: Floats, spreads: Floats
) -> Floats:
    """At right angles to the boundary where these rows are round. A row that misses it is not finite."""

    def rise_and_bend(steps: Floats) -> tuple[Floats, Floats]:
        ahead, behind = (function.boundaries(x + each, theta)[:, index] for each in (steps, -steps))
        return (ahead - behind) / 2, (ahead + behind) / 2 - here

    here = function.boundaries(x, theta)[:, index]
    offsets = np.vstack([(x - x.mean(axis=0)) / np.sqrt(len(x)), np.diag(1e-3 * spreads)])
    axes = np.linalg.qr(offsets, mode="r")
    gradients = np.column_stack([rise_and_bend(axis)[0] for axis in axes])
    towards = gradients / np.linalg.norm(gradients, axis=1, keepdims=True) @ axes
    return np.asarray(x + quadratic_roots(here, *rise_and_bend(towards))[0][:, :1] * towards)
