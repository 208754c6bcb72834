"""A fitted regression, under the names that statsmodels uses."""

import functools
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, xlogy

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, QUARTILE, normal_radius
from robfw_builtin.estimators.classical.moments import middles
from robfw_builtin.formula.breakdown import Breakdown
from robfw_builtin.formula.model import Model, as_table
from robfw_builtin.formula.plot import draw_residuals
from robfw_builtin.formula.summary import Summary, summarise
from robfw_builtin.inference import covariance_of
from robfw_builtin.inference.regions import t_margins
from robfw_builtin.problems.parameters import entries

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_EXACT = (
    "The fit is exact: it passes through most of the rows, as it may when most responses are tied, so its "
    "residuals say nothing of its error. Use least_squares, or a model for tied responses."
)
_SETTLED = 1e-4  # a scale over the untied responses' spread: iterative methods stop before it is 0


class Regression:
    """What `regress` returns. It prints as its summary.

    Attributes
    ----------
    params, bse, tvalues, pvalues
        Series by term: the estimates, their standard errors, their ratios, and two-sided p-values.
    undefined
        For each term that has no standard error, and so NaN for those, the reason.
    dropped
        For each empty level and collinear term, the reason.
    left_out
        The index labels of the rows that were not used, by the reason.
    nobs, df_resid
        The rows that were used, and that less the number of terms.
    estimator, sample, fit
        What `regress` rests on: `fit` is `estimator.fit(sample)`.
    """

    def __init__(self, model: Model, method: str | robfw.Estimator, errors: Any, seed: int) -> None:
        self.model, self.errors, self.seed = model, errors, seed
        self.estimator, self.sample = model.estimator(method), model.sample
        self.fit, problem = self._fitted(), robfw.problem_of(self.estimator)
        self._mean_response = getattr(self.fit, "mean_response", None) or getattr(
            problem, "mean_response", None
        )
        self.is_linear, self._is_binary = self._mean_response is None, hasattr(problem, "mean_response")
        model.check(self.fit, self.estimator.name)
        self.nobs, self.df_resid = len(model.index), len(model.index) - len(model.stored_names)
        self.dropped = model.terms.dropped
        self.left_out = {why: model.table.index[rows] for why, rows in model.terms.left_out.items()}

        self.covariance = self._covariance(names := list(model.stored_names.values()))
        reasons, estimates = self.covariance.undefined, entries(self.fit.parameters)
        self.undefined = {term: reasons[name] for term, name in model.stored_names.items() if name in reasons}
        self._estimates = np.array([estimates[name] for name in names])
        self._t = self._estimates / self.covariance.standard_errors
        self._p = 2 * stdtr(self.covariance.degrees_of_freedom, -np.abs(self._t))

    # Each Series is made when it is asked for, since together they take as long as a small fit.
    params = functools.cached_property(lambda self: self._by_term(self._estimates))
    bse = functools.cached_property(lambda self: self._by_term(self.covariance.standard_errors))
    tvalues = functools.cached_property(lambda self: self._by_term(self._t))
    pvalues = functools.cached_property(lambda self: self._by_term(self._p))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each term's interval of level 1 - `alpha`, with its ends in the columns 0 and 1."""
        return pd.DataFrame(np.column_stack(self._ends(alpha)), self.params.index)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        return pd.DataFrame(self.covariance.matrix, self.params.index, self.params.index)

    @property
    def scale(self) -> float | None:
        """The standard deviation of a row with weight 1, if the method gives it. It is not squared."""
        return float(self.fit.parameters["scale"]) if "scale" in self.fit.parameters else None

    @functools.cached_property
    def fittedvalues(self) -> "pd.Series[float]":
        """For a logistic regression they are probabilities."""
        return pd.Series(self._predicted(self.sample.x[:, :-1]), self.model.index)

    @functools.cached_property
    def resid(self) -> "pd.Series[float]":
        """The responses less their fitted values."""
        return pd.Series(self.sample.x[:, -1] - self.fittedvalues.to_numpy(), self.model.index)

    @functools.cached_property
    def standardized_resid(self) -> "pd.Series[float]":
        """In units of each row's scale. For a logistic regression they are deviance residuals."""
        weights, y = 1 if self.sample.row_weights is None else self.sample.row_weights, self.sample.x[:, -1]
        residuals, scale = self.resid.to_numpy() * np.sqrt(weights), self.scale
        if self._is_binary:
            chances = self.fittedvalues.to_numpy().clip(np.finfo(float).tiny, np.nextafter(1, 0))
            deviances = -2 * weights * (xlogy(y, chances) + xlogy(1 - y, 1 - chances))
            return pd.Series(np.sign(residuals) * np.sqrt(deviances), self.model.index)
        if scale is None:
            scale = float(np.median(np.abs(residuals))) / QUARTILE
        return pd.Series(residuals / (scale or np.nan), self.model.index)

    @functools.cached_property
    def outliers(self) -> "pd.Series[bool]":
        """The rows that the method flags, or if it flags none by itself, those beyond 2.24 scales."""
        if self.fit.labels is not None:
            return pd.Series(self.fit.labels < 0, self.model.index)
        return self.standardized_resid.abs() > normal_radius(FLAG_LEVEL, 1)

    @property
    def leverage(self) -> "pd.Series[float]":
        """Each row's robust distance from the others' predictors, given its levels of any factors."""
        return pd.Series(self.model.leverage.distances, self.model.index)

    def predict(self, data: Any = None) -> "pd.Series[float]":
        """For each row of a DataFrame, its expected response, or NaN if it lacks a value that is needed."""
        if data is None:
            return self.fittedvalues
        carriers, is_unknown = self.model.terms.carriers(table := as_table(data))
        if is_unknown.any():
            warnings.warn(
                f"{is_unknown.sum():,} of the rows have no prediction: it would rest on a term that was "
                f"dropped ({', '.join(self.dropped):.200}).",
                stacklevel=2,
            )
        predicted, known = np.full(len(table), np.nan), ~is_unknown & np.isfinite(carriers).all(axis=1)
        predicted[known] = self._predicted(carriers[known])
        return pd.Series(predicted, table.index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table of terms, with intervals of level 1 - `alpha`, as text that a notebook shows as HTML."""
        columns = self._estimates, self.covariance.standard_errors, self._t, self._p, *self._ends(alpha)
        return summarise(self, np.array(columns).T, alpha)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the standardized residuals against the robust leverage, on these axes or a new figure."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
        residuals = (
            self.resid if (is_raw := self.standardized_resid.isna().all()) else self.standardized_resid
        )
        draw_residuals(ax, residuals, self.outliers, self.model.leverage, bool(is_raw))
        return ax.figure  # type: ignore[return-value]

    def breakdown(
        self, term: str, criterion: str = "sign", by: Any = None, *, prove: bool = True
    ) -> Breakdown:
        """The fewest rows whose deletion overturns a term, under this regression's method and errors.

        Parameters
        ----------
        term
            A name in `params`.
        criterion
            To change its "sign", to end its "significance" at 5%, or for a "reversal" to make the opposite
            sign significant.
        by
            The name of a column whose groups are deleted whole, and counted in the rows' place.
        prove
            Whether to look for a lower bound too, which is the slow part.

        Returns
        -------
        A `Breakdown`, with `count`, `lower_count` and `rows`.
        """
        if term in self.undefined and (criterion != "sign" or (self._is_exact() and self.outliers.any())):
            raise robfw.InputError(f"there is no finding about {term} to overturn. {self.undefined[term]}")
        with warnings.catch_warnings(action="ignore", category=robfw.ExactFitWarning):
            found = Breakdown.search(self.model, self.estimator, term, criterion, by, self.errors, self.seed)
        return found.proved() if prove else found

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _by_term(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values, pd.Index(list(self.model.stored_names)), copy=True)

    def _ends(self, alpha: float) -> tuple[Floats, Floats]:
        if not 0 < alpha < 1:
            raise robfw.InputError(f"alpha must be between 0 and 1, as 0.05 is for 95%, not {alpha}")
        margins = t_margins(self.covariance.standard_errors, self.covariance.degrees_of_freedom, alpha)
        return self._estimates - margins, self._estimates + margins

    def _fitted(self) -> robfw.Fit:
        sample = self.sample
        if sample.groups is not None and "groups" not in robfw.accepted_by(self.estimator):
            sample = robfw.Sample(x=sample.x, columns=sample.columns, row_weights=sample.row_weights)
        with warnings.catch_warnings(action="ignore", category=robfw.ExactFitWarning):  # `undefined` says it
            return self.estimator.fit(sample, self.seed)

    def _covariance(self, names: list[str]) -> robfw.Covariance:
        """With a reason for each error that is lacking or 0, even if the method takes its fit for sound."""
        unknown, is_exact = np.full((len(names),) * 2, np.nan), self._is_exact()
        try:
            found = covariance_of(self.estimator, self.sample, self.fit, self.errors, rng=self.seed).select(
                names
            )
        except robfw.NotApplicable as error:
            if not is_exact and (self.errors != "auto" or self.model.cluster):
                raise robfw.InputError(str(error)) from None
            return robfw.Covariance(
                names, unknown, undefined=dict.fromkeys(names, _EXACT if is_exact else str(error))
            )
        exact = {
            name: _EXACT
            for name, error in zip(names, found.standard_errors, strict=True)
            if is_exact or not error
        }
        return robfw.Covariance(
            names,
            found.matrix,
            found.degrees_of_freedom,
            undefined=exact | found.undefined,
            method=found.method,
        )

    def _is_exact(self) -> bool:
        """Whether the scale is 0, or the fit has all but settled on responses of which most are tied."""
        gaps = np.abs((y := self.sample.x[:, -1]) - middles(np.sort(y)))
        if not self.is_linear or 2 * np.count_nonzero(gaps) >= len(y):
            return self.scale == 0
        scale = self.resid.abs().median() if self.scale is None else self.scale
        return bool(not gaps.any() or scale <= _SETTLED * np.median(gaps[gaps > 0]))

    def _predicted(self, carriers: Floats) -> Floats:
        parameters = self.fit.parameters
        linear = carriers @ parameters.get("slope", np.empty(0)) + parameters.get("intercept", 0)
        return np.asarray(self._mean_response(linear) if self._mean_response else linear)
