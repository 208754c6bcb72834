"""When a fit has broken down: finite rules for Definitions 3.1, 3.2 and 3.4 of Hennig (2004)."""

import copy
import hashlib
from typing import Literal, Self, TypeAlias

import numpy as np

import robfw
from robfw_builtin.measures.partitions import Similarity, clusters_in

Criterion: TypeAlias = Literal["parameter", "classification"]

_RADII = 1e6
_LEAST_MEMBERSHIP = 1e-6


class Judge:
    """Compares fits of contaminated samples with one clean fit."""

    def __init__(
        self, clean: robfw.Sample, clean_fit: robfw.Fit, criterion: Criterion, components: int
    ) -> None:
        self._clean_labels = clean_fit.labels
        self._criterion = criterion
        self._components = components
        self._seen: dict[bytes, robfw.Ints] = {}  # so that the searches for each cluster share their fits
        self._middle = np.median(clean.x, axis=0)
        # Identical rows have no radius, but a centre computed from them may be off in its last digit.
        self.radius: float = max(
            _lengths(clean.x - self._middle).max(), np.spacing(np.abs(self._middle).max())
        )
        self._reach = _RADII * self.radius

        self.aims = clusters_in(clean_fit.labels)  # the clusters whose dissolution counts
        self.at_stake = len(self.aims) if criterion == "classification" else self._survivors(clean, clean_fit)
        if self.at_stake < components:
            raise robfw.NotApplicable(
                f"the clean fit has {self.at_stake} clusters, so {components} cannot break"
            )

    def of_cluster(self, label: int) -> Self:
        """A judge of classification for whom only this cluster counts."""
        judge = copy.copy(self)
        judge.aims = np.array([label])
        return judge

    def cause(self, sample: robfw.Sample, fit: robfw.Fit) -> str | None:
        """Why this fit has broken down, or None if it has not."""
        if self._criterion == "classification":
            return self._dissolution(self._dissolved(sample, fit))
        lost = self.at_stake - self._survivors(sample, fit)
        return f"{lost} of {self.at_stake} components lost" if lost >= self._components else None

    def health(self, sample: robfw.Sample, fit: robfw.Fit) -> float:
        """How far the weakest clusters are from dissolving, on average: 1/3 if untouched, and 0 once gone."""
        similarity = Similarity.of(self._clean_labels, sample.origin, fit.labels)
        weakest = np.sort(similarity.gamma()[np.isin(similarity.clusters, self.aims)])[: self._components]
        return float(np.maximum(weakest - 2 / 3, 0).sum() / self._components)

    def cause_in(self, trial: robfw.Trial) -> str | None:
        """The same for a trial. A fit that raises has broken down; a scheme that raises is an error."""
        sample = trial.sample
        try:
            if self._criterion == "parameter":
                return self.cause(sample, trial.fit)
            key = hashlib.sha256(sample.x.tobytes() + sample.origin.tobytes()).digest()
            if key not in self._seen:
                self._seen[key] = self._dissolved(sample, trial.fit)
            return self._dissolution(self._seen[key])
        except robfw.PluginError as error:
            if isinstance(error.__cause__, MemoryError):  # that is the machine's limit, not the method's
                raise
            return f"the fit failed: {error}"

    def _dissolved(self, sample: robfw.Sample, fit: robfw.Fit) -> robfw.Ints:
        similarity = Similarity.of(self._clean_labels, sample.origin, fit.labels)
        return similarity.clusters[similarity.dissolved()]

    def _dissolution(self, dissolved: robfw.Ints) -> str | None:
        is_enough = np.isin(dissolved, self.aims).sum() >= self._components
        return f"{len(dissolved)} of {self.at_stake} clusters dissolved" if is_enough else None

    def _survivors(self, sample: robfw.Sample, fit: robfw.Fit) -> int:
        """Components that hold some clean rows, with centre and scale within reach of the clean data."""
        if fit.centers is None:
            raise robfw.NotApplicable('the estimator gives no centres; use criterion = "classification"')
        is_clean = sample.origin >= 0
        if fit.memberships is None:
            alive = np.isin(fit.components, fit.labels[is_clean])
        else:
            alive = fit.memberships[is_clean].sum(axis=0) > _LEAST_MEMBERSHIP
        alive &= _lengths(fit.centers - self._middle) <= self._reach
        if fit.scatters is not None:
            alive &= np.sqrt(np.abs(np.linalg.eigvalsh(fit.scatters)).max(axis=1)) <= self._reach
        return int(alive.sum())


def _lengths(vectors: robfw.Floats) -> robfw.Floats:
    """Euclidean lengths, with no overflow or underflow in the squares."""
    return np.asarray(np.hypot.reduce(vectors, axis=1, initial=0.0))
