"""The contaminated fit against the clean one."""

from typing import ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.problems.alignment import discrepancy
from robfw_builtin.problems.clustering import center_shifts
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.parameters import require_of_interest
from robfw_builtin.problems.partitions import Similarity, require_partition


class Displacement(MatchingMeasure):
    """How far contamination moves the fit, and each centre of a clustering.

    A lost centre moves infinitely far. Without clusters, `max_shift` is the problem's discrepancy.
    """

    name = "displacement"
    accepts = ("missing", "weights", "groups")
    headline = ("max_shift",)
    declared_quantities: ClassVar = {
        "max_shift": robfw.Quantity(title="greatest shift", better="lower", low=0),
        "*shift": robfw.Quantity(better="lower", low=0),
    }

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        problem = robfw.problem_of(trial.estimator)
        require_of_interest(problem, trial.clean_fit)
        before, after = trial.clean_fit.centers, trial.fit.centers
        if not problem.has_clusters or before is None or after is None:
            require_of_interest(problem, trial.fit)
            return {"max_shift": discrepancy(problem, trial.fit, trial.clean_fit.parameters)}
        shifts = center_shifts(after, before)
        numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
        each = {f"shift[{j}]": shifts[label] for label, j in numbers.items()}
        return {"max_shift": shifts.max(), "mean_shift": shifts.mean(), **each}


class ClusterSimilarity(MatchingMeasure):
    """Each clean cluster's best match after contamination, by Hennig's gamma and by Jaccard's coefficient."""

    name = "cluster_similarity"
    accepts = ("missing", "weights", "groups")
    headline = ("min_gamma",)
    declared_quantities: ClassVar = {
        "min_gamma": robfw.Quantity(title="least gamma", better="higher", low=0, high=1),
        "min_jaccard": robfw.Quantity(title="least Jaccard match", better="higher", low=0, high=1),
        "gamma": robfw.Quantity(better="higher", low=0, high=1),
        "jaccard": robfw.Quantity(title="Jaccard match", better="higher", low=0, high=1),
        "dissolved": robfw.Quantity(title="clusters dissolved", better="lower", low=0),
    }

    def check(self, combination: robfw.Combination) -> None:
        require_partition(combination.estimator)

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        require_partition(trial.estimator, trial.clean_fit)
        similarity = Similarity.of(trial.clean_fit.labels, trial.sample.origin, trial.fit.labels)
        if not len(similarity.clusters):
            raise robfw.NotApplicable("the clean fit has no cluster")
        numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
        values: dict[str, float] = {"dissolved": int(np.sum(similarity.dissolved()))}
        for name, best in ("gamma", similarity.gamma()), ("jaccard", similarity.jaccard()):
            values[f"min_{name}"] = best.min()
            values |= {f"{name}[{numbers[label]}]": best[i] for i, label in enumerate(similarity.clusters)}
        return values
