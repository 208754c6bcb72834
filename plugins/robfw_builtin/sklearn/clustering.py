"""Robust clusterings as scikit-learn classes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import ClusterMixin, DensityMixin
from sklearn.utils.validation import validate_data

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators import trimmed_kmeans
from robfw_builtin.estimators.model_based import tclust
from robfw_builtin.estimators.model_based.components import log_densities, outlying
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.settings import kept_count
from robfw_builtin.sklearn.wrapper import Seed, Wrapper


class _Clustering(Wrapper):
    def _fit(self, plugin: str, count: str, X: ArrayLike) -> tuple[robfw.Estimator, Floats]:
        estimator, x = self._plugin(plugin, k=count), validate_data(self, X, dtype=np.float64)
        self.fit_ = self._fitted(estimator, x)
        self.labels_ = self.fit_.labels.copy()
        self.cluster_centers_ = np.array(self.fit_.centers)
        self.weights_ = np.array(self.fit_.weights)
        self.objective_ = self.fit_.objective
        self.converged_ = self.fit_.converged
        return estimator, x


class TrimmedKMeans(ClusterMixin, _Clustering):  # type: ignore[misc]
    """Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán 1997).

    Parameters
    ----------
    n_clusters : the number of clusters.
    alpha : the share of rows to trim.
    penalty, power, corner, df, scale, solver, effort, certify, proof_budget : the settings of the
        `trimmed_kmeans` plugin.
    random_state : seeds the search's starts.

    Attributes
    ----------
    labels_, cluster_centers_, weights_, objective_, converged_ : those of `fit_`, the whole `robfw.Fit`.
    radius_ : the greatest distance of a kept row from its centre.
    """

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
        certify: bool = False,
        proof_budget: float = 1.0,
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
        self.certify = certify
        self.proof_budget = proof_budget
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        estimator, x = self._fit("trimmed_kmeans", "n_clusters", X)
        assert isinstance(estimator, trimmed_kmeans.TrimmedKMeans)
        self.estimator_ = estimator
        # Measured as `predict` measures it, so that rounding trims no kept row.
        nearest = _lengths(x - self.cluster_centers_[:, None]).min(axis=0)
        self.radius_ = float(nearest[self.labels_ >= 0].max())
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The nearest centre, or -1 beyond `radius_`."""
        distances = _lengths(self._rows(X) - self.cluster_centers_[:, None])
        return np.where(distances.min(axis=0) <= self.radius_, distances.argmin(axis=0), -1)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Minus the mean penalty of the rows that remain when `alpha` of these are trimmed."""
        nearest = np.sort(_lengths(self._rows(X) - self.cluster_centers_[:, None]).min(axis=0))
        kept = nearest[: kept_count(len(nearest), self.estimator_.alpha)]
        return -float(self.estimator_.make_penalty(self.n_features_in_).values(kept).mean())


class TClust(ClusterMixin, _Clustering):  # type: ignore[misc]
    """TCLUST (García-Escudero, Gordaliza, Matrán and Mayo-Iscar 2008).

    Parameters
    ----------
    n_clusters : the number of clusters, or "bic".
    alpha : the share of rows to trim, or "auto".
    max_k, restriction, eigenvalue_ratio, effort : the settings of the `tclust` plugin.
    random_state : seeds the search's starts.

    Attributes
    ----------
    labels_, cluster_centers_, covariances_, weights_, objective_, converged_ : those of `fit_`, the whole
        `robfw.Fit`.
    n_clusters_, alpha_ : as given or chosen.
    """

    def __init__(
        self,
        n_clusters: int | str = 3,
        *,
        max_k: int | None = None,
        alpha: float | str = 0.05,
        restriction: str = "eigenvalues",
        eigenvalue_ratio: float = 12.0,
        effort: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.alpha = alpha
        self.max_k = max_k
        self.restriction = restriction
        self.eigenvalue_ratio = eigenvalue_ratio
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        estimator, x = self._fit("tclust", "n_clusters", X)
        assert isinstance(estimator, tclust.TClust)
        self.estimator_ = estimator
        self.n_clusters_, self.alpha_ = self.fit_.k, float(self.fit_.extras.get("alpha", estimator.alpha))
        self.covariances_ = np.array(self.fit_.scatters)
        best = self._discriminants(x).max(axis=1)
        self.threshold_ = float(best[self.labels_ >= 0].min()) - 1e-9  # rounding must trim no kept row
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The likeliest cluster, or -1 for a row less likely than every kept one."""
        scores = self._discriminants(self._rows(X))
        return np.where(scores.max(axis=1) >= self.threshold_, scores.argmax(axis=1), -1)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean classification log-likelihood of these rows, once `alpha_` of them are trimmed."""
        return float(self._kept_terms(X).mean())

    def bic(self, X: ArrayLike) -> float:
        """As in R's `tclustIC`. Lower is better, as everywhere in scikit-learn."""
        terms = self._kept_terms(X)
        parameters = self.estimator_.parameter_count(self.n_clusters_, self.n_features_in_)
        return float(parameters * np.log(len(terms)) - 2 * terms.sum())

    def _kept_terms(self, X: ArrayLike) -> Floats:
        """Here a cluster's weight is its share of the kept rows."""
        terms = np.sort(self._discriminants(self._rows(X)).max(axis=1))[::-1]
        return np.asarray(terms[: kept_count(len(terms), self.alpha_)] - np.log(self.weights_.sum()))

    def _discriminants(self, x: Floats) -> Floats:
        return log_densities(x, self.fit_, Family("normal", 0.0, self.n_features_in_))


