"""A data source, a contamination and an estimator."""

import numpy as np
from pydantic import Field

import robfw


class Rings(robfw.DataSource):
    """Two noisy rings of radius 1, side by side."""

    name = "rings"

    n: int = Field(default=200, ge=2, description="rows")
    gap: float = Field(default=5.0, gt=0, description="between the centres")

    @property
    def k(self) -> int:
        return 2

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        centers = np.array([[0.0, 0.0], [self.gap, 0.0]])
        labels, angles = rng.integers(2, size=self.n), rng.uniform(0, 2 * np.pi, self.n)
        x = centers[labels] + np.column_stack([np.cos(angles), np.sin(angles)])
        return robfw.Sample(x=rng.normal(x, 0.1), labels=labels, centers=centers)


class SwappedColumns(robfw.Contamination):
    """Copies of rows, entered with their columns in reverse order."""

    name = "swapped_columns"

    count: int | None = Field(default=None, ge=0, description="bad rows; a breakdown search needs none")

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        return sample.add(sample.x[rng.integers(len(sample.x), size=self.count), ::-1])


class GridMode(robfw.Estimator):
    """Runs of well-filled bins along the first column are clusters. Rows in the other bins are noise."""

    name = "grid_mode"

    bins: int = Field(default=8, ge=1, description="across the middle 90% of the rows")
    least_share: float = Field(default=0.03, ge=0, le=1, description="of the rows, in a well-filled bin")

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        low, high = np.quantile(x[:, 0], [0.05, 0.95], method="nearest")
        if low == high:
            raise ValueError("the first column is all but constant")
        places, bin_of, sizes = np.unique(
            np.floor((x[:, 0] - low) / (high - low) * self.bins), return_inverse=True, return_counts=True
        )
        filled = sizes >= self.least_share * len(x)
        clusters = np.full(len(places), -1)
        clusters[filled] = np.cumsum(np.diff(places[filled], prepend=-np.inf) > 1) - 1
        return robfw.Fit(labels=clusters[bin_of])
