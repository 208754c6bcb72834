"""The choice of floor and noise density in Appendix A.1 of Hennig (2004)."""

import functools
import math

import numpy as np

import robfw
from robfw_builtin.estimators.model_based.families import Family

# The appendix calls this the chance of at least one outlier. Its figures follow only from the chance of none.
_NO_OUTLIER = 0.95
_LEAST_ROWS = 5  # a smaller sample has too few quantiles to show an outlier, so it gets this one's floor
_CONTOUR = 0.95  # the share of the widest cluster that is denser than the noise, as in the appendix
_LEAST_LOG_FLOOR = -50  # where a spike is sure to pay, which brackets the root
_TOLERANCE = 1e-10  # of EM and of the root, far below the digits that the appendix prints
_ITERATIONS = 100  # of EM, which starts almost at its maximum


@functools.lru_cache(maxsize=4096)
def floor_share(n: int) -> float:
    """c0: the floor at which the BIC is torn about giving a borderline outlier a component of its own."""
    from scipy import optimize, special

    from robfw_builtin.estimators.model_based.em.model import NORMAL, Problem
    from robfw_builtin.estimators.model_based.em.squarem import Stopping, local_maximum
    from robfw_builtin.estimators.model_based.search.groups import group_moments

    n = max(n, _LEAST_ROWS)
    outlier = -special.ndtri(-math.expm1(math.log(_NO_OUTLIER) / n) / 2)
    columns = np.append(special.ndtri(np.arange(1, n) / n), outlier)[None]
    one_component = -n / 2 * (math.log(2 * math.pi * columns.var()) + 1)
    start = group_moments(columns, np.arange(n), np.arange(n) // (n - 1), 3)
    log_peak = Family("normal", 0.0, 1).log_peak

    def advantage(log_floor: float) -> float:
        problem = Problem(columns, NORMAL, 0.0, log_peak, math.exp(2 * log_floor))
        two_components = local_maximum(problem, start, Stopping(_ITERATIONS, _TOLERANCE)).value
        return float(two_components - one_component - 3 / 2 * math.log(n))  # a component has 3 parameters

    return math.exp(optimize.brentq(advantage, _LEAST_LOG_FLOOR, 0, xtol=_TOLERANCE))


def log_improper_density(family: Family, scales: robfw.Floats) -> float:
    """The density on the contour that holds 95% of the widest cluster, which has these scales."""
    edge = np.array(family.radius_holding(_CONTOUR))
    return family.log_peak - float(family.rho(edge) + np.log(scales).sum())
