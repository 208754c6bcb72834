"""A population's mass within a union of balls."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.penalties import power_penalty
from robfw_builtin.estimators.trimmed_kmeans.theory.equations import TrimmedEquations
from robfw_builtin.theory.expectation import Equations

_ALPHA = 0.5  # any will do: the last column of psi is 1 - alpha less the zone's indicator
_RAYS_IN_PLANE = 256  # of a rule in up to two columns, where evenly spaced rays converge fast
_RAYS = 2048  # in more columns, where they are quasi-random
_WIDENING = 1 + 1e-14  # so that a point mass that sets the radius is inside, however its distance rounds


def mass_within(population: robfw.Population, centers: Floats, radius: float) -> tuple[float, float]:
    """The mass, and the gap between two independent rules as a measure of its error."""
    centers = np.unique(centers, axis=0)
    function = TrimmedEquations(len(centers), population.columns, _ALPHA, power_penalty(2.0))
    theta, size = np.append(centers, radius * _WIDENING), _RAYS_IN_PLANE if population.columns <= 2 else _RAYS
    equations = Equations(function, population, np.ones(len(theta)))
    with np.errstate(all="ignore"):  # in the sums that are not needed here
        one, other = (
            1 - _ALPHA - equations.moments(theta, robfw.Rule(size, 0, seed), jacobian=False).mean[-1]
            for seed in (0, 1)
        )
    return float(np.clip((one + other) / 2, 0, 1)), float(abs(one - other))
