"""What the scikit-learn classes share: fitting a plugin with their parameters, and checking rows."""

from typing import Any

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

    def _plugin(self, name: str, **renamed: str) -> robfw.Estimator:
        """`renamed` has the parameter for each setting that scikit-learn calls otherwise."""
        settings = {key: value for key, value in self.get_params().items() if value is not None}
        settings.pop("random_state", None)
        own = {setting: settings.pop(parameter, None) for setting, parameter in renamed.items()}
        return robfw.estimator(name, **own, **settings)

    def _fitted(self, estimator: robfw.Estimator, x: Floats, **keywords: Any) -> robfw.Fit:
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        try:
            return estimator.fit(x, seed, **keywords)
        except robfw.InputError as error:
            raise robfw.InputError(f"with n_samples={len(x)}, {error}") from None

    def _names(self, columns: ArrayLike) -> list[str]:
        """Of these features, for messages."""
        names = getattr(self, "feature_names_in_", [f"x{d}" for d in range(self.n_features_in_)])
        return list(np.asarray(names)[np.asarray(columns, dtype=np.int64)])

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return robfw.Sample(x=validate_data(self, X, dtype=np.float64, reset=False)).x
