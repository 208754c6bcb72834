"""Normal rows about a subspace."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.settings import Positive, Rows

_MOST_COLUMNS = 5000  # since each sample carries its true scatter


class SpikedModel(robfw.DataSource):
    """Independent Normal columns about 0, of which the first few span the principal subspace."""

    name = "spiked_model"

    n: Rows = Field(description="rows")
    columns: int = Field(default=3, ge=2, le=_MOST_COLUMNS, description="in all")
    eigenvalues: tuple[Positive, ...] = Field(
        default=(4.0,), min_length=1, description="the variances of the first columns"
    )
    noise: Positive = Field(default=1.0, description="the variance of each of the others")

    @model_validator(mode="after")
    def _check_spikes(self) -> Self:
        if len(self.eigenvalues) > self.columns:
            raise ValueError(f"there are {len(self.eigenvalues)} eigenvalues for {self.columns} columns")
        return self

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "columns": 4, "eigenvalues": [9, 4]}]

    @property
    def components(self) -> int:
        """For an estimator to link to."""
        return len(self.eigenvalues)

    def sample_shape(self) -> tuple[int, int]:
        return self.n, self.columns

    def has_labels(self) -> bool:
        return False

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        return robfw.Sample(
            x=rng.standard_normal(self.sample_shape()) * np.sqrt(self._variances()),
            parameters={"centers": np.zeros((1, self.columns)), "scatters": [np.diag(self._variances())]},
        )

    def population(self) -> robfw.Population:
        return robfw.Population([Elliptical(np.zeros(self.columns), np.diag(self._variances()))])

    def _variances(self) -> robfw.Floats:
        return np.append(self.eigenvalues, [self.noise] * (self.columns - self.components))
