"""The clustering that an audit recommends: a self-tuned Normal mixture with noise."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit import skew
from robfw_builtin.audit.evidence import DECISIVE, Evidence, weigh
from robfw_builtin.audit.outliers import FALSE_ALARMS, DistanceLaw, critical_tail, tight_groups
from robfw_builtin.audit.settings import MAX_K
from robfw_builtin.estimators.components import log_densities, mahalanobis
from robfw_builtin.estimators.covariances import Covariance
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.mixture import Mixture
from robfw_builtin.estimators.mixture.fitting import MixtureFitting
from robfw_builtin.estimators.mixture.overlap import overlapping_pairs

_SMALL_ROWS, _SMALL_SHARE = 30, 0.05
_SURPLUS_SHARE = 0.1  # a component with less is a group of outliers, if a given k has no room for it


@dataclass(frozen=True)
class Recommendation:
    """Clusters are numbered from the largest. `fit` saw all rows but those `set_aside` as small groups."""

    x: Floats  # with each column raised to its power
    powers: Floats
    set_aside: np.ndarray
    fit: robfw.Fit
    covariance: Covariance
    frozen: Mixture | str  # the estimator with all its tuning as settings, or why there is none
    evidence: Evidence
    nearest: Ints  # each row's likeliest cluster
    probabilities: Floats  # (n, k), if the row is no outlier
    distances: Floats  # from the likeliest cluster
    limits: Floats  # for each cluster, the distance of an outlier
    is_outlier: np.ndarray
    warnings: tuple[str, ...]

    @property
    def k(self) -> int:
        return self.fit.k

    @functools.cached_property
    def labels(self) -> Ints:
        return np.where(self.is_outlier, -1, self.nearest)

    @functools.cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels + 1, minlength=self.k + 1)[1:]

    @functools.cached_property
    def within(self) -> Floats:
        """The scatter of a typical cluster."""
        assert self.fit.scatters is not None
        return np.asarray(np.average(self.fit.scatters, axis=0, weights=self.fit.weights))

    @functools.cached_property
    def whitening(self) -> Floats:
        """Rows times this have the identity as a typical cluster's scatter."""
        units = np.sqrt(np.diag(self.within))
        root = np.linalg.cholesky(self.within / units / units[:, None])
        return np.asarray(np.linalg.inv(root).T / units[:, None])

    @functools.cached_property
    def groups(self) -> list[Ints]:
        """The rows of each tight group of outliers."""
        assert self.fit.centers is not None
        rows = np.flatnonzero(self.is_outlier)
        points = (self.x[rows] - self.fit.centers[0]) @ self.whitening
        found = tight_groups(points, self.distances[rows], self.limits[self.nearest[rows]])
        return [rows[group] for group in found]

    @functools.cached_property
    def overlaps(self) -> list[tuple[int, int]]:
        """The pairs of clusters with no valley between them."""
        return list(overlapping_pairs(self.x[~self.set_aside], self.fit))

    @functools.cached_property
    def skewed(self) -> np.ndarray:
        """The columns that are strongly skewed within the clusters, even with their powers."""
        return skew.are_skewed(self.x, self.labels)


@dataclass(frozen=True)
class _Tuned:
    estimator: Mixture
    fitting: MixtureFitting
    fit: robfw.Fit
    warnings: tuple[str, ...]

    @classmethod
    def to(cls, x: Floats, k: int | None) -> "_Tuned":
        estimator = Mixture(noise="improper", k=k) if k else Mixture(noise="improper", max_k=MAX_K)
        fitting = estimator.fitting(x)
        with warnings.catch_warnings(record=True, action="always") as raised:
            fit = fitting.fit(np.random.default_rng(0))
        return cls(estimator, fitting, fit, tuple(str(each.message) for each in raised))

    def frozen(self) -> Mixture | str:
        try:
            return self.estimator.replace(max_k=None, **self.fitting.frozen_settings())
        except robfw.NotApplicable as error:
            return str(error)


