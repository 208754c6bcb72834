"""The covariance of any estimator's fit, with the kind of errors that is asked for."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.sandwich import ErrorKind
from robfw_builtin.inference.bootstrap import RESAMPLES, bootstrap_covariance
from robfw_builtin.inference.sandwich import sandwich_of
from robfw_builtin.problems.parameters import entries


def covariance_of(
    estimator: robfw.Estimator,
    sample: robfw.Sample,
    fit: robfw.Fit,
    errors: ErrorKind = "auto",
    *,
    rng: np.random.Generator | int = 0,
) -> robfw.Covariance:
    """The covariance of a fit's parameters.

    It is the first of these that can serve: the estimator's `sampling_covariance`, the fit's
    `standard_errors`, the sandwich of the estimating function, and for "auto" a bootstrap.

    Parameters
    ----------
    estimator, sample, fit
        An estimator and its fit of the sample. Any groups in the sample make the errors clustered.
    errors
        "auto" for the estimator's default, "sandwich", or for least squares "hc1" or "hc3".
    rng
        A generator or a seed, for a bootstrap.

    Returns
    -------
    The covariance with its degrees of freedom, and a reason for each parameter that has no error.
    """
    if errors not in get_args(ErrorKind):
        raise robfw.InputError(f'errors must be "auto", "sandwich", "hc1" or "hc3", not {errors!r}')
    if own := own_covariance(estimator, sample, fit, errors):
        return own
    if errors not in ("auto", "sandwich"):
        raise robfw.NotApplicable(f'{estimator.name} has no errors="{errors}". Use "auto" or "sandwich".')
    plain = own_covariance(estimator, robfw.Sample(x=sample.x, row_weights=sample.row_weights), fit)
    undefined, names = plain.undefined if plain else {}, list(entries(fit.parameters))
    if plain and len(undefined) == len(plain.names):
        return plain
    clustered = "" if sample.groups is None else f", clustered in {sample.groups.max() + 1} groups"
    found = sandwich_of(estimator, sample, fit)
    if not isinstance(found, str) and (errors == "sandwich" or found.reliable or plain):
        spare = len(sample.x) - len(found.names) if sample.groups is None else sample.groups.max()
        freedom = [max(min(found.freedom.get(name, spare), spare), 1) for name in found.names]
        return robfw.Covariance(
            found.names, found.covariance, freedom, undefined=undefined, method="sandwich" + clustered
        )
    if errors == "sandwich":
        raise robfw.NotApplicable(f'the sandwich fails: {found}. Use errors="auto".')
    matrix = bootstrap_covariance(estimator, sample, fit, names, RESAMPLES, np.random.default_rng(rng))
    spare = max(len(sample.x) - len(names), 1) if sample.groups is None else sample.groups.max()
    method = f"bootstrap of {RESAMPLES} resamples{clustered}"
    return robfw.Covariance(names, matrix, min(spare, RESAMPLES - 1), undefined=undefined, method=method)


def own_covariance(
    estimator: robfw.Estimator, sample: robfw.Sample, fit: robfw.Fit, errors: ErrorKind = "auto"
) -> robfw.Covariance | None:
    """What the estimator or its fit supplies, if that can honour the request."""
    request = {"errors": None if errors == "auto" else errors, "groups": sample.groups}
    if supplied := _method(estimator, "sampling_covariance", weights=sample.row_weights, **request):
        covariance: robfw.Covariance | None = supplied(sample.x, fit)
        if covariance is not None:
            estimates = entries(fit.parameters) | ({} if fit.radius is None else {"radius": fit.radius})
            if unknown := [name for name in covariance.names if name not in estimates]:
                raise robfw.InputError(
                    f"the covariance names {unknown[0]!r}, but the fit has {', '.join(estimates)}"
                )
            return covariance
    if errors != "auto" or sample.groups is not None or not (given := entries(fit.standard_errors)):
        return None
    return robfw.Covariance(list(given), np.where(np.eye(len(given)), np.square([*given.values()]), np.nan))


def robustness_weights(estimator: robfw.Estimator, sample: robfw.Sample, fit: robfw.Fit) -> Floats:
    """How much each row counts in the fit, from 0 to 1, apart from any weight that it was given.

    They are those of the estimator's optional `robustness_weights(self, x, fit)`, which may also take the
    keyword `weights`. Otherwise a row that the fit flags has 0, and any other 1.
    """
    if supplied := _method(estimator, "robustness_weights", weights=sample.row_weights):
        return np.asarray(supplied(sample.x, fit), dtype=np.float64)
    return np.ones(len(sample.x)) if fit.labels is None else np.asarray(1.0 * (fit.labels >= 0))


def _method(estimator: robfw.Estimator, name: str, **keywords: Any) -> Callable[..., Any] | None:
    """An optional method with those keywords that are not None, if it takes them all.

    It is sought in the class, where a setting of its name does not show.
    """
    method = getattr(type(estimator), name, None)
    given = {key: value for key, value in keywords.items() if value is not None}
    if not callable(method) or given.keys() - (taken := _parameters(method)).keys():
        return None
    required = {key: None for key in keywords if key in taken and taken[key].default is taken[key].empty}
    defaults = required | ({"errors": "auto"} if "errors" in taken else {})
    return lambda x, fit: method(estimator, x, fit, **defaults | given)


@functools.lru_cache(maxsize=64)
def _parameters(method: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(method).parameters
