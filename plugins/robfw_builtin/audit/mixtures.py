"""The self-tuned Normal mixtures with noise among which an audit chooses."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit import skew
from robfw_builtin.audit.clustering import Clustering, renumbered
from robfw_builtin.audit.evidence import Evidence, least_cluster, weigh
from robfw_builtin.audit.outliers import FALSE_ALARMS, DistanceLaw, critical_tail
from robfw_builtin.audit.phrases import count
from robfw_builtin.audit.progress import note_step
from robfw_builtin.audit.settings import MAX_K
from robfw_builtin.estimators.model_based.components import log_densities, mahalanobis
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.model_based.mixture.fitting import MixtureFitting

SURPLUS_SHARE = 0.1
"""A component with less is a group of outliers, if a given k has no room for it."""


@dataclass(frozen=True)
class _Tuned:
    estimator: Mixture
    fitting: MixtureFitting
    fit: robfw.Fit
    warnings: tuple[str, ...]

    @classmethod
    def to(cls, x: Floats, k: int | None) -> "_Tuned":
        estimator = Mixture(noise="improper", k=k) if k else Mixture(noise="improper", max_k=MAX_K)
        note_step(f"fitting {count(k, 'cluster')}" if k else "choosing the number of clusters")
        fitting = estimator.fitting(x)
        with warnings.catch_warnings(record=True, action="always") as raised:
            fit = fitting.fit(np.random.default_rng(0))
        return cls(estimator, fitting, fit, tuple(str(each.message) for each in raised))

    def frozen(self) -> Mixture | str:
        try:
            return self.estimator.replace(max_k=None, **self.fitting.frozen_settings())
        except robfw.NotApplicable as error:
            return str(error)


class Mixtures:
    """Of one table, with these powers of its columns or else chosen ones. `k` is the number asked for."""

    def __init__(self, raw: Floats, k: int | None, powers: Floats | None) -> None:
        fit_with = functools.cache(lambda powers: _Tuned.to(skew.transformed(raw, np.array(powers)), None))
        if powers is None:
            powers = _choose_powers(raw, lambda powers: fit_with(tuple(powers)).fit.labels)
        self.x, self.powers, free = skew.transformed(raw, powers), powers, fit_with(tuple(powers))
        small = _small_components(free.fit, k)
        self._set_aside = np.isin(free.fit.labels, small)
        self.favourite = free.fit.k - len(small)  # the number of clusters that the mixture itself chose
        self._fits = {} if len(small) else {free.fit.k: free}

    def with_clusters(self, count: int) -> Clustering:
        """Or with fewer, if some would have no row."""
        tuned = self._tuned(count)
        found = self._judged(tuned, tuned.fit)
        occupied = np.flatnonzero(found.sizes) if found.sizes.any() else np.arange(1)
        if len(occupied) < found.k:  # without a cluster that has no row, the limits and the chances differ
            found = self._judged(tuned, renumbered(tuned.fit, occupied))
        return found.by_size()

    def evidence(self, count: int) -> Evidence:
        """For other numbers of clusters than this."""
        return weigh(self.x[~self._set_aside], self._tuned(count).fitting, self.favourite)

    def _tuned(self, count: int) -> _Tuned:
        if count not in self._fits:
            self._fits[count] = _Tuned.to(self.x[~self._set_aside], count)
        return self._fits[count]

    def _judged(self, tuned: _Tuned, fit: robfw.Fit) -> Clustering:
        """An outlier is too far out for chance. Less is asked of a row that the mixture calls noise."""
        x, set_aside, covariance = self.x, self._set_aside, tuned.fitting.covariance
        distances, law = mahalanobis(x, fit), DistanceLaw.of(x[~set_aside], fit, covariance)
        suspects, tails = set_aside.copy(), law.tail(distances)
        suspects[~set_aside] = fit.labels < 0
        suspects |= tails <= FALSE_ALARMS / len(x)
        critical = critical_tail(tails, suspects)
        densities = log_densities(x, fit, Family("normal", 0.0, x.shape[1])).clip(-1e300)
        nearest, unrounded = densities.argmax(axis=1), x.copy()
        unrounded[~set_aside] = tuned.fitting.unrounded()
        return Clustering(
            method="mixture",
            x=x,
            unrounded=unrounded,
            powers=self.powers,
            set_aside=set_aside,
            fit=fit,
            covariance=covariance,
            frozen=tuned.frozen(),
            nearest=nearest,
            probabilities=softmax(densities, axis=1),
            distances=distances[nearest, np.arange(len(x))],
            limits=law.limits(critical),
            is_outlier=suspects & (tails <= critical),
            warnings=tuned.warnings,
        )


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
    return spare[sizes[spare] < (SURPLUS_SHARE * n if k else least_cluster(n))]
