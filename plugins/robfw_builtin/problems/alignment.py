"""A fit's parameters in a form that can be compared: with another fit's, the truth, or other replicates'."""

import contextlib
import math
import warnings

import numpy as np

import robfw
from robfw_builtin.problems.numbering import true_centers
from robfw_builtin.problems.parameters import entries, named_parameters

_NEAR = 1 / 3  # of the greatest discrepancy: fits that scatter as widely still stay on one side


def discrepancy(problem: robfw.Problem, fit: robfw.Fit, reference: robfw.Parameters) -> float:
    """The problem's discrepancy between a fit and the reference, once they are aligned."""
    return float(problem.discrepancy(problem.align(fit.parameters, reference), reference))


def aligned_entries(problem: robfw.Problem, fit: robfw.Fit, reference: robfw.Parameters) -> dict[str, float]:
    """The fit's named parameters, aligned with the reference. Those of a lost cluster are NaN."""
    return ({} if fit.radius is None else {"radius": fit.radius}) | entries(
        problem.align(fit.parameters, reference)
    )


def stored_entries(trial: robfw.Trial, fit: robfw.Fit) -> dict[str, float]:
    """The named parameters of one of the trial's fits, aligned with its combination's `anchor` if any."""
    if (reference := anchor(trial.combination)) is None:
        return named_parameters(fit)
    return aligned_entries(robfw.problem_of(trial.estimator), fit, reference)


def anchor(combination: robfw.Combination) -> robfw.Parameters | None:
    """What a combination's fits are aligned with, unless they have clusters to number or need no aligning.

    It is its first fit, itself aligned with the truth or else the clean fit. Aligning each fit with the
    truth would not do: fits that contamination has turned far from it would fall on both sides by chance.
    In a bounded space it is plain when they are near, and the truth then spares them the first one's noise.
    """
    problem = robfw.problem_of(combination.estimator)
    if problem.has_clusters or type(problem).align is robfw.Problem.align:
        return None
    if (first := combination.reference) is None:
        return None
    reference = truth_of_interest(problem, first.clean, first.clean_fit) or first.clean_fit.parameters
    # Any warning belongs to that trial, not to the one asking.
    with (
        contextlib.suppress(robfw.PluginError, robfw.NotApplicable),
        warnings.catch_warnings(action="ignore"),
    ):
        bound = problem.greatest_discrepancy(reference)
        if bound == math.inf or discrepancy(problem, first.fit, reference) > _NEAR * bound:
            return problem.align(first.fit.parameters, reference)
    return reference


def truth_of_interest(
    problem: robfw.Problem, sample: robfw.Sample, fit: robfw.Fit
) -> robfw.Parameters | None:
    """The sample's true parameters that the fit has too, if those of interest are all among them."""
    truth = _truth_like(problem, sample, fit)
    return truth if truth and all(name in truth for name in problem.of_interest(fit.parameters)) else None


def true_entries(trial: robfw.Trial, fit: robfw.Fit) -> dict[str, float]:
    """The true values that are known of this fit's stored entries."""
    problem = robfw.problem_of(trial.estimator)
    if problem.has_clusters and true_centers(trial, fit.k) is None:
        return {}
    return entries(_truth_like(problem, trial.clean, fit))


def _truth_like(problem: robfw.Problem, sample: robfw.Sample, fit: robfw.Fit) -> dict[str, robfw.Floats]:
    """A problem may derive more of it from what the sample gives, as a subspace follows from a scatter."""
    derive = getattr(type(problem), "true_parameters", None)
    truth = {**(derive(problem, sample, fit) if callable(derive) else {}), **sample.parameters}
    shapes = {name: np.shape(array) for name, array in fit.parameters.items()}
    return {name: array for name, array in truth.items() if array.shape == shapes.get(name)}
