"""How trimmed k-means parts the space: into the Voronoi cells of its centres, cut off at the radius."""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.penalties import Penalty


class TrimmedPartition:
    """theta holds the centres and, with trimming, the radius."""

    def __init__(self, k: int, columns: int, alpha: float, penalty: Penalty) -> None:
        self.k, self.columns, self.alpha, self.penalty = k, columns, alpha, penalty

    def split(self, theta: Floats) -> tuple[Floats, float]:
        return theta[: self.k * self.columns].reshape(self.k, -1), float(theta[-1]) if self.alpha else np.inf

    def assign(self, x: Floats, theta: Floats) -> tuple[Ints, Floats, Floats]:
        """Each row's nearest centre, its offset from it, and its distance."""
        centers = self.split(theta)[0]
        # Far out, distances from different centres round to the same number, and their differences do not.
        nearest = np.zeros(len(x), dtype=np.int64)
        for j in range(1, self.k):
            held = centers[nearest]
            nearest[((x - (held + centers[j]) / 2) * (centers[j] - held)).sum(axis=1) > 0] = j
        offsets = x - centers[nearest]
        return nearest, offsets, np.linalg.norm(offsets, axis=1)
