"""The two kinds of outlier in a regression, whose response is the last column."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.contaminations.noise import ShiftedRows
from robfw_builtin.contaminations.scheme import Scheme
from robfw_builtin.distributions import Atoms
from robfw_builtin.settings import Number


class VerticalOutliers(ShiftedRows):
    """Clean rows whose response is shifted. Unlike the other schemes, it replaces rows by default."""

    name = "vertical_outliers"

    shift: Number = Field(default=1e100, description="added to the response")
    mode: Literal["add", "replace"] = Field(
        default="replace", description='"replace" clean rows, or "add" shifted copies of them'
    )

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        return clean.x[replaced] + self._shifts(clean.x.shape[1])

    def _shifts(self, columns: int) -> robfw.Floats:
        return self.shift * np.eye(columns)[-1:]


class LeveragePoints(Scheme):
    """Copies of a point that is far out in one carrier, and pulls that carrier's slope towards `slope`."""

    name = "leverage_points"
    accepts = ("missing",)

    leverage: Number = Field(default=1e50, description="that carrier's value; the others are 0")
    slope: Number = Field(default=1e50, description="the response is intercept + slope * leverage")
    intercept: Number = Field(default=0.0, description="of the line that the point lies on")
    carrier: int = Field(default=0, ge=0, description="which carrier, from 0")

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if abs(self._response()) > robfw.MAX_MAGNITUDE:
            raise ValueError(f"slope times leverage should be at most {robfw.MAX_MAGNITUDE:g} in size")
        return self

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        return np.tile(self._point(clean.x.shape[1]), (count, 1))

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        return robfw.Population([Atoms(self._point(clean.columns)[None])])

    def _check_shape(self, n: int, columns: int) -> None:
        super()._check_shape(n, columns)
        self._point(columns)

    def _response(self) -> float:
        return self.intercept + self.slope * self.leverage

    def _point(self, columns: int) -> robfw.Floats:
        if columns == 1:
            raise robfw.NotApplicable("a leverage point needs a carrier, and the data have one column")
        if self.carrier >= columns - 1:
            raise ValueError(f"carrier = {self.carrier}, and the data have carriers 0 to {columns - 2}")
        point = np.zeros(columns)
        point[[self.carrier, -1]] = self.leverage, self._response()
        return point
