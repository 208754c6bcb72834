"""The linear model, with standard Normal carriers."""

from typing import Any

import numpy as np
from pydantic import Field, field_validator

import robfw
from robfw_builtin.distributions.linear import linear_model
from robfw_builtin.settings import Number, Positive, Rows


class LinearModel(robfw.DataSource):
    """Standard Normal carriers, and in the last column a response that is linear in them but for an error.

    The response is `intercept`, plus the carriers times `slopes`, plus `scale` times the error.
    """

    name = "linear_model"

    n: Rows = Field(description="rows")
    intercept: Number = Field(default=0.0, description="the response where all carriers are 0")
    slopes: tuple[Number, ...] = Field(default=(1.0,), min_length=1, description="one for each carrier")
    scale: Positive = Field(default=1.0, description="multiplies the errors")
    df: Positive | None = Field(default=None, description="degrees of freedom of t errors; Normal if unset")

    @field_validator("slopes", mode="before")
    @classmethod
    def _one_carrier(cls, slopes: Any) -> Any:
        return [slopes] if isinstance(slopes, int | float) else slopes

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "slopes": [2, -1]}, {"n": 50, "df": 1}]

    def sample_shape(self) -> tuple[int, int]:
        return self.n, len(self.slopes) + 1

    def has_labels(self) -> bool:
        return False

    def has_response(self) -> bool:
        return True

    def axes(self) -> list[tuple[str, float]]:
        return [*((f"carrier {d}", 1.0) for d in range(len(self.slopes))), ("response", 1.0)]

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        carriers = rng.standard_normal((self.n, len(self.slopes)))
        errors = rng.standard_normal(self.n) if self.df is None else rng.standard_t(self.df, self.n)
        response = self.intercept + carriers @ self.slopes + self.scale * errors
        return robfw.Sample(
            x=np.column_stack([carriers, response]),
            parameters={"intercept": self.intercept, "slope": self.slopes, "scale": self.scale},
        )

    def population(self) -> robfw.Population:
        return robfw.Population([linear_model(self.intercept, np.array(self.slopes), self.scale, self.df)])
