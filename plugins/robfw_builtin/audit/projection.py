"""The plane in which the clusters are best seen."""

from dataclasses import dataclass

import numpy as np

from robfw import Floats
from robfw_builtin.audit import skew
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.phrases import listing

_PULL = 10.0  # in spreads: a row further out pulls at the view no harder
_REWEIGHTINGS = 40
_NAMED = 2  # columns in an axis's title
_MARGIN = 1.25  # on the rows' greatest distance from the plane, beyond which a point is far from it


@dataclass(frozen=True)
class Plane:
    """One axis for one column, and otherwise two."""

    origin: Floats
    directions: Floats  # (p, axes)
    titles: list[str]
    description: str
    unseen: Floats  # (p, p - axes): the other directions, in spreads within clusters
    depth: float  # how far the clustered rows reach in those

    def project(self, x: Floats) -> Floats:
        return (x - self.origin) @ self.directions

    def hides(self, x: Floats) -> np.ndarray:
        """Whether each point is far from the clusters in a direction that is not shown."""
        return np.asarray(_depths(x - self.origin, self.unseen) > _MARGIN * self.depth)


def best_plane(findings: Findings) -> Plane:
    """In the space of Fisher's discriminants. Where those are fewer than two, the rest shows the most."""
    found, names = findings.found, findings.axis_names
    if (p := found.x.shape[1]) <= 2:
        scales = " (base e)" * bool((found.powers == skew.LOG).any())
        return Plane(np.zeros(p), np.eye(p), names, f"the columns themselves{scales}", np.zeros((p, 0)), 0.0)
    assert found.fit.centers is not None
    origin = np.average(found.fit.centers, axis=0, weights=found.fit.weights)
    centers = (found.fit.centers - origin) @ found.whitening
    axes = _parting_axes(centers)
    if (parting := found.k - 1) < 2:
        rest = found.whitening @ axes[:, parting:]
        axes[:, parting:] = axes[:, parting:] @ _most_to_see(findings, origin, rest)
    directions = found.whitening @ axes

    clustered = found.x[~found.is_outlier] - origin
    titles = []
    for axis, direction in enumerate(directions.T[:2]):
        scores = clustered @ direction
        alike = (clustered - clustered.mean(axis=0)).T @ scores / np.maximum(clustered.std(axis=0), 1e-300)
        leading = np.argsort(-np.abs(alike), kind="stable")[:_NAMED]
        direction *= np.sign(alike[leading[0]]) or 1
        words = (f"{'high' if alike[d] * alike[leading[0]] > 0 else 'low'} {names[d][:30]}" for d in leading)
        titles.append(f"Direction {axis + 1}: towards {listing(words)}")
    description = "the two directions that " + ("part the clusters best" if found.k > 1 else "show the most")
    depth = float(_depths(clustered, directions[:, 2:]).max(initial=0.0))
    return Plane(origin, directions[:, :2], titles, description, directions[:, 2:], depth)


def _parting_axes(centers: Floats) -> Floats:
    """A rotation whose first two axes leave the least overlap between round clusters at these centres.

    Fisher's criterion favours pairs that are far apart already, so pairs that overlap are given more weight.
    """
    first, second = np.triu_indices(len(centers), 1)
    gaps, weights, tried = _tamed(centers[first] - centers[second]), np.ones(len(first)), []
    for _ in range(_REWEIGHTINGS):
        axes = np.linalg.eigh((weights * gaps.T) @ gaps)[1][:, ::-1]
        overlaps = np.exp(-np.square(gaps @ axes[:, :2]).sum(axis=1) / 8)  # Bhattacharyya's coefficient
        tried.append((overlaps.sum(), axes))
        weights = weights * (1 + overlaps)
    return np.array(min(tried, key=lambda each: each[0])[1])


def _most_to_see(findings: Findings, origin: Floats, rest: Floats) -> Floats:
    """A rotation of these directions, by how far out the outliers lie, and then by the columns' variance."""
    found = findings.found
    loadings = (found.within @ rest) / np.sqrt(np.diag(found.within))[:, None]
    interest = loadings.T @ loadings / len(loadings)
    if found.is_outlier.any():
        outliers = _tamed((found.x[found.is_outlier] - origin) @ rest)
        interest += outliers.T @ outliers / len(outliers)
    return np.asarray(np.linalg.eigh(interest)[1][:, ::-1])


def _tamed(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.hypot.reduce(vectors, axis=1, initial=0.0) / _PULL, 1)[:, None])


def _depths(offsets: Floats, unseen: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(offsets @ unseen, axis=1, initial=0.0))
