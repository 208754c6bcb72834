"""The other methods, with the recommended number of clusters, and how far they agree."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.doubts import split_clusters
from robfw_builtin.audit.phrases import METHODS
from robfw_builtin.audit.progress import note_step
from robfw_builtin.estimators.model_based.tuning.pilot import is_costly
from robfw_builtin.problems.partitions import Similarity, cross_table

_USUAL_RATIO = 12.0  # tclust's default
_COSTLY_EFFORT = 0.5  # of tclust on a costly table: its best value must be reached twice, not four times


@dataclass(frozen=True)
class Opinion:
    """One method's clusters, numbered like the recommended ones that they overlap most."""

    labels: Ints
    agreement: float  # the share of the recommended clusters' rows that it does not put in another cluster
    joined: list[Ints]
    split: list[int]


def estimator_settings(found: Clustering, units: Floats, alpha: float) -> dict[str, dict[str, Any]]:
    """tclust gets room for the spreads that the mixture saw, or its constraint alone would make it differ."""
    assert found.fit.scatters is not None
    variances = np.linalg.eigvalsh(found.fit.scatters / units / units[:, None])
    needed = min(2 * variances.max() / max(variances.min(), 1e-300), 1e11)
    return {
        "kmeans": {"k": found.k},
        "trimmed_kmeans": {"k": found.k, "alpha": alpha},
        "tclust": {
            "k": found.k,
            "alpha": alpha,
            "eigenvalue_ratio": max(_USUAL_RATIO, float(f"{needed:.2g}")),
        }
        | ({"effort": _COSTLY_EFFORT} if is_costly(found.x, found.k) else {}),
    }


def outlier_share(found: Clustering) -> float:
    """Rounded up to three digits, so that trimming it sets as many rows aside."""
    if not (share := float(found.is_outlier.mean())):
        return 0.0
    digits = 2 - math.floor(math.log10(share))
    return min(math.ceil(round(share * 10**digits, 6)) / 10**digits, 0.5)


def opinion(name: str, settings: dict[str, Any], x: Floats, labels: Ints, seed: int) -> Opinion | str:
    """Or why the method cannot be fitted."""
    note_step(f"comparing the clusters with those of {METHODS[name]}")
    try:
        with warnings.catch_warnings(
            action="ignore", category=UserWarning
        ):  # the mixture has told of few rows
            own = robfw.estimator(name, **settings).fit(x, np.random.default_rng(seed)).labels
    except robfw.InputError as error:
        return str(error)
    numbers = np.arange(settings["k"])
    rows, columns = linear_sum_assignment(cross_table(own, labels, numbers, numbers), maximize=True)
    own = np.append(columns[np.argsort(rows)], -1)[own]
    clustered = labels >= 0
    agreement = float(np.mean((own == labels)[clustered] | (own < 0)[clustered]))
    joined = Similarity.of(labels, np.arange(len(x)), own).merged()
    return Opinion(own, agreement, joined, split_clusters(labels, own))
