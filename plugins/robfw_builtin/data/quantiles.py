"""The fixed data sets of Hennig (2004)."""

from statistics import NormalDist
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.settings import Number, Positive, Rows


class NormalQuantiles(robfw.DataSource):
    """One column of Normal quantiles, the same in every replicate (Hennig 2004, Definition 4.9).

    A cluster of m points has the quantiles at 1/(m+1), ..., m/(m+1).
    """

    name = "normal_quantiles"

    means: tuple[Number, ...] = Field(min_length=1, description="each cluster's mean")
    variances: Positive | tuple[Positive, ...] = Field(
        default=1.0, description="one for all clusters, or one each"
    )
    sizes: Rows | tuple[Rows, ...] = Field(description="points in a cluster: one for all, or one each")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"means": [0, 5], "sizes": 25}]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        for name, given in ("variances", self.variances), ("sizes", self.sizes):
            if isinstance(given, tuple) and len(given) != self.k:
                raise ValueError(f"{name} has {len(given)} entries for {self.k} means")
        return self

    @property
    def k(self) -> int:
        return len(self.means)

    @property
    def n(self) -> int:
        return sum(self.sizes) if isinstance(self.sizes, tuple) else self.sizes * self.k

    def sample_shape(self) -> tuple[int, int]:
        return self.n, 1

    def has_labels(self) -> bool:
        return True

    def population(self) -> robfw.Population:
        raise robfw.NotApplicable("normal_quantiles is one fixed data set, and no sample from a density")

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        sizes, scales = np.broadcast_to(self.sizes, self.k), np.sqrt(np.broadcast_to(self.variances, self.k))
        quantile = NormalDist().inv_cdf
        standard = [quantile(rank / (size + 1)) for size in sizes.tolist() for rank in range(1, size + 1)]
        labels = np.repeat(np.arange(self.k), sizes)
        x = np.array(self.means)[labels] + scales[labels] * standard
        return robfw.Sample(x=x, labels=labels, centers=self.means)
