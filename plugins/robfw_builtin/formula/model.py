"""What a regression is fitted to, and by which estimator."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.data.formulas import Formula, Terms
from robfw_builtin.formula.leverage import Leverage, robust_leverage


class Model:
    """A formula on a table. Several methods can be fitted to one."""

    def __init__(
        self,
        formula: str | Formula,
        data: Any,
        cluster: Any,
        weights: Any,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(formula, str | Formula):
            raise robfw.InputError("the formula comes first, and is text, as in regress('y ~ x', data)")
        self.table = as_table(data).copy(deep=False)
        self.weights, self.cluster = self.named(weights, "weights"), self.named(cluster, "cluster")
        if isinstance(formula, str):
            formula = Formula(
                formula, list(map(str, self.table.columns.tolist())), (self.weights, self.cluster), context
            )
        self.terms = Terms(formula, self.table, self.weights, self.cluster)
        self.sample = self.terms.sample
        self.index = self.table.index[self.terms.rows] if self.terms.left_out else self.table.index
        *carriers, self.response = self.sample.columns.names or ()
        self.stored_names = {"Intercept": "intercept"} if formula.has_intercept else {}
        """What a fit calls each term."""
        self.stored_names |= {name: f"slope[{d}]" for d, name in enumerate(carriers)}

    @functools.cached_property
    def leverage(self) -> Leverage:
        return robust_leverage(self.sample, self.terms.formula.has_intercept)

    def stored_name(self, term: str) -> str:
        if term in self.stored_names:
            return self.stored_names[term]
        if term in self.terms.dropped:
            raise robfw.InputError(f"the term {term!r} was dropped, as {self.terms.dropped[term]}")
        raise robfw.InputError(f"there is no term {term!r}. {robfw.suggest(str(term), self.stored_names)}")

    def named(self, given: Any, role: str) -> str | None:
        """A column's name. Values become a column of the table first."""
        if not np.ndim(given):
            return None if given is None else str(given)
        if isinstance(given, pd.Series) and not given.index.equals(self.table.index):
            if not given.index.is_unique:
                raise robfw.InputError(f"{role} has another index than the data, with repeated labels")
            given = given.reindex(self.table.index)
        if np.shape(given) != (len(self.table),):
            raise robfw.InputError(f"{role} must be one column's name, or have a value for each row")
        self.table[name := f"({role})"] = pd.Series(given).array
        return name

    def groups(self, by: Any) -> "pd.Series[Any]":
        """The labels of the fitted rows in this column."""
        name = str(self.named(by, "by"))
        labels = self.terms.formula.column(self.table.rename(columns=str), name).iloc[self.terms.rows]
        if gaps := int(labels.isna().sum()):
            raise robfw.InputError(
                f"{name!r} is missing in {gaps:,} of the fitted rows, so they have no group"
            )
        return labels

    def estimator(self, method: str | robfw.Estimator) -> robfw.Estimator:
        """With an intercept if the formula has one."""
        estimator = robfw.estimator(method)
        if not (problem := robfw.problem_of(estimator)).has_response:
            raise robfw.InputError(
                f"{estimator.name} is an estimator for {problem.name}, not for a regression"
            )
        wanted, own = self.terms.formula.has_intercept, dict(estimator).get("intercept")
        return estimator.replace(intercept=wanted) if own is True and not wanted else estimator

    def check(self, fit: robfw.Fit, method: str) -> None:
        slopes, carriers = np.size(fit.parameters.get("slope", ())), self.sample.x.shape[1] - 1
        if slopes != carriers:
            raise robfw.InputError(f"{method} gave {slopes} entries of `slope` for {carriers} terms")
        if self.terms.formula.has_intercept and "intercept" not in fit.parameters:
            raise robfw.InputError(f"{method} fits no intercept, and the formula has one. Add - 1 to it.")
        if not self.terms.formula.has_intercept and np.any(fit.parameters.get("intercept", 0)):
            raise robfw.InputError(f"{method} fits an intercept, and the formula has none. See its settings.")


def as_table(data: Any) -> pd.DataFrame:
    if type(data) is pd.DataFrame:
        return data
    if not isinstance(data, pd.DataFrame | Mapping):
        raise robfw.InputError(f"the data must be a pandas DataFrame, not {type(data).__name__}")
    is_one_row = isinstance(data, Mapping) and not any(map(np.ndim, data.values()))
    return pd.DataFrame([data] if is_one_row else data)
