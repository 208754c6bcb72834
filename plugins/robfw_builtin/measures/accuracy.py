"""The fit against the truth."""

import numpy as np

import robfw
from robfw_builtin.measures.numbering import MatchingMeasure, squared_distances
from robfw_builtin.measures.partitions import adjusted_rand, best_agreement

_NO_TRUTH = "the data have no true labels"


class Accuracy(MatchingMeasure):
    """How well the fit recovers the true clusters, outliers and centres."""

    name = "accuracy"
    headline = ("adjusted_rand", "center_squared_error")

    def check(self, combination: robfw.Combination) -> None:
        if combination.data.has_labels() is False:
            raise robfw.NotApplicable(_NO_TRUTH)

    def evaluate(self, trial: robfw.Trial) -> dict[str, float | None]:
        truth = trial.sample.labels
        if truth is None:
            raise robfw.NotApplicable(_NO_TRUTH)
        fit = trial.fit
        outlier, flagged = truth < 0, fit.labels < 0
        caught = int(np.sum(outlier & flagged))
        right = best_agreement(truth, fit.labels)
        clean_kept = int(np.sum(~outlier & ~flagged))
        values = {
            "adjusted_rand": adjusted_rand(truth, fit.labels),
            "misclassification": _share(len(truth) - right - caught, len(truth)),
            "misclassification_kept": _share(clean_kept - right, clean_kept),
            "clean_trimmed": _share(int(np.sum(~outlier & flagged)), int(np.sum(~outlier))),
            "outlier_precision": _share(caught, int(np.sum(flagged))),
            "outlier_recall": _share(caught, int(np.sum(outlier))),
        }
        if fit.centers is not None and trial.sample.centers is not None:
            values["center_squared_error"] = _center_error(trial.sample.centers, fit.centers)
        return values


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _center_error(true: robfw.Floats, fitted: robfw.Floats) -> float | None:
    """The least sum of squared distances, each true centre having a fitted one of its own."""
    from scipy.optimize import linear_sum_assignment

    if len(fitted) < len(true):
        return None
    costs = squared_distances(true, fitted)
    return float(costs[linear_sum_assignment(costs)].sum())