def recommend(raw: Floats, k: int | None = None, powers: Floats | None = None) -> Recommendation:
    """With k clusters, and these powers of the columns. What is not given is chosen."""
    fit_with = functools.cache(lambda powers: _Tuned.to(skew.transformed(raw, np.array(powers)), None))
    if powers is None:
        powers = _choose_powers(raw, lambda powers: fit_with(tuple(powers)).fit.labels)
    x, free = skew.transformed(raw, powers), fit_with(tuple(powers))
    small = _small_components(free.fit, k)
    set_aside, favourite = np.isin(free.fit.labels, small), free.fit.k - len(small)

    def with_clusters(count: int) -> Recommendation:
        kept = x[~set_aside]
        tuned = free if count == free.fit.k and not len(small) else _Tuned.to(kept, count)
        judge = functools.partial(_judged, x, powers, set_aside, tuned, weigh(kept, tuned.fitting, favourite))
        found = judge(tuned.fit)
        occupied = np.flatnonzero(found.sizes) if found.sizes.any() else np.arange(1)
        if len(occupied) < found.k:  # without a cluster that has no row, the limits and the chances differ
            found = judge(_renumbered(found.fit, occupied))
        return _by_size(found)

    found = with_clusters(k or favourite)
    return with_clusters(found.k + 1) if k is None and _outliers_are_a_cluster(found) else found


def least_cluster(rows: int) -> float:
    """A component with fewer rows is a group of outliers."""
    return min(_SMALL_ROWS, _SMALL_SHARE * rows)


def _choose_powers(raw: Floats, labels_with: Callable[[Floats], Ints]) -> Floats:
    """Skew counts only within clusters, since a small cluster of large values skews a column too.

    Skew also bends the clusters that are found, so those found without it have the last word.
    """
    powers = skew.curing_powers(raw, np.zeros(len(raw), dtype=np.int64))
    powers = np.minimum(powers, skew.curing_powers(raw, labels_with(powers)))
    return skew.curing_powers(raw, labels_with(powers))


def _small_components(fit: robfw.Fit, k: int | None) -> Ints:
    n, sizes = len(fit.labels), np.bincount(fit.labels[fit.labels >= 0], minlength=fit.k)
    spare = np.argsort(-sizes, kind="stable")[k or 1 :]
    return spare[sizes[spare] < (_SURPLUS_SHARE * n if k else least_cluster(n))]


def _outliers_are_a_cluster(found: Recommendation) -> bool:
    """Whether they are many, and one more cluster would take most of them and fit far better.

    The mixture passes over a wide cluster that touches a tight one, since no valley parts them.
    """
    evidence = found.evidence
    is_outlier = found.is_outlier[~found.set_aside][evidence.rows]
    return is_outlier.mean() > _SURPLUS_SHARE and any(
        each.k == found.k + 1 and each.lead > DECISIVE and np.mean(each.labels[is_outlier] >= 0) > 0.5
        for each in evidence.alternatives
    )


def _judged(
    x: Floats, powers: Floats, set_aside: np.ndarray, tuned: _Tuned, evidence: Evidence, fit: robfw.Fit
) -> Recommendation:
    """An outlier is too far out for chance. Less is asked of a row that the mixture gives to no cluster."""
    covariance = tuned.fitting.covariance
    distances, law = mahalanobis(x, fit), DistanceLaw.of(x[~set_aside], fit, covariance)
    suspects, tails = set_aside.copy(), law.tail(distances)
    suspects[~set_aside] = fit.labels < 0
    suspects |= tails <= FALSE_ALARMS / len(x)
    critical = critical_tail(tails, suspects)
    densities = log_densities(x, fit, Family("normal", 0.0, x.shape[1])).clip(-1e300)
    nearest = densities.argmax(axis=1)
    return Recommendation(
        x=x,
        powers=powers,
        set_aside=set_aside,
        fit=fit,
        covariance=covariance,
        frozen=tuned.frozen(),
        evidence=evidence,
        nearest=nearest,
        probabilities=softmax(densities, axis=1),
        distances=distances[nearest, np.arange(len(x))],
        limits=law.limits(critical),
        is_outlier=suspects & (tails <= critical),
        warnings=tuned.warnings,
    )


def _by_size(found: Recommendation) -> Recommendation:
    """With the largest cluster first."""
    order = np.argsort(-found.sizes, kind="stable")
    return replace(
        found,
        fit=_renumbered(found.fit, order),
        nearest=np.argsort(order)[found.nearest],
        probabilities=found.probabilities[:, order],
        limits=found.limits[order],
    )


def _renumbered(fit: robfw.Fit, kept: Ints) -> robfw.Fit:
    """With only these components, in this order."""
    numbers = np.full(fit.k + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return robfw.Fit(
        labels=numbers[fit.labels], parameters={name: each[kept] for name, each in fit.parameters.items()}
    )
