"""The logistic model."""

from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.data.carriers import CarrierModel
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.discrete import WithLevels
from robfw_builtin.settings import Number


class LogisticModel(CarrierModel):
    """Standard Normal carriers, any factors' dummies, and in the last column a response of 0 or 1.

    The log odds of a 1 are `intercept` plus the carriers and dummies times `slopes`.
    """

    name = "logistic_model"

    intercept: Number = Field(default=0.0, description="the log odds where all carriers are 0")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "intercept": -1, "slopes": [2, -1]}]

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        carriers, slopes = self._draw_carriers(rng), self._all_slopes()
        return robfw.Sample(
            x=np.column_stack([carriers, rng.logistic(self.intercept + carriers @ slopes) > 0]),
            columns=self._kinds() | {"response": "binary"},
            parameters={"intercept": self.intercept, "slope": slopes},
        )

    def population(self) -> robfw.Population:
        from scipy.special import expit

        def chances(carriers: robfw.Floats) -> robfw.Floats:
            return np.asarray(expit(np.outer(self.intercept + carriers @ self._all_slopes(), [-1, 1])))

        part: robfw.Distribution = Elliptical.from_root(np.zeros(self._normals()), self._root())
        if self.factor_levels:
            part = WithLevels(part, *self._cells())
        return robfw.Population([WithLevels(part, [0, 1], chances)])
