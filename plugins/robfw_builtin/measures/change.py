"""The contaminated fit against the clean one."""

import math

import numpy as np

import robfw
from robfw_builtin.measures.numbering import MatchingMeasure, cluster_numbers, match_centers
from robfw_builtin.measures.partitions import Similarity


class Displacement(MatchingMeasure):
    """How far contamination moves each centre of the clean fit. A lost centre moves infinitely far."""

    name = "displacement"
    headline = ("max_shift",)

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        before, after = trial.clean_fit.centers, trial.fit.centers
        if before is None or after is None or not len(before):
            raise robfw.NotApplicable("the estimator gives no centres")
        shifts = np.full(len(before), np.inf)
        for center, partner in zip(after, match_centers(after, before), strict=True):
            if partner >= 0:
                shifts[partner] = math.dist(center, before[partner])
        numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
        each = {f"shift[{j}]": shifts[label] for label, j in numbers.items()}
        return {"max_shift": shifts.max(), "mean_shift": shifts.mean(), **each}


class ClusterSimilarity(MatchingMeasure):
    """Each clean cluster's best match after contamination, by Hennig's gamma and by Jaccard's coefficient."""

    name = "cluster_similarity"
    headline = ("min_gamma",)

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        similarity = Similarity.of(trial.clean_fit.labels, trial.sample.origin, trial.fit.labels)
        if not len(similarity.clusters):
            raise robfw.NotApplicable("the clean fit has no cluster")
        numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
        values: dict[str, float] = {"dissolved": int(np.sum(similarity.dissolved()))}
        for name, best in ("gamma", similarity.gamma()), ("jaccard", similarity.jaccard()):
            values[f"min_{name}"] = best.min()
            values |= {f"{name}[{numbers[label]}]": best[i] for i, label in enumerate(similarity.clusters)}
        return values
