"""An estimator's variance, from its replicates."""

import collections
import contextlib
import importlib
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.measures.variance.quantities import (
    Pairs,
    by_own_name,
    of_each,
    of_pairs,
    of_problem,
    of_total,
)
from robfw_builtin.problems.alignment import stored_entries, true_entries
from robfw_builtin.problems.consensus import consensus_of, settled_numbers
from robfw_builtin.problems.matching import places
from robfw_builtin.problems.numbering import cluster_numbers, numbered_places
from robfw_builtin.problems.parameters import cluster_stems, named_parameters, renumbered, require_of_interest

_FEW = 30
_ROUNDING = 1e-12


class MonteCarloVariance(robfw.AggregateMeasure, Pairs):
    """The covariance of the estimates across replicates, times the number of rows, with its standard error.

    The fits are aligned first. If the number of clusters varies, the commonest is taken.
    """

    name = "monte_carlo_variance"
    accepts = ("missing", "weights", "groups")
    headline = ("center_variance", "center_variance_se")
    declared_quantities: ClassVar = {
        "*_variance": robfw.Quantity(better="lower", low=0, error_suffix="_se"),
    }

    @classmethod
    def headline_among(cls, stored: Sequence[str]) -> list[str]:
        return by_own_name(super().headline_among(stored), stored)

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role="monte_carlo_variance")

    def prepare(self) -> None:
        importlib.import_module("scipy.optimize")

    def collect(self, trial: robfw.Trial) -> dict[str, Any]:
        problem, fit, x = robfw.problem_of(trial.estimator), trial.fit, trial.sample.x
        interest = require_of_interest(problem, fit)
        row = {
            "replicate": trial.replicate,
            "shape": x.shape,
            "contaminated": trial.sample is not trial.clean,
            "parameters": stored_entries(trial, fit) | _extra_parameters(trial.estimator, fit, x.shape[1]),
            "of_interest": interest,
            "truth": true_entries(trial, fit),
            "swamped": _is_swamped(trial, problem),
        }
        if problem.has_clusters:
            row["clusters"] = {
                "stems": cluster_stems(fit),
                "places": places(fit, x),
                "numbers": list(cluster_numbers(trial, fit, x).values()),
                "reference": numbered_places(trial, fit, x).tolist(),
            }
        return row

    def combine(self, rows: list[Any]) -> dict[str, float]:
        used = _usual(rows)
        if len(used) < 3:
            raise robfw.NotApplicable(
                f"a variance needs 3 replicates with equally many clusters, not {len(used)}"
            )
        names, estimates = _matched_estimates(used)
        size = float(np.mean([row["shape"][0] for row in used]))
        interest = np.isin(names, used[0]["of_interest"])
        mean, deviations, units = _standardised(estimates)
        if any(row["swamped"] for row in used) and (units <= 64 * np.spacing(np.abs(mean)))[interest].any():
            raise robfw.NotApplicable("outliers drag an estimate so far that rounding hides how it varies")
        pairs: dict[str, float] = {}
        with np.errstate(over="ignore"):
            widest = units[interest].max()
            lengths = _lengths(deviations[:, interest], units[interest])
            total, total_error = (size * each.item() * widest * widest for each in _covariance(lengths))
            for block in self.blocks(len(names), np.flatnonzero(interest).tolist()):
                scales = (size * np.outer(units[block], units[block])).clip(max=1e308)
                found = _covariance(deviations[:, block])
                for kind, each in zip(("monte_carlo", "monte_carlo_se"), found, strict=True):
                    matrix = np.where(each == 0, 0.0, each * scales)
                    pairs |= of_pairs(kind, [names[index] for index in block], matrix)
        # A source that draws its parameters anew for each sample has no one truth.
        truth = used[0]["truth"] if all(row["truth"] == used[0]["truth"] for row in used) else {}
        return (
            of_total(used[0]["of_interest"], {"variance": total, "variance_se": total_error})
            | {"fitted_rows": size}
            | {"other_k": len(rows) - len(used), "contaminated": any(row["contaminated"] for row in rows)}
            | of_problem(names, used[0]["of_interest"], truth)
            | of_each("monte_carlo_mean", names, mean)
            | pairs
        )

    def contributions(self, rows: list[Any]) -> dict[int, float]:
        """The view `efficiencies` makes the standard error of a ratio of variances from these."""
        used = _usual(rows)
        names, estimates = _matched_estimates(used)
        _, deviations, units = _standardised(estimates[:, np.isin(names, used[0]["of_interest"])])
        replicates = (row["replicate"] for row in used)
        return dict(zip(replicates, _jackknife(_lengths(deviations, units)), strict=False))


def _is_swamped(trial: robfw.Trial, problem: robfw.Problem) -> bool:
    """Whether clean rows bear on an estimate so large that they cannot change its digits."""
    fit = trial.fit
    estimates = [fit.parameters[name] for name in problem.of_interest(fit.parameters)]
    if problem.has_clusters and fit.labels is not None:
        holders = np.unique(fit.labels[(trial.sample.origin >= 0) & (fit.labels >= 0)])
        estimates = [each[holders] if each.ndim else each for each in estimates]
    largest = max(np.abs(each).max(initial=0) for each in estimates)
    x = trial.clean.x
    return bool(np.spacing(largest) > 1e-3 * np.fmax.reduce(np.fmax.reduce(x) - np.fmin.reduce(x)) > 0)


def _extra_parameters(estimator: robfw.Estimator, fit: robfw.Fit, columns: int) -> dict[str, float]:
    """The fit's extras that theory reports as parameters, and not its diagnostics or nuisance parameters."""
    names = {"noise_weight"}
    with contextlib.suppress(robfw.NotApplicable):
        if fit.extras and (function := estimator.estimating_function(columns)) is not None:
            known = named_parameters(fit) | fit.extras
            names.update(function.report(np.array([known.get(name, 1.0) for name in function.names])))
    return {name: value for name, value in fit.extras.items() if name in names}


def _form(row: dict[str, Any]) -> tuple[str, ...]:
    return tuple(row["parameters"])


def _usual(rows: list[Any]) -> list[Any]:
    """The rows that have the commonest set of parameters."""
    usual = collections.Counter(map(_form, rows)).most_common(1)[0][0]
    return [row for row in rows if _form(row) == usual]


def _matched_estimates(rows: list[Any]) -> tuple[list[str], Floats]:
    """The parameters' names, and their values as (replicates, names)."""
    matched = _renumbered(rows) if "clusters" in rows[0] else [row["parameters"] for row in rows]
    names = sorted(matched[0])
    return names, np.array([[each[name] for name in names] for each in matched])


def _renumbered(rows: list[Any]) -> list[dict[str, float]]:
    """Each replicate's parameters, with its clusters numbered after the consensus of all."""
    first, columns = rows[0]["clusters"], rows[0]["shape"][1]
    fits = np.array([row["clusters"]["places"] for row in rows])
    labels, consensus = consensus_of(fits, columns)
    numbers = settled_numbers(
        consensus,
        np.reshape(first["reference"], (-1, len((first["reference"] or first["places"])[0]))),
        columns,
        lambda: (fits[0], np.array(first["numbers"])),
    )
    return [
        renumbered(row["parameters"], dict(enumerate(numbers[each].tolist())), first["stems"])
        for row, each in zip(rows, labels, strict=True)
    ]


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
