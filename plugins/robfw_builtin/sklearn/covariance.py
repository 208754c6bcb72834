"""The minimum covariance determinant as a scikit-learn outlier detector."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.validation import validate_data

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, normal_radius
from robfw_builtin.estimators.classical.subsets.design import independent_columns
from robfw_builtin.estimators.classical.subsets.theorems import most_ties
from robfw_builtin.sklearn.wrapper import Seed, Wrapper

_LEAST_VARIANCE = 1e-14  # of a correlation matrix's axis. Across an exact fit, all but rounding is then far.


class MCD(OutlierMixin, Wrapper):  # type: ignore[misc]
    """The minimum covariance determinant (Rousseeuw 1985). Rows beyond its 97.5% ellipsoid are outliers.

    The plain MCD would keep one value of a binary feature, and flag every row with the other. So features
    with two values, or with one value in half the rows, only shift the centre of the rest, by MM regression.
    The distances are those of the rest about that centre.

    Parameters
    ----------
    alpha, reweight, effort : the settings of the `mcd` plugin. `alpha` is the share of rows to trim.
    random_state : seeds the search's starts.

    Attributes
    ----------
    location_, covariance_ : of all the features.
    discrete_ : True for each feature that only shifts the centre.
    support_, dist_ : True for each row that is no outlier, and each row's squared distance.
    offset_ : the score below which a row is an outlier.
    """

    def __init__(
        self, *, alpha: float = 0.5, reweight: bool = True, effort: float = 1.0, random_state: Seed = 0
    ) -> None:
        self.alpha = alpha
        self.reweight = reweight
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.estimator_, x = self._plugin("mcd"), validate_data(self, X, dtype=np.float64)
        n, p = x.shape
        if n <= p:
            raise robfw.InputError(f"with n_samples={n}, there are too few rows for {p} features")
        is_binary = np.array([len(np.unique(column)) <= 2 for column in x.T])
        self.discrete_ = is_binary | [2 * most_ties(column) >= n for column in x.T]
        if tied := self._names(np.flatnonzero(self.discrete_ & ~is_binary)):
            warnings.warn(
                f"one value fills half of {', '.join(tied)}, so no outlier is sought there", stacklevel=2
            )
        real, classes = np.flatnonzero(~self.discrete_), np.flatnonzero(self.discrete_)
        shifts, centers, scatter = self._shifts(x, classes, real), np.zeros(p), np.zeros((p, p))
        self._unshift, self._whitening = (np.eye(p) - shifts)[:, real], np.zeros((0, 0))
        if len(real):
            self.fit_ = self._fitted(self.estimator_, x @ self._unshift, columns=self._names(real))
            centers[real], own = self.fit_.parameters["centers"][0], self.fit_.parameters["scatters"][0]
            scatter[np.ix_(real, real)], spreads = own, np.sqrt(np.diag(own)).clip(min=1e-100)
            variances, axes = np.linalg.eigh(own / spreads / spreads[:, None])
            self._whitening = axes / spreads[:, None] / np.sqrt(variances.clip(min=_LEAST_VARIANCE))
        self._center, self.offset_ = centers[real], -(normal_radius(FLAG_LEVEL, max(len(real), 1)) ** 2)
        self.dist_ = self._squares(x)
        self.support_ = self.dist_ <= -self.offset_
        centers[classes] = x[:, classes][self.support_].mean(axis=0)
        scatter[np.ix_(classes, classes)] = np.cov(x[:, classes][self.support_], rowvar=False)
        shift = np.eye(p) + shifts
        self.location_, self.covariance_ = centers @ shift, shift.T @ scatter @ shift
        return self

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Each row's squared distance, as scikit-learn's covariance estimators give it."""
        return self._squares(self._rows(X))

    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus the squared distance, so that lower is more outlying."""
        return -self.mahalanobis(X)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Ints:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def _shifts(self, x: Floats, classes: Ints, real: Ints) -> Floats:
        """[discrete feature, other feature]: the slope of the second on the first."""
        shifts, regression = np.zeros((x.shape[1],) * 2), robfw.estimator("mm_regression")
        used = classes[independent_columns(x[:, classes], intercept=True)] if len(classes) else classes
        for d in real if len(used) else ():
            fit = self._fitted(regression, x[:, [*used, d]], columns=self._names([*used, d]))
            shifts[used, d] = fit.parameters["slope"]
        return shifts

    def _squares(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.square((x @ self._unshift - self._center) @ self._whitening).sum(axis=1))
