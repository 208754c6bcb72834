"""Which rows are too far from every cluster for chance, and which of those lie together."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.cluster.hierarchy import linkage

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.components import mahalanobis
from robfw_builtin.estimators.model_based.covariances import Covariance, is_tied

FALSE_ALARMS = 0.01
"""The share of samples from Normal clusters that have an outlier."""

_LEAST_GROUP = 3
_WIDEST_GROUP = 2.0  # in spreads of a typical cluster
_CLEARANCE = 0.35  # of the quartiles past the limit: 0.2 for an exponential tail, 0.5 for a group just clear
_MOST_COLUMNS = 4  # outliers may be strewn over a few directions only, so more earn a group no credit
_MOST_LINKED = 4000  # linkage takes memory in the square of the rows


@dataclass(frozen=True)
class DistanceLaw:
    """Hotelling's law for a new row's squared distance from each fitted cluster: `factors` times an F.

    Unlike chi-squared, it allows for the error in a small cluster's centre and scatter.
    """

    columns: int
    freedom: Floats
    factors: Floats

    @classmethod
    def of(cls, x: Floats, fit: robfw.Fit, covariance: Covariance) -> "DistanceLaw":
        p, sizes = x.shape[1], np.bincount(fit.labels[fit.labels >= 0], minlength=fit.k).clip(1)
        rows = np.full(fit.k, sizes.sum()) if is_tied(covariance) else sizes
        spent = (fit.k if is_tied(covariance) else 1) + (p - 1 if covariance in ("full", "tied") else 0)
        freedom = np.maximum(rows - spent, 1.0)
        factors = p * rows / freedom * (1 + 1 / sizes)
        if is_tied(covariance):  # a shared scatter may be too narrow for one cluster
            squares = mahalanobis(x, fit) ** 2
            own = [squares[j, fit.labels == j].sum() / (sizes[j] * p) for j in range(fit.k)]
            factors *= np.maximum(own, 1)
        return cls(p, freedom, factors)

    def tail(self, distances: Floats) -> Floats:
        """For (k, n) distances, each row's chance of lying so far out in the cluster that suits it best."""
        ratios = np.square(distances.clip(max=1e140)) / self.factors[:, None]
        return np.asarray(special.fdtrc(self.columns, self.freedom[:, None], ratios).max(axis=0))

    def limits(self, tail: float) -> Floats:
        """The distance from each cluster that has this tail."""
        share = special.betaincinv(self.freedom / 2, self.columns / 2, tail)
        return np.asarray(np.sqrt(self.factors * self.freedom / self.columns * (1 / share - 1)))


def critical_tail(tails: Floats, suspects: np.ndarray) -> float:
    """The tail up to which a suspect is an outlier, by the rule of Benjamini and Hochberg (1995).

    It keeps the promise on clean data, and yet finds the inner rows of plentiful noise.
    """
    ordered = np.sort(tails[suspects])
    bars = FALSE_ALARMS * np.arange(1, len(ordered) + 1) / len(tails)
    return float(bars[ordered <= bars].max(initial=FALSE_ALARMS / len(tails)))


def tight_groups(points: Floats, remoteness: Floats, limits: Floats) -> list[Ints]:
    """The outliers that lie together, with the largest group first.

    `points` are in units of a typical cluster's scatter. `remoteness` is their distance from the nearest
    cluster, and `limits` the least that makes an outlier. A group is about as tight as a cluster, is further
    from the other outliers than chance allows, and does not crowd at the limit as a cluster's tail does.
    """
    used = np.argsort(-remoteness, kind="stable")[:_MOST_LINKED]
    if (count := len(used)) < _LEAST_GROUP:
        return []
    points, p = points[used].clip(-1e140, 1e140), points.shape[1]
    tree = linkage(points, "single")
    members = [[row] for row in range(count)]
    for left, right in tree[:, :2].astype(int).tolist():
        members.append(members[left] + members[right])

    groups, pending = [], [(len(members) - 1, math.inf)]
    while pending:
        node, gap = pending.pop()
        if len(rows := members[node]) < _LEAST_GROUP:
            continue
        left, right, link, _ = tree[node - count]
        spread = math.sqrt(np.mean(np.square(points[rows] - np.median(points[rows], axis=0))))
        ratio = (link / min(gap, np.median(remoteness[used[rows]]))) ** min(p, _MOST_COLUMNS)
        is_apart = count * _chance_of_links(len(rows) - 1, ratio) < FALSE_ALARMS
        if spread <= _WIDEST_GROUP and is_apart and not crowd_at_limit((remoteness - limits)[used[rows]]):
            groups.append(np.sort(used[rows]))
        else:
            pending += [(int(left), link), (int(right), link)]
    return sorted(groups, key=lambda rows: (-len(rows), rows[0]))


def crowd_at_limit(excesses: Floats) -> bool:
    """Whether outliers that are this far past the limit thin out from it, as a cluster's tail does."""
    inner, outer = np.quantile(excesses, [0.25, 0.75])
    return not inner > _CLEARANCE * outer


def _chance_of_links(count: int, ratio: float) -> float:
    """That so many spacings of a Poisson process are all below this multiple of one more."""
    multiples = ratio * np.arange(1, count + 1)
    return float(np.prod(multiples / (1 + multiples)))
