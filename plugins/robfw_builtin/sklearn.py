"""robfw's estimators as scikit-learn classes. They have the plugins' settings, and -1 labels an outlier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClusterMixin, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.mixture import Mixture

__all__ = ["RobustMixture", "TClust", "TrimmedKMeans"]

Seed = int | np.random.RandomState | np.random.Generator | None


class _Wrapper(BaseEstimator):  # type: ignore[misc]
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

    def _offsets(self, X: ArrayLike) -> Floats:
        """(k, n, p): each row less each centre."""
        check_is_fitted(self)
        x = robfw.Sample(x=validate_data(self, X, dtype=np.float64, reset=False)).x
        return np.asarray(x - self.cluster_centers_[:, None])

    def _log_densities(self, offsets: Floats, family: Family) -> Floats:
        """(n, k): each component's, times its weight."""
        scatters = np.array(self.fit_.scatters)
        units = np.sqrt(np.diagonal(scatters, axis1=1, axis2=2))[
            :, None
        ]  # columns may differ widely in these
        roots = np.linalg.cholesky(scatters / units / units.mT)
        with np.errstate(over="ignore", divide="ignore"):
            distances = np.hypot.reduce(np.linalg.solve(roots, (offsets / units).mT), axis=1, initial=0.0)
            log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2) * units[:, 0]).sum(axis=1)
            return np.asarray(np.log(self.weights_) + family.log_peak - log_volumes - family.rho(distances).T)


class TrimmedKMeans(ClusterMixin, _Wrapper):  # type: ignore[misc]
    """Trimmed k-means. It has `labels_`, `cluster_centers_`, `radius_`, `objective_` and `fit_`."""

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        alpha: float = 0.05,
        penalty: str = "power",
        power: float = 2.0,
        corner: float | None = None,
        df: float | None = None,
        scale: float | None = None,
        solver: str = "concentration",
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.alpha = alpha
        self.penalty = penalty
        self.power = power
        self.corner = corner
        self.df = df
        self.scale = scale
        self.solver = solver
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        _, x = self._fit("trimmed_kmeans", "n_clusters", X)
        # Measured as `predict` measures it, so that rounding trims no kept row.
        nearest = _lengths(x - self.cluster_centers_[:, None]).min(axis=0)
        self.radius_ = float(nearest[self.labels_ >= 0].max())
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The nearest centre, or -1 beyond `radius_`."""
        distances = _lengths(self._offsets(X))
        return np.where(distances.min(axis=0) <= self.radius_, distances.argmin(axis=0), -1)


class TClust(ClusterMixin, _Wrapper):  # type: ignore[misc]
    """TCLUST. It has `labels_`, `cluster_centers_`, `covariances_`, `weights_`, `objective_` and `fit_`."""

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        alpha: float = 0.05,
        eigenvalue_ratio: float = 12.0,
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.alpha = alpha
        self.eigenvalue_ratio = eigenvalue_ratio
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        _, x = self._fit("tclust", "n_clusters", X)
        self.covariances_ = np.array(self.fit_.scatters)
        best = self._discriminants(x - self.cluster_centers_[:, None]).max(axis=1)
        self.threshold_ = float(best[self.labels_ >= 0].min()) - 1e-9  # rounding must trim no kept row
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The likeliest cluster, or -1 for a row less likely than every kept one."""
        scores = self._discriminants(self._offsets(X))
        return np.where(scores.max(axis=1) >= self.threshold_, scores.argmax(axis=1), -1)

    def _discriminants(self, offsets: Floats) -> Floats:
        return self._log_densities(offsets, Family("normal", 0.0, self.n_features_in_))


class RobustMixture(DensityMixin, _Wrapper):  # type: ignore[misc]
    """The `mixture` plugin, here with improper noise by default.

    It has `labels_`, `means_`, `covariances_` (scatters, unless Normal), `weights_`, `noise_weight_`,
    `n_components_`, `objective_` and `fit_`.
    """

    def __init__(
        self,
        n_components: int | str = "bic",
        *,
        max_k: int | None = None,
        family: str = "normal",
        df: float | None = None,
        corner: float | None = None,
        noise: str = "improper",
        noise_density: float | None = None,
        min_scale: float | None = None,
        max_cluster_scale: float | None = None,
        min_scale_ratio: float | None = None,
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.max_k = max_k
        self.family = family
        self.df = df
        self.corner = corner
        self.noise = noise
        self.noise_density = noise_density
        self.min_scale = min_scale
        self.max_cluster_scale = max_cluster_scale
        self.min_scale_ratio = min_scale_ratio
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        mixture, _ = self._fit("mixture", "n_components", X)
        assert isinstance(mixture, Mixture)
        self.family_ = mixture.component_family(self.n_features_in_)
        self.means_, self.covariances_ = self.cluster_centers_, np.array(self.fit_.scatters)
        self.n_components_ = self.fit_.k
        self.noise_weight_ = self.fit_.extras.get("noise_weight", 0.0)
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Ints:
        return self.fit(X).labels_

    def predict(self, X: ArrayLike) -> Ints:
        """The likeliest component, or -1 for the noise."""
        likeliest = self._log_joint(X).argmax(axis=1)
        return np.where(likeliest == self.n_components_, -1, likeliest)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """A column for each component, and a last one for the noise, so that label -1 indexes it."""
        logs = self._log_joint(X)
        return np.asarray(np.exp(logs - logsumexp(logs, axis=1, keepdims=True)))

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's log density. The noise has its fitted density everywhere."""
        return np.asarray(logsumexp(self._log_joint(X), axis=1))

    def score(self, X: ArrayLike, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def _log_joint(self, X: ArrayLike) -> Floats:
        components = np.maximum(self._log_densities(self._offsets(X), self.family_), -1e308)
        with np.errstate(divide="ignore"):
            noise = np.log(self.noise_weight_) + self.fit_.extras.get("log_noise_density", 0.0)
        return np.column_stack([components, np.full(len(components), noise)])


def _lengths(offsets: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(offsets, axis=2, initial=0.0))
