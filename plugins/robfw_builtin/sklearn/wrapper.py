"""What the scikit-learn classes share: fitting a plugin with their parameters, and checking rows."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import robfw
from robfw import Floats

Seed = int | np.random.RandomState | np.random.Generator | None


class Wrapper(BaseEstimator):  # type: ignore[misc]
    random_state: Seed

    def _fit(self, plugin: str, count: str, X: ArrayLike) -> tuple[robfw.Estimator, Floats]:
        settings = {key: value for key, value in self.get_params().items() if value is not None}
        seed = settings.pop("random_state", None)
        estimator = robfw.estimator(plugin, k=settings.pop(count, None), **settings)
        x = validate_data(self, X, dtype=np.float64)
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        try:
            self.fit_ = estimator.fit(x, seed)
        except robfw.InputError as error:
            raise robfw.InputError(f"with n_samples={len(x)}, {error}") from None
        self.labels_ = self.fit_.labels.copy()
        self.cluster_centers_ = np.array(self.fit_.centers)
        self.weights_ = np.array(self.fit_.weights)
        self.objective_ = self.fit_.objective
        self.converged_ = self.fit_.converged
        return estimator, x

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return robfw.Sample(x=validate_data(self, X, dtype=np.float64, reset=False)).x
