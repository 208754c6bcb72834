"""The covariance of a Z-estimator from one sample: the sandwich of Huber (1967)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.inference.differences import jacobian_by_differences, natural_units
from robfw_builtin.numerics.newton import negative_inverse
from robfw_builtin.theory.function import checked_psi, reported_at, theta_of

_ROWS_PER_PARAMETER = 20  # with fewer, the sandwich is known to be too small
_SOLVED = 0.25  # the Newton step that a fit may leave, in standard errors


class Sandwich(NamedTuple):
    covariance: Floats  # of the estimates
    reliable: bool
    freedom: Mapping[str, float]


def sandwich(function: robfw.EstimatingFunction, x: Floats, fit: robfw.Fit, names: list[str]) -> Sandwich:
    """For these parameters of a fit of x. Raises NotApplicable, with the reason, where it does not hold."""
    function = function.tuned_to(x)
    theta = theta_of(function, fit)
    function.check(theta)
    units = natural_units(function, x, theta) if (own := function.units(theta)) is None else own
    reported, delta, _ = reported_at(function, theta, units)
    if missing := [name for name in names if name not in reported]:
        raise robfw.NotApplicable(f"the estimating function does not have {missing[0]}")

    terms = function.sample_expectations(x, fit)
    if terms is None:
        terms = _smooth_terms(function, x, fit, theta, units)
    response = delta[[list(reported).index(name) for name in names]] @ negative_inverse(terms.jacobian, units)
    covariance = response @ terms.second_moment @ response.T / len(x)
    if not np.isfinite(covariance).all():
        raise robfw.NotApplicable("the covariance is not finite")
    return Sandwich((covariance + covariance.T) / 2, terms.reliable, terms.freedom)


def _smooth_terms(
    function: robfw.EstimatingFunction, x: Floats, fit: robfw.Fit, theta: Floats, units: Floats
) -> robfw.SampleExpectations:
    n, psi = len(x), checked_psi(function, x, theta)
    jacobian = function.slope(x, np.full(n, 1 / n), theta)
    if jacobian is None:
        jacobian = jacobian_by_differences(function, x, theta)
    influence = psi @ negative_inverse(jacobian, units).T
    errors = np.hypot.reduce(influence, axis=0) / n
    if not (np.abs(influence.mean(axis=0)) <= _SOLVED * errors + 4 * np.spacing(np.abs(theta))).all():
        raise robfw.NotApplicable("the fit does not solve the estimating equations, as under a constraint")
    # Where clusters overlap, the Jacobian is a small difference of noisy terms.
    reliable = fit.k <= 1 and n >= _ROWS_PER_PARAMETER * len(theta)
    return robfw.SampleExpectations(second_moment=psi.T @ psi / n, jacobian=jacobian, reliable=reliable)
