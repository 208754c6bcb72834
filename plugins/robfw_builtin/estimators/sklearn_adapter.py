"""Any scikit-learn clusterer or mixture, as an estimator."""

import pkgutil
import sys
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw

_CLUSTER_COUNTS = ("n_clusters", "n_components")


class Sklearn(robfw.Estimator):
    """A scikit-learn clusterer or mixture, by its dotted name. It needs the extra `sklearn`."""

    name = "sklearn"

    estimator: str = Field(description='the class, such as "sklearn.cluster.KMeans"')
    params: dict[str, Any] = Field(default={}, description="its parameters")
    k: int | None = Field(default=None, ge=1, description="sets n_clusters or n_components, to vary or link")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"estimator": "sklearn.cluster.AgglomerativeClustering", "params": {"linkage": "average"}}]

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        model = self._model(0)
        if hasattr(model, "_parameter_constraints"):  # scikit-learn itself checks values only in `fit`
            model._validate_params()
        return self

    def fingerprint(self) -> str:
        """The class's library counts too: scikit-learn by its version, and any other by its code."""
        module = self._class().__module__
        own = "" if module.partition(".")[0] == "sklearn" else robfw.module_fingerprint(module)
        return f"{super().fingerprint()} {sys.modules['sklearn'].__version__} {own}"

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        model = self._model(int(rng.integers(2**32)))
        labels = np.maximum(model.fit_predict(x.copy()), -1)
        if hasattr(model, "means_") and hasattr(model, "covariance_type"):
            return robfw.Fit(
                labels=labels,
                centers=model.means_,
                scatters=_full_covariances(model),
                weights=model.weights_,
                memberships=model.predict_proba(x),
                objective=model.score_samples(x).sum(),
                converged=model.converged_,
            )
        centers = getattr(model, "cluster_centers_", None)
        return robfw.Fit(
            labels=labels,
            centers=centers if centers is not None and len(centers) else None,
            objective=model.inertia_ / len(x) if hasattr(model, "inertia_") else None,
        )

    def _class(self) -> Any:
        if not find_spec("sklearn"):
            raise ValueError('it needs scikit-learn: pip install "robfw[sklearn]"')
        from sklearn.base import BaseEstimator, OutlierMixin

        try:
            found = pkgutil.resolve_name(self.estimator)
        except (ImportError, AttributeError, ValueError):
            raise ValueError(
                f'there is no class {self.estimator!r}. Give its full name, like "sklearn.cluster.KMeans".'
            ) from None
        is_estimator = isinstance(found, type) and issubclass(found, BaseEstimator)
        if not is_estimator or not hasattr(found, "fit_predict") or issubclass(found, OutlierMixin):
            raise ValueError(f"{self.estimator} is not a scikit-learn clusterer or mixture")
        return found

    def _model(self, seed: int) -> Any:
        try:
            model = self._class()(**self.params)
        except TypeError as error:
            raise ValueError(f"params: {error}") from None
        known = model.get_params(deep=False)
        if self.k is not None:
            setting = next((name for name in _CLUSTER_COUNTS if name in known), None)
            if setting is None or setting in self.params:
                problem = (
                    f"params has {setting}" if setting else f"{self.estimator} takes no number of clusters"
                )
                raise ValueError(f"k cannot be set, since {problem}")
            model.set_params(**{setting: self.k})
        if "random_state" in known and "random_state" not in self.params:
            model.set_params(random_state=seed)
        return model


def _full_covariances(model: Any) -> robfw.Floats:
    k, p = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (k, p, p))
    return np.asarray(model.covariances_.reshape(k, -1, 1) * np.eye(p))
