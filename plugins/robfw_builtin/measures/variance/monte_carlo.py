"""An estimator's variance, from its replicates."""

import collections
import contextlib
import importlib
import math
from typing import Any

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.inference.inputs import centers_of
from robfw_builtin.measures.numbering import cluster_numbers, numbered_places, places, true_centers
from robfw_builtin.measures.variance.quantities import of_each, of_pairs, of_truth
from robfw_builtin.theory.labels import align, settled_numbers
from robfw_builtin.theory.parameters import is_center, named_parameters, renumbered

_FEW = 30
_ROUNDING = 1e-12


class MonteCarloVariance(robfw.AggregateMeasure):
    """The covariance of the estimates across replicates, times the number of rows, with its standard error.

    Clusters are matched across the replicates first. If their number varies, the commonest is taken.
    """

    name = "monte_carlo_variance"
    headline = ("center_variance", "center_variance_se")

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role="monte_carlo_variance")

    def prepare(self) -> None:
        importlib.import_module("scipy.optimize")

    def collect(self, trial: robfw.Trial) -> dict[str, Any]:
        fit, x = trial.fit, trial.sample.x
        centers = centers_of(trial.estimator, fit)
        return {
            "replicate": trial.replicate,
            "shape": x.shape,
            "contaminated": trial.sample is not trial.clean,
            "parameters": named_parameters(fit) | _extra_parameters(trial.estimator, fit, x.shape[1]),
            "swamped": _is_swamped(trial, centers),
            "places": places(fit, x),
            "numbers": list(cluster_numbers(trial, fit, x).values()),
            "reference": numbered_places(trial, fit, x).tolist(),
            "has_truth": true_centers(trial, fit.k) is not None,
        }

    def combine(self, rows: list[Any]) -> dict[str, float]:
        used = _usual(rows)
        if len(used) < 3:
            raise robfw.NotApplicable(
                f"a variance needs 3 replicates with equally many clusters, not {len(used)}"
            )
        names, estimates = _matched_estimates(used)
        size = float(np.mean([row["shape"][0] for row in used]))
        centers = [is_center(name) for name in names]
        mean, deviations, units = _standardised(estimates)
        if any(row["swamped"] for row in used) and (units <= 64 * np.spacing(np.abs(mean)))[centers].any():
            raise robfw.NotApplicable("outliers drag a centre so far that rounding hides how it varies")
        covariance, error = _covariance(deviations)
        with np.errstate(over="ignore"):
            scales = size * np.outer(units, units)
            widest = units[centers].max()
            lengths = _lengths(deviations[:, centers], units[centers])
            total, total_error = (size * each.item() * widest * widest for each in _covariance(lengths))
            covariance, error = (
                np.where(each == 0, 0.0, each * scales.clip(max=1e308)) for each in (covariance, error)
            )
        # A source that draws its centres anew for each sample has no one truth.
        has_truth = all(row["has_truth"] and row["reference"] == used[0]["reference"] for row in used)
        return (
            {"center_variance": total, "center_variance_se": total_error, "fitted_rows": size}
            | {"other_k": len(rows) - len(used), "contaminated": any(row["contaminated"] for row in rows)}
            | of_truth(np.array(used[0]["reference"]) if has_truth else None)
            | of_each("monte_carlo_mean", names, mean)
            | of_pairs("monte_carlo", names, covariance)
            | of_pairs("monte_carlo_se", names, error)
        )

    def contributions(self, rows: list[Any]) -> dict[int, float]:
        """The view `efficiencies` makes the standard error of a ratio of variances from these."""
        used = _usual(rows)
        names, estimates = _matched_estimates(used)
        _, deviations, units = _standardised(estimates[:, [is_center(name) for name in names]])
        replicates = (row["replicate"] for row in used)
        return dict(zip(replicates, _jackknife(_lengths(deviations, units)), strict=False))


def _is_swamped(trial: robfw.Trial, centers: Floats) -> bool:
    """Whether clean rows belong to a centre so large that they cannot change its digits."""
    fit = trial.fit
    holders = np.unique(fit.labels[(trial.sample.origin >= 0) & (fit.labels >= 0)])
    return bool(
        np.spacing(np.abs(centers[holders]).max(initial=0)) > 1e-3 * np.ptp(trial.clean.x, axis=0).max() > 0
    )


def _extra_parameters(estimator: robfw.Estimator, fit: robfw.Fit, columns: int) -> dict[str, float]:
    """The fit's extras that are parameters, and not diagnostics."""
    names = {"noise_weight"}
    with contextlib.suppress(robfw.NotApplicable):
        if fit.extras and (function := estimator.estimating_function(columns)) is not None:
            names.update(function.names)
    return {name: value for name, value in fit.extras.items() if name in names}


def _form(row: dict[str, Any]) -> tuple[str, ...]:
    return tuple(row["parameters"])


def _usual(rows: list[Any]) -> list[Any]:
    """The rows that have the commonest set of parameters."""
    usual = collections.Counter(map(_form, rows)).most_common(1)[0][0]
    return [row for row in rows if _form(row) == usual]


def _matched_estimates(rows: list[Any]) -> tuple[list[str], Floats]:
    """The parameters' names, and their values as (replicates, names)."""
    first, fits = rows[0], np.array([row["places"] for row in rows])
    labels, consensus = align(fits, first["shape"][1])
    numbers = settled_numbers(
        consensus,
        np.reshape(first["reference"], (-1, len((first["reference"] or first["places"])[0]))),
        first["shape"][1],
        lambda: (fits[0], np.array(first["numbers"])),
    )
    matched = [
        renumbered(row["parameters"], dict(enumerate(numbers[each].tolist())))
        for row, each in zip(rows, labels, strict=True)
    ]
    names = sorted(matched[0])
    return names, np.array([[each[name] for name in names] for each in matched])


def _standardised(estimates: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, and the deviations from it as multiples of a unit for each column, so that none overflows."""
    offsets = estimates - estimates[0]  # exactly 0 for a centre that stays on an outlier
    deviations = offsets - offsets.mean(axis=0)
    units = np.abs(deviations).max(axis=0).clip(min=1e-300)
    return estimates[0] + offsets.mean(axis=0), deviations / units, units


def _lengths(deviations: Floats, units: Floats) -> Floats:
    """A column of each replicate's distance from the mean, in the greatest of the units."""
    return np.asarray(np.linalg.norm(deviations * (units / units.max()), axis=1, keepdims=True))


def _jackknife(lengths: Floats) -> list[float]:
    """What leaving out each replicate does to the log of the total variance.

    They are centred and scaled so that their squares add up to the jackknife variance. The same holds of two
    estimators' differences and the log of their ratio. There are none if one replicate has all the variance.
    """
    count, squares = len(lengths), np.square(lengths.ravel())
    remaining = squares.sum() - squares * count / (count - 1)
    if remaining.min() <= _ROUNDING * squares.sum():
        return []
    logs = np.log(remaining)
    return list((logs - logs.mean()) * math.sqrt((count - 1) / count))


def _covariance(deviations: Floats) -> tuple[Floats, Floats]:
    """With its standard error, which comes from the fourth moments and so assumes no Normal law."""
    count, squares = len(deviations), np.square(deviations)
    products = deviations.T @ deviations / count
    spread = np.sqrt((squares.T @ squares / count - np.square(products)).clip(min=0))
    if count < _FEW:  # so few show too little of their tails
        spread = np.maximum(spread, np.sqrt(np.outer(np.diag(products), np.diag(products)) + products**2))
    return products * count / (count - 1), spread * count / (count - 1) / math.sqrt(count - 1)
