"""Another library's regression, with the covariance that it gave for its coefficients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.problems.parameters import entries

_COEFFICIENTS = ("intercept", "slope")


class ModelFit(robfw.Fit):
    """`covariance` is that of any intercept and then the slopes. Their standard errors follow from it.

    `mean_response` is the inverse of a generalised linear model's link, which need not be its problem's.
    """

    covariance: Floats

    def __init__(
        self,
        covariance: Floats,
        parameters: dict[str, Any],
        mean_response: Callable[[Floats], Floats] | None = None,
        **others: Any,
    ) -> None:
        sizes = {name: np.size(parameters[name]) for name in _COEFFICIENTS if name in parameters}
        if np.shape(covariance := np.atleast_2d(covariance)) != (count := sum(sizes.values()),) * 2:
            raise ValueError(f"the covariance has the shape {covariance.shape}, for {count} coefficients")
        is_defined = np.diag(covariance) >= 0
        covariance = np.where(is_defined & is_defined[:, None], covariance, np.nan)
        parts = np.split(np.sqrt(np.diag(covariance)), np.cumsum([*sizes.values()]))
        errors = {
            name: each.reshape(np.shape(parameters[name])) for name, each in zip(sizes, parts, strict=False)
        }
        super().__init__(parameters=parameters, standard_errors=errors, **others)
        vars(self).update(covariance=covariance, mean_response=mean_response)


def covariance_in(fit: robfw.Fit, library: str) -> robfw.Covariance | None:
    if not isinstance(fit, ModelFit):
        return None
    names = list(entries({name: fit.parameters[name] for name in fit.standard_errors}))
    freedom = fit.extras.get("degrees_of_freedom", math.inf)
    if freedom <= 0:
        raise robfw.NotApplicable("the fit leaves no degrees of freedom for its errors")
    return robfw.Covariance(names, fit.covariance, freedom, method=f"from {library}")
