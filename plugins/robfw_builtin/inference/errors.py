"""Standard errors for the parameters that are fitted to one sample."""

import warnings
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats, Ints
from robfw_builtin.inference.bootstrap import bootstrap_covariance
from robfw_builtin.inference.inputs import require_estimator
from robfw_builtin.inference.regions import Uncertainty
from robfw_builtin.inference.sandwich import Sandwich, sandwich
from robfw_builtin.problems.matching import assigned_labels
from robfw_builtin.problems.parameters import entries, named_parameters, require_of_interest

Method: TypeAlias = Literal["auto", "sandwich", "bootstrap"]

_SAFE_SIZE = 20  # of the smallest cluster, for the sandwich
_FEWEST_RESAMPLES = 20


def uncertainty(
    estimator: robfw.Estimator,
    x: ArrayLike,
    *,
    method: Method = "auto",
    resamples: int = 200,
    rng: np.random.Generator | int = 0,
) -> Uncertainty:
    """Fit the estimator to independent rows, and say how precise its estimates are.

    Parameters
    ----------
    estimator
        Any whose fit has the parameters of interest of its problem: for clustering, centres.
    x
        Rows by columns.
    method
        "sandwich" needs an estimating function, and "bootstrap" refits resamples. "auto" takes the
        estimator's own errors, and else the sandwich where the sample determines it well.
    resamples
        For the bootstrap.
    rng
        A generator or a seed, for the fit and the resamples.

    Returns
    -------
    The fit with its estimates, their covariance, intervals and confidence regions.

    References
    ----------
    Huber (1967) for the sandwich, and for trimmed k-means Theorem 4.1 of García-Escudero, Gordaliza and
    Matrán (1999).
    """
    require_estimator(estimator)
    if method not in get_args(Method):
        raise robfw.InputError(f'method must be "auto", "sandwich" or "bootstrap", not {method!r}')
    if not isinstance(resamples, int | np.integer) or resamples < _FEWEST_RESAMPLES:
        raise robfw.InputError(
            f"resamples must be a whole number from {_FEWEST_RESAMPLES}, not {resamples!r}"
        )
    sample, generator = robfw.Sample(x=x), np.random.default_rng(rng)
    rows, fit = sample.x, estimator.fit(sample, generator)
    problem = robfw.problem_of(estimator)
    interest, labels = require_of_interest(problem, fit), assigned_labels(fit, rows)
    if method == "auto" and (own := _own_covariance(estimator, rows, fit)):
        return _from_own(own, problem, fit, interest)
    labels = labels if problem.has_clusters else np.minimum(labels, 0)
    sizes = _sizes(labels, fit.k if problem.has_clusters else 1, rows)
    if 2 * len(np.unique(rows[labels >= 0], axis=0)) < sizes.sum():
        warnings.warn("most rows repeat others, and these standard errors assume a density", stacklevel=2)

    function, lack = _function_of(estimator, rows.shape[1])
    estimates = named_parameters(fit)
    names = interest + _further_names(problem, function, [name for name in estimates if name not in interest])
    owners = _owners(problem, fit)
    clusters = np.array([owners.get(name, -1) for name in names], dtype=np.int64)
    freedom = np.where(clusters >= 0, sizes[clusters], len(rows)) - 1.0

    found: Sandwich | str = lack
    if function is not None and method != "bootstrap":
        found = _sandwich_or_reason(function, rows, fit, names)
    if method == "sandwich" and isinstance(found, str):
        raise robfw.NotApplicable(f'the sandwich fails: {found}. Use method = "bootstrap".')
    if isinstance(found, str) or (method == "auto" and not (found.reliable and sizes.min() >= _SAFE_SIZE)):
        covariance = bootstrap_covariance(estimator, sample, fit, names, resamples, generator)
        freedom = freedom.clip(max=resamples - 1)
    else:
        covariance, resamples = found.covariance, 0
        freedom = np.array(
            [min(found.freedom.get(name, usual), usual) for name, usual in zip(names, freedom, strict=True)]
        )
    return Uncertainty(
        fit=fit,
        names=names,
        estimates=np.array([estimates[name] for name in names]),
        covariance=covariance,
        freedom=freedom,
        clusters=clusters,
        method="bootstrap" if resamples else "sandwich",
        resamples=resamples,
    )


