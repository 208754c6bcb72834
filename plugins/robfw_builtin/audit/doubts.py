"""Reasons to think that a recommended cluster is not one kind of row."""

import warnings
from dataclasses import dataclass

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.evidence import DECISIVE, SMALL_GROUP, Alternative
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.model_based.tuning.spread import evenly_spread
from robfw_builtin.numerics.ordering import row_order
from robfw_builtin.problems.partitions import Similarity

_MOST_RIVALS = 2
_MOST_ROWS = 1000  # in more, any real cluster is shown not to be Normal
_ROWS_PER_COLUMN = 8  # in fewer, a second Normal can win by a chance pattern
_TOTAL_EFFORT = 3.0  # that the clusters share in their searches for a second Normal, so that many are quick
_LEAST_PART = 0.1  # a second Normal with fewer of the rows is a tail


@dataclass(frozen=True)
class Doubts:
    rivals: list[Alternative]  # other numbers of distinct clusters that are nearly as good, the best first
    passed_over: Alternative | None  # the best with a higher BIC but a fault, if that is worth a word
    split_by: dict[int, int]  # for a cluster, the k of the best rival that splits it
    lopsided: list[int]  # clusters that two Normals fit far better: skewed, or two kinds that overlap
    long_tailed: list[int]  # likewise, where the second Normal is only a tail


def doubts_about(found: Clustering) -> Doubts:
    evidence = found.evidence
    others = (each for each in evidence.alternatives if each.k != found.k and each.fault != SMALL_GROUP)
    ranked = sorted(others, key=lambda each: -each.lead)
    rivals = [each for each in ranked if not each.fault and each.lead > -evidence.margin][:_MOST_RIVALS]
    # Before a user is told that there are no clusters, even a slight lead is worth a word.
    bar = evidence.margin if found.k > 1 else 0.0
    passed_over = next((each for each in ranked if each.fault and each.k > found.k and each.lead > bar), None)
    weighed = found.labels[~found.set_aside][evidence.rows]
    split_by = {j: each.k for each in reversed(rivals) for j in split_clusters(weighed, each.labels)}
    effort = min(1.0, _TOTAL_EFFORT / found.k)
    parts = {j: _second_normal(found.unrounded[found.labels == j], effort) for j in range(found.k)}
    return Doubts(
        rivals,
        passed_over,
        split_by,
        lopsided=[j for j, share in parts.items() if share >= _LEAST_PART],
        long_tailed=[j for j, share in parts.items() if 0 < share < _LEAST_PART],
    )


def split_clusters(labels: Ints, others: Ints) -> list[int]:
    """The clusters that hold most of the rows of each of two or more of another labelling's."""
    merged = Similarity.of(others, np.arange(len(labels)), labels).merged()
    return [int(np.bincount(labels[np.isin(others, parts) & (labels >= 0)]).argmax()) for parts in merged]


def _second_normal(x: Floats, effort: float) -> float:
    """The share of these rows that a second Normal takes, if it fits them decisively better, or else 0."""
    if len(x) > _MOST_ROWS:
        x = x[row_order(x)[evenly_spread(len(x), _MOST_ROWS)]]
    if len(np.unique(x, axis=0)) < _ROWS_PER_COLUMN * (x.shape[1] + 2):
        return 0.0
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of few rows: the BIC allows for it
        models = (
            Mixture(k=1, covariance="full"),
            Mixture(k=2, covariance="tied", effort=effort),
            Mixture(k=2, covariance="full", effort=effort),
        )
        one, *twos = (each.fit(x, np.random.default_rng(0)) for each in models)
    two = max(twos, key=lambda each: each.extras["bic"])
    assert two.weights is not None
    return float(two.weights.min()) if two.extras["bic"] > one.extras["bic"] + DECISIVE else 0.0
