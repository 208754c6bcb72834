"""Standard errors for the parameters that are fitted to one sample."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats, Ints
from robfw_builtin.inference.bootstrap import RESAMPLES, bootstrap_covariance
from robfw_builtin.inference.covariance import own_covariance
from robfw_builtin.inference.regions import Uncertainty
from robfw_builtin.inference.sandwich import sandwich_of
from robfw_builtin.problems.matching import assigned_labels
from robfw_builtin.problems.parameters import entries, named_parameters, require_of_interest

Method: TypeAlias = Literal["auto", "sandwich", "bootstrap"]

_SAFE_SIZE = 20  # of the smallest cluster, for the sandwich
_FEWEST_RESAMPLES = 20


def uncertainty(
    estimator: robfw.Estimator | str | Callable[..., Any],
    x: ArrayLike | robfw.Sample,
    *,
    method: Method = "auto",
    resamples: int = RESAMPLES,
    rng: np.random.Generator | int = 0,
) -> Uncertainty:
    """Fit the estimator to independent rows, and say how precise its estimates are.

    Parameters
    ----------
    estimator
        Any whose fit has the parameters of interest of its problem. Its name or a plain function will do.
    x
        Rows by columns, or a `Sample`, whose weights and groups are honoured.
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
    estimator = robfw.estimator(estimator)
    if method not in get_args(Method):
        raise robfw.InputError(f'method must be "auto", "sandwich" or "bootstrap", not {method!r}')
    if not isinstance(resamples, int | np.integer) or resamples < _FEWEST_RESAMPLES:
        raise robfw.InputError(
            f"resamples must be a whole number from {_FEWEST_RESAMPLES}, not {resamples!r}"
        )
    sample, generator = x if isinstance(x, robfw.Sample) else robfw.Sample(x=x), np.random.default_rng(rng)
    rows, fit = sample.x, estimator.fit(sample, generator)
    problem = robfw.problem_of(estimator)
    interest, labels = require_of_interest(problem, fit), assigned_labels(fit, rows)
    function = None
    with contextlib.suppress(robfw.NotApplicable):
        function = estimator.estimating_function(rows.shape[1])
    own = None if method == "bootstrap" else own_covariance(estimator, sample, fit, method)
    needs_density = not problem.has_response and (not own or isinstance(function, robfw.PiecewiseFunction))
    if needs_density and 2 * len(np.unique(rows[labels >= 0], axis=0)) < np.sum(labels >= 0):
        warnings.warn("most rows repeat others, and these standard errors assume a density", stacklevel=2)
    if own:
        return _from_own(own, problem, fit, interest, method == "sandwich")
    labels = labels if problem.has_clusters else np.minimum(labels, 0)
    sizes = _sizes(labels, fit.k if problem.has_clusters else 1, rows)
    estimates = named_parameters(fit)
    names = interest + _further_names(problem, function, [name for name in estimates if name not in interest])
    owners = _owners(problem, fit)
    clusters = np.array([owners.get(name, -1) for name in names], dtype=np.int64)
    freedom = np.where(clusters >= 0, sizes[clusters], len(rows)) - 1.0
    freedom = freedom if sample.groups is None else freedom.clip(max=sample.groups.max())

    found = "it was not asked for" if method == "bootstrap" else sandwich_of(estimator, sample, fit, names)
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


def _from_own(
    own: robfw.Covariance, problem: robfw.Problem, fit: robfw.Fit, interest: list[str], is_sandwich: bool
) -> Uncertainty:
    """A parameter of interest that the estimator leaves out has an undefined error."""
    estimates, owners = named_parameters(fit), _owners(problem, fit)
    own = own.select(list(dict.fromkeys(interest + own.names)))
    return Uncertainty(
        fit=fit,
        names=own.names,
        estimates=np.array([estimates[name] for name in own.names]),
        covariance=own.matrix,
        freedom=own.degrees_of_freedom,
        clusters=np.array([owners.get(name, -1) for name in own.names], dtype=np.int64),
        method="sandwich" if is_sandwich else "estimator",
        undefined=own.undefined,
        is_wald=problem.has_response or own.degrees_of_freedom.min() == np.inf,
    )


def _sizes(labels: Ints, k: int, x: Floats) -> Ints:
    for j in range(k):
        members = x[labels == j]
        if len(members) < x.shape[1] + 2 or (members == members[0]).all():
            which, remedy = (f"cluster {j}", " Lower k, or trim more.") if k > 1 else ("the fit", "")
            raise robfw.NotApplicable(f"{which} has too few different rows for a standard error.{remedy}")
    return np.bincount(labels[labels >= 0])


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