def _own_covariance(estimator: robfw.Estimator, x: Floats, fit: robfw.Fit) -> robfw.Covariance | None:
    """The method is sought in the class, where a setting of its name does not show."""
    if callable(supplied := getattr(type(estimator), "sampling_covariance", None)):
        covariance: robfw.Covariance | None = supplied(estimator, x, fit)
        if covariance is not None:
            return covariance
    if not (errors := entries(fit.standard_errors)):
        return None
    matrix = np.where(np.eye(len(errors)), np.square(list(errors.values())), np.nan)
    return robfw.Covariance(list(errors), matrix)


def _from_own(
    own: robfw.Covariance, problem: robfw.Problem, fit: robfw.Fit, interest: list[str]
) -> Uncertainty:
    """A parameter of interest that the estimator leaves out has an undefined error."""
    estimates, owners = named_parameters(fit), _owners(problem, fit)
    if unknown := [name for name in own.names if name not in estimates]:
        raise robfw.InputError(f"the covariance names {unknown[0]!r}, but the fit has {', '.join(estimates)}")
    names = list(dict.fromkeys(interest + own.names))
    places, covariance = [names.index(name) for name in own.names], np.full((len(names),) * 2, np.nan)
    covariance[np.ix_(places, places)] = own.matrix
    return Uncertainty(
        fit=fit,
        names=names,
        estimates=np.array([estimates[name] for name in names]),
        covariance=covariance,
        freedom=np.full(len(names), own.degrees_of_freedom),
        clusters=np.array([owners.get(name, -1) for name in names], dtype=np.int64),
        method="estimator",
    )


def _sizes(labels: Ints, k: int, x: Floats) -> Ints:
    for j in range(k):
        members = x[labels == j]
        if len(members) < x.shape[1] + 2 or (members == members[0]).all():
            which, remedy = (f"cluster {j}", " Lower k, or trim more.") if k > 1 else ("the fit", "")
            raise robfw.NotApplicable(f"{which} has too few different rows for a standard error.{remedy}")
    return np.bincount(labels[labels >= 0])


def _function_of(estimator: robfw.Estimator, columns: int) -> tuple[robfw.EstimatingFunction | None, str]:
    """The estimating function, and what to say if there is none."""
    try:
        return estimator.estimating_function(columns), f"{estimator.name} gives no estimating function"
    except robfw.NotApplicable as reason:
        return None, str(reason)


def _further_names(
    problem: robfw.Problem, function: robfw.EstimatingFunction | None, others: list[str]
) -> list[str]:
    """Of a clustering only an estimated radius, since weights and scatters are far from Normal."""
    if function is None:
        return [] if problem.has_clusters else others
    return [
        name for name in others if name in function.names and (name == "radius" or not problem.has_clusters)
    ]


def _owners(problem: robfw.Problem, fit: robfw.Fit) -> dict[str, float]:
    """The cluster that each entry of interest belongs to, which is 0 for a problem without clusters."""
    arrays = {name: fit.parameters[name] for name in problem.of_interest(fit.parameters)}
    return entries(
        {
            name: np.indices(array.shape, float)[0] if problem.has_clusters and array.ndim else 0 * array
            for name, array in arrays.items()
        }
    )


def _sandwich_or_reason(
    function: robfw.EstimatingFunction, x: Floats, fit: robfw.Fit, names: list[str]
) -> Sandwich | str:
    try:
        with np.errstate(all="ignore"):  # ties can leave a kernel no width; the result is checked
            return sandwich(function, x, fit, names)
    except (robfw.NotApplicable, np.linalg.LinAlgError) as reason:
        return str(reason)
