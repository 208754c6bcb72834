"""Any scikit-learn clusterer or mixture, as an estimator."""

import pkgutil
import sys
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw

_CLUSTER_COUNTS = ("n_clusters", "n_components")
_CENTERS = ("cluster_centers_", "centroids_", "medoids_")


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
        # A component that has no rows is no cluster. Bayesian mixtures leave their spare ones so by design.
        used = np.unique(labels[labels >= 0])
        labels = np.where(labels < 0, -1, np.searchsorted(used, labels))
        if hasattr(model, "means_") and hasattr(model, "covariance_type"):
            weights, memberships = model.weights_[used], model.predict_proba(x)[:, used]
            return robfw.Fit(
                labels=labels,
                centers=model.means_[used],
                scatters=_full_covariances(model)[used],
                weights=weights / weights.sum(),  # any shortfall would be taken for noise
                memberships=memberships / memberships.sum(axis=1, keepdims=True),
                objective=model.score_samples(x).sum(),
                converged=model.converged_,
            )
        centers = next((getattr(model, name) for name in _CENTERS if hasattr(model, name)), None)
        return robfw.Fit(
            labels=labels,
            centers=np.asarray(centers)[used] if centers is not None and len(used) else None,
            objective=model.inertia_ / len(x) if hasattr(model, "inertia_") else None,
        )

    def has_scale_floor(self) -> bool:
        return bool(self._model(0).get_params(deep=False).get("reg_covar"))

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
