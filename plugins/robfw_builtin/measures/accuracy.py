"""The fit against the truth."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.problems.alignment import discrepancy, truth_of_interest
from robfw_builtin.problems.location import relative_eigenvalues
from robfw_builtin.problems.matching import squared_distances
from robfw_builtin.problems.parameters import require_of_interest, stem_of
from robfw_builtin.problems.partitions import adjusted_rand, best_agreement, require_partition
from robfw_builtin.problems.regression import linear_predictor

_NO_TRUTH = "the data have no true labels"
_ROUNDING = 1e-14  # of the greatest eigenvalue: a smaller one cannot be told from 0


class Accuracy(MatchingMeasure):
    """How well the fit recovers the true clusters, outliers and centres, or another problem's parameters."""

    name = "accuracy"
    accepts = ("missing", "weights", "groups")
    headline = ("adjusted_rand", "center_squared_error", "slope_squared_error", "discrepancy")
    declared_quantities: ClassVar = {
        "adjusted_rand": robfw.Quantity(title="adjusted Rand index", better="higher", low=-0.5, high=1),
        "misclassification": robfw.Quantity(title="misclassification rate", better="lower", low=0, high=1),
        "misclassification_kept": robfw.Quantity(
            title="misclassification of kept rows", better="lower", low=0, high=1
        ),
        "clean_trimmed": robfw.Quantity(title="share of clean rows trimmed", better="lower", low=0, high=1),
        "outlier_*": robfw.Quantity(better="higher", low=0, high=1),
        "*_squared_error": robfw.Quantity(better="lower", low=0, logarithmic=True),
        "discrepancy": robfw.Quantity(better="lower", low=0),
        "prediction_error": robfw.Quantity(
            title="mean squared error of prediction", better="lower", low=0, logarithmic=True
        ),
        "kl_divergence": robfw.Quantity(
            title="Kullback-Leibler divergence", better="lower", low=0, logarithmic=True
        ),
        "condition_number": robfw.Quantity(better="lower", low=1, logarithmic=True),
    }

    @classmethod
    def headline_among(cls, stored: Sequence[str]) -> list[str]:
        """Beside a basis, the centre is not what is of interest."""
        aside = "center_squared_error" if "basis_squared_error" in stored else None
        return [name for name in super().headline_among(stored) if name != aside]

    def check(self, combination: robfw.Combination) -> None:
        if robfw.problem_of(combination.estimator).has_clusters and combination.data.has_labels() is False:
            raise robfw.NotApplicable(_NO_TRUTH)

    def evaluate(self, trial: robfw.Trial) -> dict[str, float | None]:
        problem, sample = robfw.problem_of(trial.estimator), trial.sample
        if problem.has_clusters:
            return _of_clustering(trial)
        fit = trial.fit
        require_of_interest(problem, fit)
        if (truth := truth_of_interest(problem, sample, fit)) is None:
            raise robfw.NotApplicable("the data do not give true values of the parameters of interest")
        outlier = (sample.origin if sample.labels is None else sample.labels) < 0
        flags = {} if fit.labels is None else _of_flags(outlier, fit.labels < 0)
        return {
            "discrepancy": discrepancy(problem, fit, truth),
            **_squared_errors(problem, fit, truth),
            **(_of_scatter(fit.parameters["scatters"], truth["scatters"]) if "scatters" in truth else {}),
            **(_of_prediction(problem, fit, trial.clean) if problem.has_response else {}),
            **flags,
        }


def _squared_errors(problem: robfw.Problem, fit: robfw.Fit, truth: robfw.Parameters) -> dict[str, float]:
    """Of each parameter whose true value is known, summed over its entries."""
    aligned = problem.align(fit.parameters, truth)
    with np.errstate(over="ignore"):
        return {
            f"{stem_of(name)}_squared_error": float(np.square(aligned[name] - true).sum())
            for name, true in truth.items()
        }


def _of_scatter(fitted: robfw.Floats, true: robfw.Floats) -> dict[str, float]:
    """From the eigenvalues of the fitted scatter in the true one's units, so no column's units matter.

    The divergence is that of a Normal with the fitted scatter from one with the true scatter.
    """
    try:
        [values] = map(relative_eigenvalues, fitted, true)
    except (robfw.NotApplicable, ValueError):  # the true one is singular, or there are several
        return {}
    if values[0] > _ROUNDING * values[-1]:
        divergence = float((values - 1 - np.log(values)).sum() / 2)
        return {"kl_divergence": divergence, "condition_number": float(values[-1] / values[0])}
    is_swamped = _ROUNDING * values[-1] > 1  # then the lost eigenvalues' logarithms would add nothing
    return {
        "kl_divergence": float(values.sum() / 2) if is_swamped else math.inf,
        "condition_number": math.inf,
    }


def _of_prediction(problem: robfw.Problem, fit: robfw.Fit, clean: robfw.Sample) -> dict[str, float]:
    """The mean squared difference between the fitted and the true mean response, at the clean carriers."""
    truth = {name.removeprefix("mean_"): each for name, each in clean.parameters.items()}  # as under skew
    carriers, both = clean.x[:, :-1], (fit.parameters, truth)
    carriers = carriers[~np.isnan(carriers).any(axis=1)]
    if not len(carriers) or any(np.shape(each.get("slope", 0.0)) != carriers.shape[1:] for each in both):
        return {}
    mean_response = getattr(problem, "mean_response", np.asarray)
    own = getattr(fit, "mean_response", None) or mean_response  # as a probit has
    with np.errstate(over="ignore", invalid="ignore"):
        fitted, true = (linear_predictor(each, carriers) for each in both)
        error = float(np.square(own(fitted) - mean_response(true)).mean())
    return {"prediction_error": math.inf if math.isnan(error) else error}


def _of_clustering(trial: robfw.Trial) -> dict[str, float | None]:
    truth, true_centers = trial.sample.labels, trial.sample.centers
    if truth is None:
        raise robfw.NotApplicable(_NO_TRUTH)
    fit, values = trial.fit, {}
    if fit.centers is not None and true_centers is not None:
        values["center_squared_error"] = _center_error(true_centers, fit.centers)
        if fit.labels is None:
            return values
    require_partition(trial.estimator, fit)
    outlier, flagged = truth < 0, fit.labels < 0
    right, clean_kept = best_agreement(truth, fit.labels), int(np.sum(~outlier & ~flagged))
    return {
        "adjusted_rand": adjusted_rand(truth, fit.labels),
        "misclassification": _share(len(truth) - right - int(np.sum(outlier & flagged)), len(truth)),
        "misclassification_kept": _share(clean_kept - right, clean_kept),
        **_of_flags(outlier, flagged),
        **values,
    }


def _of_flags(outlier: np.ndarray, flagged: np.ndarray) -> dict[str, float | None]:
    caught = int(np.sum(outlier & flagged))
    return {
        "clean_trimmed": _share(int(np.sum(~outlier & flagged)), int(np.sum(~outlier))),
        "outlier_precision": _share(caught, int(np.sum(flagged))),
        "outlier_recall": _share(caught, int(np.sum(outlier))),
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _center_error(true: robfw.Floats, fitted: robfw.Floats) -> float | None:
    """The least sum of squared distances, each true centre having a fitted one of its own."""
    from scipy.optimize import linear_sum_assignment

    if len(fitted) < len(true):
        return None
    costs = squared_distances(true, fitted)
    return float(costs[linear_sum_assignment(costs)].sum())
