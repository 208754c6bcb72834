"""How well each number of clusters near the recommended one fits."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.audit.progress import note_step
from robfw_builtin.estimators.model_based.covariances import scatter_parameters, trusted
from robfw_builtin.estimators.model_based.mixture.fitting import MixtureFitting
from robfw_builtin.estimators.model_based.tuning.overlap import are_distinct
from robfw_builtin.estimators.model_based.tuning.pilot import Pilot, fit_pilot, is_costly, pilots_near
from robfw_builtin.problems.partitions import clusters_in

DECISIVE = 10.0
"""A lead in BIC that Kass and Raftery (1995) call very strong evidence."""

NO_GAP = "no clear gap parts some of its clusters"
SMALL_GROUP = "one of its clusters is only a small group"

_SMALL_ROWS, _SMALL_SHARE = 30, 0.05
_FEWER, _MORE = 3, 2  # clusters, on each side of the recommended number
_CLOSE_SHARE = 0.25  # of the BIC's price for a cluster, since its error grows with the parameters


@dataclass(frozen=True)
class Alternative:
    """The best mixture of k heavy-tailed clusters with noise, as the mixture's pilot fits it."""

    k: int
    lead: float  # in BIC, over the recommended number
    fault: str  # why it cannot be recommended whatever its lead, or nothing
    labels: Ints  # of the rows that were weighed


@dataclass(frozen=True)
class Evidence:
    rows: Ints = field(default_factory=lambda: np.arange(0))  # those that were weighed
    alternatives: tuple[Alternative, ...] = ()  # by k, with the recommended one among them
    margin: float = DECISIVE  # a BIC within this of the best is nearly as good

    def ranked(self, first: int) -> list[int]:
        """`first` and the numbers with no fault, by their leads. A greater one must lead it decisively."""
        able = [each for each in self.alternatives if each.k == first or not each.fault]
        ranked = sorted(able, key=lambda each: DECISIVE * (each.k > first) - each.lead)
        return list(dict.fromkeys([*(each.k for each in ranked), first]))

    def with_fault(self, k: int, fault: str) -> Self:
        marked = (replace(each, fault=fault) if each.k == k else each for each in self.alternatives)
        return replace(self, alternatives=tuple(marked))

    def seen_from(self, k: int) -> Self:
        """With this number as the recommended one."""
        own = next((each.lead for each in self.alternatives if each.k == k), 0.0)
        shifted = (replace(each, lead=each.lead - own) for each in self.with_fault(k, "").alternatives)
        return replace(self, alternatives=tuple(shifted))

    def outdoing(self) -> Alternative | None:
        """The best of those that lead decisively by more than a small group, whatever else is their fault."""
        leading = (each for each in self.alternatives if each.lead > DECISIVE and each.fault != SMALL_GROUP)
        return max(leading, key=lambda each: each.lead, default=None)


def least_cluster(rows: int) -> float:
    """A component with fewer rows is a group of outliers."""
    return min(_SMALL_ROWS, _SMALL_SHARE * rows)


def weigh(x: Floats, fitting: MixtureFitting, favourite: int) -> Evidence:
    """For one cluster, and for the numbers near the fit's and near `favourite`."""
    if (own := fitting.tuner.pilot) is None:
        return Evidence(np.arange(len(x)))
    # A richer scatter may suit fewer clusters, and a poorer one more.
    richer = trusted(["tied", "full"], *x.shape) if x.shape[1] > 1 else ()
    covariances = list(dict.fromkeys([own.covariance, *richer]))
    near = (range(max(k - _FEWER, 1), k + _MORE + 1) for k in (own.fit.k, favourite))
    pilots: dict[int, Pilot] = {own.fit.k: own}
    counts = sorted({1}.union(*near))
    note_step("weighing other numbers of clusters")
    if is_costly(own.x, own.fit.k):
        others = pilots_near(own, counts, covariances)
    else:
        searched = {
            k: fit_pilot(fitting.form.x, fitting.given.spread, k, k, covariances, False) for k in counts
        }
        others = [each for k, each in searched.items() if each and each.fit.k == k]
    for each in others:
        if each.fit.k not in pilots or each.merit > pilots[each.fit.k].merit:
            pilots[each.fit.k] = each
    alternatives = tuple(
        Alternative(
            k,
            2 * (each.merit - pilots[own.fit.k].merit),
            _fault(each, pilots.get(favourite, own)),
            each.fit.labels,
        )
        for k, each in sorted(pilots.items())
    )
    n, p = own.x.shape
    price = p + 2 + scatter_parameters(own.covariance, 2, p) - scatter_parameters(own.covariance, 1, p)
    rows = fitting.form.row_order[own.rows]
    return Evidence(rows, alternatives, max(DECISIVE, _CLOSE_SHARE * price * math.log(n)))


def _fault(pilot: Pilot, favourite: Pilot) -> str:
    """Noise has few parameters, so it can win the BIC with rows that the favourite showed to be a cluster."""
    lost = (
        np.mean(pilot.fit.labels[favourite.fit.labels == j] < 0) for j in clusters_in(favourite.fit.labels)
    )
    if max(lost, default=0) > 0.5:
        return "it takes a whole cluster for noise"
    sizes = np.bincount(pilot.fit.labels + 1, minlength=pilot.fit.k + 1)[1:]
    if pilot.fit.k > 1 and sizes.min() < least_cluster(len(pilot.x)):
        return SMALL_GROUP
    return "" if are_distinct(pilot.x, pilot.fit) else NO_GAP
