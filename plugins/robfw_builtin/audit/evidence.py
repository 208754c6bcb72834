"""How well each number of clusters near the recommended one fits."""

import math
from dataclasses import dataclass

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.covariances import scatter_parameters, trusted
from robfw_builtin.estimators.mixture.fitting import MixtureFitting
from robfw_builtin.estimators.mixture.overlap import are_distinct
from robfw_builtin.estimators.mixture.pilot import Pilot, fit_pilot

DECISIVE = 10.0
"""A lead in BIC that Kass and Raftery (1995) call very strong evidence."""

_FEWER, _MORE = 3, 2  # clusters, on each side of the recommended number
_CLOSE_SHARE = 0.25  # of the BIC's price for a cluster, since its error grows with the parameters


@dataclass(frozen=True)
class Alternative:
    """The best mixture of k heavy-tailed clusters with noise, as the mixture's pilot fits it."""

    k: int
    lead: float  # in BIC, over the recommended number
    is_distinct: bool  # whether every two clusters have a valley between them, or differ greatly in spread
    labels: Ints  # of the rows that were weighed


@dataclass(frozen=True)
class Evidence:
    rows: Ints  # those that were weighed
    alternatives: list[Alternative]  # by k, with the recommended one among them
    margin: float  # a BIC within this of the best is nearly as good


def weigh(x: Floats, fitting: MixtureFitting, favourite: int) -> Evidence:
    """For one cluster, and for the numbers near the fit's and near `favourite`."""
    if (own := fitting.pilot) is None:
        return Evidence(np.arange(len(x)), [], DECISIVE)
    # A richer scatter may suit fewer clusters, and a poorer one more.
    richer = trusted(["tied", "full"], *x.shape) if x.shape[1] > 1 else ()
    covariances = list(dict.fromkeys([own.covariance, *richer]))
    near = (range(max(k - _FEWER, 1), k + _MORE + 1) for k in (own.fit.k, favourite))
    pilots: dict[int, Pilot] = {own.fit.k: own}
    for k in sorted({1}.union(*near)):
        pilot = fit_pilot(fitting.arrangement.x, fitting.given.spread, k, k, covariances, False)
        if pilot and pilot.fit.k == k and (k not in pilots or pilot.merit > pilots[k].merit):
            pilots[k] = pilot
    alternatives = [
        Alternative(
            k, 2 * (each.merit - pilots[own.fit.k].merit), are_distinct(each.x, each.fit), each.fit.labels
        )
        for k, each in sorted(pilots.items())
    ]
    n, p = own.x.shape
    price = p + 2 + scatter_parameters(own.covariance, 2, p) - scatter_parameters(own.covariance, 1, p)
    rows = fitting.arrangement.rows[own.rows]
    return Evidence(rows, alternatives, max(DECISIVE, _CLOSE_SHARE * price * math.log(n)))
