"""The choice of floor and noise density in Appendix A.1 of Hennig (2004)."""

import functools
import math

import numpy as np

import robfw
from robfw_builtin.estimators.families import Family

# The appendix calls this the chance of at least one outlier. Its figures follow only from the chance of none.
_NO_OUTLIER = 0.95
_LEAST_ROWS = 5


@functools.lru_cache(maxsize=4096)
def floor_share(n: int) -> float:
    """c0: the floor at which the BIC is torn about giving a borderline outlier a component of its own."""
    from scipy import optimize, special

    from robfw_builtin.estimators.likelihood.climb import Pace, examine
    from robfw_builtin.estimators.likelihood.groups import group_moments
    from robfw_builtin.estimators.likelihood.model import NORMAL, Problem

    n = max(n, _LEAST_ROWS)
    outlier = -special.ndtri(-math.expm1(math.log(_NO_OUTLIER) / n) / 2)
    columns = np.append(special.ndtri(np.arange(1, n) / n), outlier)[None]
    one_component = -n / 2 * (math.log(2 * math.pi * columns.var()) + 1)
    start = group_moments(columns, np.arange(n), np.arange(n) // (n - 1), 3)
    log_peak = Family("normal", 0.0, 1).log_peak

    def advantage(log_floor: float) -> float:
        problem = Problem(
            columns, NORMAL, 0.0, log_peak, -math.inf, math.exp(2 * log_floor), math.inf, 1.0, 0
        )
        two_components = examine(problem, start, Pace(100, 1e-10, math.inf)).value
        return float(two_components - one_component - 1.5 * math.log(n))

    return math.exp(optimize.brentq(advantage, -50, 0, xtol=1e-9))


def log_improper_density(family: Family, scales: robfw.Floats) -> float:
    """The density on the contour that holds 95% of the widest cluster, which has these scales."""
    return family.log_peak - float(family.rho(np.array(family.radius_holding(0.95))) + np.log(scales).sum())
