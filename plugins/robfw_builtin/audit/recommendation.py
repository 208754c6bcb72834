"""Which clustering an audit recommends.

Every test that could speak against a clustering is made here, before it is chosen. So a verdict has only a
clustering that passed them all to tell of, unless the user asked for its number of clusters.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from robfw import Floats
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.evidence import DECISIVE, NO_GAP, SMALL_GROUP, Evidence, least_cluster
from robfw_builtin.audit.mixtures import SURPLUS_SHARE, Mixtures
from robfw_builtin.audit.partitions import Partitions
from robfw_builtin.audit.suitability import is_mostly_outliers, missed_cluster, objection_to

SecondFit: TypeAlias = Callable[[Clustering], tuple[int, ...]]
"""Fits the rows anew, and gives the clusters that it then lacks."""

_LEAST_LEFT = 0.5  # of the least cluster's rows: one that was just large enough may lose some as outliers


def recommend(
    raw: Floats,
    k: int | None = None,
    powers: Floats | None = None,
    scale: str = "within",
    second_fit: SecondFit = lambda _: (),
) -> Clustering:
    """A Normal mixture with noise if that suits, or else k-means. What is not given is chosen."""
    mixtures = Mixtures(raw, k, powers)
    found, objection = _with_given_k(mixtures, k) if k else _with_best_k(mixtures, second_fit)
    if reason := objection or ("" if k else missed_cluster(found)):
        partitions = Partitions(mixtures.x, mixtures.powers, scale)
        for other in partitions.that_suit(k):
            if (objection or other.k > found.k) and not second_fit(other):
                return replace(other, objection=reason)
        if objection:
            found = replace(partitions.with_clusters(k or 1), objection=objection, suits=False)
    return replace(found, unconfirmed=second_fit(found)) if k else found


def _with_given_k(mixtures: Mixtures, k: int) -> tuple[Clustering, str]:
    """And any objection to it. Clusters that it has no room for are no sign that a mixture does not suit."""
    found = mixtures.with_clusters(k)
    objection = objection_to(found)
    if objection and (is_mostly_outliers(found) or objection_to(mixtures.with_clusters(mixtures.favourite))):
        return found, objection
    return replace(found, evidence=mixtures.evidence(k)), ""


def _with_best_k(mixtures: Mixtures, second_fit: SecondFit) -> tuple[Clustering, str]:
    """The best by the BIC that has no fault. Failing any with clusters, the first objection that was met."""
    favourite, evidence = mixtures.favourite, mixtures.evidence(mixtures.favourite)
    may_touch = _outliers_are_a_cluster(mixtures.with_clusters(favourite), evidence)
    first, objections = favourite + may_touch, list[str]()
    for count in evidence.ranked(first):
        found = mixtures.with_clusters(count)
        if fault := objection_to(found):
            objections.append(fault)
        elif count == 1:
            break
        elif found.k < count or found.sizes.min() < _LEAST_LEFT * least_cluster(len(found.x)):
            fault = SMALL_GROUP
        elif found.overlaps and not (may_touch and count == first):
            fault = NO_GAP
        elif second_fit(found):
            fault = "a second fit lacks one of its clusters"
        else:
            return replace(found, evidence=evidence.seen_from(count)), ""
        evidence = evidence.with_fault(count, fault)
    cloud = replace(mixtures.with_clusters(1), evidence=evidence.seen_from(1))
    return cloud, objections[0] if objections else objection_to(cloud)


def _outliers_are_a_cluster(found: Clustering, evidence: Evidence) -> bool:
    """Whether they are many, and one more cluster would take most of them and fit far better.

    The mixture passes over a wide cluster that touches a tight one, since no valley parts them.
    """
    if not evidence.alternatives:
        return False
    is_outlier = found.is_outlier[~found.set_aside][evidence.rows]
    return bool(is_outlier.mean() > SURPLUS_SHARE) and any(
        each.k == found.k + 1 and each.lead > DECISIVE and np.mean(each.labels[is_outlier] >= 0) > 0.5
        for each in evidence.alternatives
    )
