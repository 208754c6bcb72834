"""Standard errors for the centres that are fitted to one sample."""

import warnings
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.equations import TrimmedEquations
from robfw_builtin.inference.bootstrap import bootstrap_covariance
from robfw_builtin.inference.inputs import centers_of, require_estimator
from robfw_builtin.inference.regions import Uncertainty

if TYPE_CHECKING:
    from robfw_builtin.inference.sandwich import Sandwich

Method: TypeAlias = Literal["auto", "sandwich", "bootstrap"]

_SAFE_SHARE, _SAFE_SIZE = 0.5, 20  # for the sandwich: of its derivative, and of the smallest cluster
_FEWEST_RESAMPLES = 20


def uncertainty(
    estimator: robfw.Estimator,
    x: ArrayLike,
    *,
    method: Method = "auto",
    resamples: int = 200,
    rng: np.random.Generator | int = 0,
) -> Uncertainty:
    """Fit the estimator to independent rows, and say how precise its centres and radius are.

    "sandwich" estimates the covariance of Theorem 4.1 of García-Escudero, Gordaliza and Matrán (1999), for
    k-means, trimmed or not. "bootstrap" refits resamples, for any estimator with centres. "auto" takes the
    sandwich where the sample determines it well.
    """
    require_estimator(estimator)
    if method not in get_args(Method):
        raise robfw.InputError(f'method must be "auto", "sandwich" or "bootstrap", not {method!r}')
    if not isinstance(resamples, int | np.integer) or resamples < _FEWEST_RESAMPLES:
        raise robfw.InputError(
            f"resamples must be a whole number from {_FEWEST_RESAMPLES}, not {resamples!r}"
        )
    rows, generator = robfw.Sample(x=x).x, np.random.default_rng(rng)
    fit = estimator.fit(rows, generator)
    centers = centers_of(estimator, fit)
    k, p = centers.shape
    sizes = _sizes(fit, rows)
    if 2 * len(np.unique(rows[fit.labels >= 0], axis=0)) < sizes.sum():
        warnings.warn("most rows repeat others, and these standard errors assume a density", stacklevel=2)
    equations = _trimmed_equations(estimator, p)
    names = list(equations.names) if equations else [f"center[{j},{d}]" for j, d in np.ndindex(k, p)]
    freedom = np.append(np.repeat(sizes - 1.0, p), len(rows) - 1.0)[: len(names)]

    found = None if method == "bootstrap" else _by_sandwich(equations, rows, fit, method == "sandwich")
    if found is None:
        covariance = bootstrap_covariance(estimator, rows, fit, len(names), resamples, generator)
        freedom = freedom.clip(max=resamples - 1)
    else:
        covariance, resamples = found.covariance, 0
        freedom[k * p :] = max(found.radius_freedom, 1.0)
    return Uncertainty(
        fit=fit,
        names=names,
        estimates=np.append(centers, fit.radius or 0.0)[: len(names)],
        covariance=covariance,
        freedom=freedom,
        resamples=resamples,
    )


def _sizes(fit: robfw.Fit, x: Floats) -> robfw.Ints:
    for j in range(fit.k):
        members = x[fit.labels == j]
        if len(members) < x.shape[1] + 2 or (members == members[0]).all():
            raise robfw.NotApplicable(
                f"cluster {j} has too few different rows for a standard error. Lower k, or trim more."
            )
    return np.bincount(fit.labels[fit.labels >= 0])


def _trimmed_equations(estimator: robfw.Estimator, columns: int) -> TrimmedEquations | None:
    try:
        function = estimator.estimating_function(columns)
    except robfw.NotApplicable:
        return None
    return function if isinstance(function, TrimmedEquations) else None


def _by_sandwich(
    equations: TrimmedEquations | None, x: Floats, fit: robfw.Fit, insist: bool
) -> "Sandwich | None":
    from robfw_builtin.inference.sandwich import sandwich

    try:
        if equations is None:
            raise robfw.NotApplicable("it is only for k-means, trimmed or not")
        with np.errstate(all="ignore"):  # ties can leave a kernel no width; the result is checked
            found = sandwich(equations, x, fit)
        if not (found.share > 0 and np.isfinite(found.covariance).all()):
            raise robfw.NotApplicable("the rows do not show that the fit is an isolated optimum")
    except (robfw.NotApplicable, np.linalg.LinAlgError) as reason:
        if insist:
            raise robfw.NotApplicable(f'the sandwich fails: {reason}. Use method = "bootstrap".') from None
        return None
    is_safe = found.share >= _SAFE_SHARE and np.bincount(fit.labels[fit.labels >= 0]).min() >= _SAFE_SIZE
    return found if is_safe or insist else None
