"""The covariance of a Z-estimator from one sample: the sandwich of Huber (1967)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.sandwich import summed_squares
from robfw_builtin.inference.differences import jacobian_by_differences, natural_units
from robfw_builtin.inference.surfaces import surface_terms
from robfw_builtin.numerics.newton import negative_inverse
from robfw_builtin.problems.parameters import entries
from robfw_builtin.theory.function import checked_psi, reported_at, theta_of, volume_term
from robfw_builtin.theory.solver import instability

_ROWS_PER_PARAMETER = 20  # with fewer, the sandwich is known to be too small
_SOLVED = 0.25  # the Newton step that a fit may leave, in standard errors
_ROUNDING = 1e-9  # and in units, for a parameter that has no error
_SAFE_FREEDOM = 30  # of a variance whose surface terms are estimated: it is then known to about a quarter


class Sandwich(NamedTuple):
    names: list[str]
    covariance: Floats  # of the estimates
    reliable: bool
    freedom: Mapping[str, float]


def sandwich_of(
    estimator: robfw.Estimator, sample: robfw.Sample, fit: robfw.Fit, names: list[str] | None = None
) -> Sandwich | str:
    """For these parameters, or for all that its equations have. Where it does not hold, the reason."""
    try:
        if (function := estimator.estimating_function(sample.x.shape[1])) is None:
            return f"{estimator.name} gives no estimating function"
        if sample.row_weights is not None:
            return "an estimating function takes no weights"
        names = names or [name for name in entries(fit.parameters) if name in function.names]
        with np.errstate(all="ignore"):  # ties can leave a kernel no width; the result is checked
            return sandwich(function, sample.x, fit, names, sample.groups)
    except (robfw.NotApplicable, np.linalg.LinAlgError) as reason:
        return str(reason)


def sandwich(
    function: robfw.EstimatingFunction,
    x: Floats,
    fit: robfw.Fit,
    names: list[str],
    groups: Ints | None = None,
) -> Sandwich:
    """For these parameters of a fit of x. Raises NotApplicable, with the reason, where it does not hold."""
    function = function.tuned_to(x)
    theta = theta_of(function, fit)
    function.check(theta)
    units = natural_units(function, x, theta) if (own := function.units(theta)) is None else own
    reported, delta, _ = reported_at(function, theta, units)
    if missing := [name for name in names if name not in reported]:
        raise robfw.NotApplicable(f"the estimating function does not have {missing[0]}")

    delta = delta[[list(reported).index(name) for name in names]]
    if (terms := function.sample_expectations(x, fit)) is None:
        terms = _terms_of_psi(function, x, fit, theta, units, dict(zip(names, delta, strict=True)))
    response = delta @ negative_inverse(terms.jacobian, units)
    if groups is None:
        covariance = response @ terms.second_moment @ response.T / len(x)
    else:
        covariance = summed_squares(checked_psi(function, x, theta) @ response.T / len(x), groups)[0]
    if not np.isfinite(covariance).all():
        raise robfw.NotApplicable("the covariance is not finite")
    return Sandwich(names, (covariance + covariance.T) / 2, terms.reliable, terms.freedom)


def _terms_of_psi(
    function: robfw.EstimatingFunction,
    x: Floats,
    fit: robfw.Fit,
    theta: Floats,
    units: Floats,
    gradients: dict[str, Floats],
) -> robfw.SampleExpectations:
    """`gradients` has each wanted parameter's derivative in theta."""
    n, psi = len(x), checked_psi(function, x, theta)
    weights, second_moment, freedom = np.full(n, 1 / n), psi.T @ psi / n, {}
    if isinstance(function, robfw.PiecewiseFunction):
        surfaces = surface_terms(function, x, theta, units)
        jacobian = volume_term(function, x, weights, theta, units) + surfaces.sum(axis=0)
        freedom = _freedom(jacobian, surfaces, second_moment, units, gradients)
        is_determined = min(freedom.values(), default=np.inf) >= _SAFE_FREEDOM
    else:
        own = function.slope(x, weights, theta)
        jacobian = jacobian_by_differences(function, x, theta) if own is None else own
        is_determined = (
            fit.k <= 1
        )  # where clusters overlap, the Jacobian is a small difference of noisy terms
    if function.fixed_point_of and not instability(jacobian, units, function.fixed_point_of) < 0:
        raise robfw.NotApplicable("the rows do not show that the fit is an isolated optimum")
    influence = psi @ negative_inverse(jacobian, units).T
    errors = np.hypot.reduce(influence, axis=0) / n
    rounding = _ROUNDING * units + 4 * np.spacing(np.abs(theta))
    if not (np.abs(influence.mean(axis=0)) <= _SOLVED * errors + rounding).all():
        raise robfw.NotApplicable(
            "the fit does not solve the estimating equations, as after a small-sample correction"
        )
    reliable = is_determined and n >= _ROWS_PER_PARAMETER * len(theta)
    return robfw.SampleExpectations(
        second_moment=second_moment, jacobian=jacobian, reliable=reliable, freedom=freedom
    )


def _freedom(
    jacobian: Floats, surfaces: Floats, second_moment: Floats, units: Floats, gradients: dict[str, Floats]
) -> dict[str, float]:
    """Satterthwaite's degrees of freedom, by a jackknife of each variance over the groups' surfaces."""
    groups, delta = len(surfaces), np.array(list(gradients.values()))
    changes = (surfaces.mean(axis=0) - surfaces) * groups / (groups - 1)
    responses = np.array([delta @ negative_inverse(jacobian + change, units) for change in changes])
    noise = (groups - 1) * np.log((responses @ second_moment * responses).sum(axis=2)).var(axis=0)
    return {
        name: max(2 / each, 1.0) for name, each in zip(gradients, noise.tolist(), strict=True) if each > 0
    }
