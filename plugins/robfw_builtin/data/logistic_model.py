"""The logistic model, with standard Normal carriers."""

from typing import Any

import numpy as np
from pydantic import Field, field_validator

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.discrete import WithLevels
from robfw_builtin.settings import Number, Rows


class LogisticModel(robfw.DataSource):
    """Standard Normal carriers, and in the last column a response of 0 or 1.

    The log odds of a 1 are `intercept` plus the carriers times `slopes`.
    """

    name = "logistic_model"

    n: Rows = Field(description="rows")
    intercept: Number = Field(default=0.0, description="the log odds where all carriers are 0")
    slopes: tuple[Number, ...] = Field(default=(1.0,), min_length=1, description="one for each carrier")

    @field_validator("slopes", mode="before")
    @classmethod
    def _one_carrier(cls, slopes: Any) -> Any:
        return [slopes] if isinstance(slopes, int | float) else slopes

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "intercept": -1, "slopes": [2, -1]}]

    def sample_shape(self) -> tuple[int, int]:
        return self.n, len(self.slopes) + 1

    def has_labels(self) -> bool:
        return False

    def has_response(self) -> bool:
        return True

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        carriers = rng.standard_normal((self.n, len(self.slopes)))
        return robfw.Sample(
            x=np.column_stack([carriers, rng.logistic(self.intercept + carriers @ self.slopes) > 0]),
            columns={f"carrier {d}": "real" for d in range(len(self.slopes))} | {"response": "binary"},
            parameters={"intercept": self.intercept, "slope": self.slopes},
        )

    def population(self) -> robfw.Population:
        from scipy.special import expit

        def chances(carriers: robfw.Floats) -> robfw.Floats:
            return np.asarray(expit(np.outer(self.intercept + carriers @ self.slopes, [-1, 1])))

        count = len(self.slopes)
        return robfw.Population([WithLevels(Elliptical(np.zeros(count), np.eye(count)), [0, 1], chances)])
