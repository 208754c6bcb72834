"""Robust linear regressions as scikit-learn regressors."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.subsets.design import independent_columns
from robfw_builtin.sklearn.wrapper import Seed, Wrapper


class _Regressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    fit_intercept: bool

    @abstractmethod
    def _regression(self) -> robfw.Estimator: ...

    def fit(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """A feature that is a linear function of earlier ones, as a last dummy is, gets the coefficient 0.

        `weights` are precisions, as in R's `lm`. They are no `sample_weight`, which stands for repeated rows.
        """
        self.estimator_ = self._regression()
        x, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        used = independent_columns(x, intercept=self.fit_intercept)
        rows, names = np.column_stack([x[:, used], response]), [*self._names(used), "y"]
        self.fit_ = self._fitted(self.estimator_, rows, weights=weights, columns=names)
        self.coef_ = np.zeros(x.shape[1])
        self.coef_[used] = self.fit_.parameters["slope"]
        self.intercept_ = float(self.fit_.parameters.get("intercept", 0.0))
        self.scale_, self.outliers_ = float(self.fit_.parameters["scale"]), self.fit_.labels < 0
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return np.asarray(self._rows(X) @ self.coef_ + self.intercept_)


class MMRegressor(_Regressor):
    """MM regression (Yohai 1987), as in R's `lmrob`.

    Parameters
    ----------
    efficiency, effort : the settings of the `mm_regression` plugin.
    breakdown_point : its `alpha`, a name that scikit-learn's regressors keep for a penalty.
    fit_intercept : False for a hyperplane through the origin.
    random_state : seeds the search's starts.

    Attributes
    ----------
    coef_, intercept_, scale_ : those of `fit_`, the whole `robfw.Fit`.
    outliers_ : True for each row whose residual is over 2.24 scales.
    """

    def __init__(
        self,
        *,
        efficiency: float = 0.95,
        breakdown_point: float = 0.5,
        fit_intercept: bool = True,
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.efficiency = efficiency
        self.breakdown_point = breakdown_point
        self.fit_intercept = fit_intercept
        self.effort = effort
        self.random_state = random_state

    def _regression(self) -> robfw.Estimator:
        return self._plugin("mm_regression", intercept="fit_intercept", alpha="breakdown_point")


class LTSRegressor(_Regressor):
    """Least trimmed squares (Rousseeuw 1984), with the attributes of `MMRegressor`.

    Parameters
    ----------
    alpha, reweight, effort : the settings of the `lts` plugin. `alpha` is the share of rows to trim.
    fit_intercept : False for a hyperplane through the origin.
    random_state : seeds the search's starts.
    """

    def __init__(
        self,
        *,
        alpha: float = 0.5,
        reweight: bool = True,
        fit_intercept: bool = True,
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.alpha = alpha
        self.reweight = reweight
        self.fit_intercept = fit_intercept
        self.effort = effort
        self.random_state = random_state

    def _regression(self) -> robfw.Estimator:
        return self._plugin("lts", intercept="fit_intercept")
