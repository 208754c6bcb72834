"""Whether the limit law holds at a root, and which of its variances are 0."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.numerics.newton import SINGULAR, curvature, negative_inverse
from robfw_builtin.theory.expectation import Equations, Moments
from robfw_builtin.theory.function import checked_psi
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.solver import instability

_FLAT = 1e7  # a standard deviation in units, at which rounding in the mean of psi moves the root
_ON_THE_EDGE = 1e-3  # a margin that samples of a million rows would cross as often as not
_SLIGHT = 1e-3  # of a parameter's unit: a standard deviation that is as good as 0
_WIDENED = 0.03  # a part's scale, over the distance to the farthest other part
_BULK = 0.9  # of a part's mass


def require_isolated(equations: Equations, theta: Floats, jacobian: Floats, moments: Moments) -> None:
    function, units = equations.function, equations.units(theta)
    if (function.gradient_of and curvature(jacobian * units, units, function.gradient_of)[0].min() <= 0) or (
        function.fixed_point_of and instability(jacobian, units, function.fixed_point_of) >= 0
    ):
        raise robfw.NotApplicable(f"{SINGULAR}, or it is a saddle between solutions that are equally good")
    if (np.abs(negative_inverse(jacobian, units)) @ np.sqrt(moments.second_moment) > _FLAT * units).any():
        raise robfw.NotApplicable(f"{SINGULAR}, as for a median in an empty gap")


def edge_among(function: robfw.EstimatingFunction, thetas: Floats) -> robfw.NotApplicable | None:
    """The refusal, if a constraint is on its edge within the error that these repeated solutions show."""
    center = thetas[0] + (thetas - thetas[0]).mean(axis=0)
    repeats = [function.margins(theta) for theta in thetas]
    for name, margin in function.margins(center).items():
        if margin <= _ON_THE_EDGE + 2 * np.mean([abs(each[name] - margin) for each in repeats]):
            return robfw.NotApplicable(
                f"{name} is on the edge of binding, to within the numerical error. It then binds in some "
                "samples and not in others, however large they are, and the limit is not Normal"
            )
    return None


def least_deviations(equations: Equations, theta: Floats, response: Floats, units: Floats) -> Floats:
    """For each parameter, the standard deviation below which its error is judged against this instead.

    A variance of 0 has no relative error. It is real if the influence is the same for the bulk of each part.
    Far outliers can make it seem so, by dragging a parameter until rounding hides the clean rows. So each
    part is first widened until it would show beside them.
    """
    parts, variation = equations.population.parts, np.zeros(len(response))
    centers = np.array([part.center for part in parts])
    for part in parts:
        points, weights = nodes(part, 256, 0)
        if part.atoms() is not None:
            continue
        lengths = np.linalg.norm(np.linalg.solve(part.root, (points - part.center).T), axis=0)
        order = np.argsort(lengths)
        bulk = points[order[np.cumsum(weights[order]) < _BULK]] - part.center
        extent = np.abs(np.linalg.solve(part.root, (centers - part.center).T)).max()
        widened = equations.columns.nearest(part.center + max(1.0, _WIDENED * extent) * bulk)
        influence = checked_psi(equations.function, widened, theta)
        variation = np.maximum(variation, np.ptp(influence @ response.T, axis=0))
    return np.where(variation <= _SLIGHT * units, _SLIGHT * units, 0.0)
