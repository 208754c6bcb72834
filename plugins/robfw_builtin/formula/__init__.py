"""Regression as an analyst writes it: a formula and a DataFrame in, and a table of named terms out."""

import sys
from collections import ChainMap
from typing import TYPE_CHECKING, Any

import robfw

if TYPE_CHECKING:
    import pandas as pd

    from robfw_builtin.formula.result import Regression

__all__ = ["regress"]


def regress(
    formula: str,
    data: "pd.DataFrame",
    method: str | robfw.Estimator = "mm_regression",
    errors: str = "auto",
    cluster: Any = None,
    weights: Any = None,
    *,
    seed: int = 0,
) -> "Regression":
    """Fit a regression, with its standard errors.

    Parameters
    ----------
    formula
        Such as `"np.log(wage) ~ age * C(region)"`, in formulaic's language. It is evaluated as Python.
    data
        Rows that lack a value that is needed are left out, and counted.
    method
        An estimator of a regression, or its name, such as "least_squares", "lts" or "logistic".
    errors
        "auto" or "sandwich", or for least squares "hc1" or "hc3".
    cluster
        The name of a column that puts the rows in groups. The errors then allow for dependence within them.
    weights
        The name of a column of precision weights, as in R's `lm`, or the weights themselves.
    seed
        For a method that searches at random.

    Returns
    -------
    A `Regression`, which prints as a table.

    References
    ----------
    The manual's page docs/guides/regression.md.
    """
    from robfw_builtin.formula.model import Model
    from robfw_builtin.formula.result import Regression

    caller = sys._getframe(1)  # a formula may call the user's own functions
    model = Model(formula, data, cluster, weights, ChainMap(caller.f_locals, caller.f_globals))
    return Regression(model, method, errors, seed)