class RobustMixture(DensityMixin, _Clustering):  # type: ignore[misc]
    """A mixture of Hennig (2004), here with improper noise by default, which tunes itself.

    Parameters
    ----------
    n_components : the number of components, or "bic", "aic" or "icl".
    random_state : seeds the search's starts.

    The others are the settings of the `mixture` plugin.

    Attributes
    ----------
    labels_, means_, weights_, objective_, converged_ : those of `fit_`, the whole `robfw.Fit`.
    covariances_ : the scatters, which are the covariances only for Normal components.
    n_components_, noise_weight_ : as given, chosen or fitted.
    """

    def __init__(
        self,
        n_components: int | str = "bic",
        *,
        max_k: int | None = None,
        family: str = "normal",
        df: float | str | None = None,
        corner: float | None = None,
        outlier_quantile: float | None = None,
        covariance: str | None = None,
        noise: str = "improper",
        noise_density: float | str | None = None,
        max_noise: float | None = None,
        min_scale: float | None = None,
        max_scale_factor: float | None = None,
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
        self.outlier_quantile = outlier_quantile
        self.covariance = covariance
        self.noise = noise
        self.noise_density = noise_density
        self.max_noise = max_noise
        self.min_scale = min_scale
        self.max_scale_factor = max_scale_factor
        self.max_cluster_scale = max_cluster_scale
        self.min_scale_ratio = min_scale_ratio
        self.effort = effort
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        mixture, _ = self._fit("mixture", "n_components", X)
        assert isinstance(mixture, Mixture)
        self.estimator_ = mixture
        self.family_ = mixture.component_family(self.n_features_in_)
        self.means_, self.covariances_ = self.cluster_centers_, np.array(self.fit_.scatters)
        self.n_components_ = self.fit_.k
        self.noise_weight_ = self.fit_.extras.get("noise_weight", 0.0)
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Ints:
        return self.fit(X).labels_

    def predict(self, X: ArrayLike) -> Ints:
        """The likeliest component, or -1 for the noise and for a flagged outlier."""
        likeliest = self._log_joint(X).argmax(axis=1)
        labels = np.where(likeliest == self.n_components_, -1, likeliest)
        if quantile := self.estimator_.flagging_quantile():
            labels[outlying(self._rows(X), labels, self.fit_, self.family_, quantile)] = -1
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """A column for each component, and a last one for the noise, so that label -1 indexes it."""
        logs = self._log_joint(X)
        return np.asarray(np.exp(logs - logsumexp(logs, axis=1, keepdims=True)))

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each row's log density. The noise has its fitted density everywhere."""
        return np.asarray(logsumexp(self._log_joint(X), axis=1))

    def score(self, X: ArrayLike, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def bic(self, X: ArrayLike) -> float:
        """Lower is better, as everywhere in scikit-learn."""
        terms = self.score_samples(X)
        return float(self.fit_.extras["parameters"] * np.log(len(terms)) - 2 * terms.sum())

    def aic(self, X: ArrayLike) -> float:
        return float(2 * self.fit_.extras["parameters"] - 2 * self.score_samples(X).sum())

    def _log_joint(self, X: ArrayLike) -> Floats:
        components = np.maximum(log_densities(self._rows(X), self.fit_, self.family_), -1e308)
        with np.errstate(divide="ignore"):
            noise = np.log(self.noise_weight_) + self.fit_.extras.get("log_noise_density", 0.0)
        return np.column_stack([components, np.full(len(components), noise)])


def _lengths(offsets: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(offsets, axis=2, initial=0.0))
