"""The linear model."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.data.carriers import CarrierModel
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.linear import WithEffects, WithErrors, error_scales
from robfw_builtin.distributions.skewed import Skewed
from robfw_builtin.settings import Number, Positive


class LinearModel(CarrierModel):
    """Standard Normal carriers, any factors' dummies, and last a response that is linear but for an error.

    The response is `intercept`, plus the carriers and dummies times `slopes`, plus `scale` times the error.
    """

    name = "linear_model"

    intercept: Number = Field(default=0.0, description="the response where all carriers are 0")
    scale: Positive = Field(default=1.0, description="multiplies the errors")
    df: Positive | None = Field(default=None, description="degrees of freedom of t errors; Normal if unset")
    heteroscedasticity: Number = Field(
        default=0.0,
        ge=0,
        description="h, which multiplies the errors' variance by (1 + h x^2) / (1 + h) at first carrier x",
    )
    skew: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="the errors' mass above their mode, less that below; they keep their mean and variance",
    )

    @model_validator(mode="after")
    def _check_moments(self) -> Self:
        if self.skew and self.df is not None and self.df <= 2:
            raise ValueError("skew needs df above 2, since it keeps the errors' mean and variance")
        return self

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        every = {"carriers": 2, "correlation": 0.5, "factor_levels": 3, "heteroscedasticity": 1, "skew": 0.5}
        return [{"n": 50, "slopes": [2, -1]}, {"n": 50, "df": 1}, {"n": 50, **every}]

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        carriers, slopes = self._draw_carriers(rng), self._all_slopes()
        if self.skew:
            errors = self._skewed().draw(self.n, rng)[:, 0]
        else:
            errors = rng.standard_normal(self.n) if self.df is None else rng.standard_t(self.df, self.n)
        if self.heteroscedasticity:
            errors *= error_scales(carriers, self.heteroscedasticity)
        # Under skew each estimator aims at its own intercept, and only that of the mean is known. Likewise
        # they agree on a scale only if the errors all have one symmetric law.
        truth: dict[str, Any] = {
            "mean_intercept" if self.skew else "intercept": self.intercept,
            "slope": slopes,
        }
        return robfw.Sample(
            x=np.column_stack([carriers, self.intercept + carriers @ slopes + self.scale * errors]),
            columns=self._kinds() | {"response": "real"} if self.factor_levels else None,
            parameters=truth | ({} if self.skew or self.heteroscedasticity else {"scale": self.scale}),
        )

    def population(self) -> robfw.Population:
        count, slopes = self._normals(), self._all_slopes()
        center, root = np.append(np.zeros(count), self.intercept), self.scale * np.eye(count + 1)
        root[:, :-1] = np.vstack([np.eye(count), slopes[:count]]) @ self._root()
        part: robfw.Distribution = Elliptical.from_root(center, root)
        if self.df or self.skew or self.heteroscedasticity:
            error = self._skewed() if self.skew else Elliptical(np.zeros(1), np.eye(1), self.df)
            part = WithErrors(center, root, error, self.heteroscedasticity)
        if self.factor_levels:
            part = WithEffects(part, *self._cells(), slopes[count:])
        return robfw.Population([part])

    def _skewed(self) -> Skewed:
        return Skewed(np.zeros(1), np.eye(1), self.skew, self.df)
