"""Schemes that draw their rows at random."""

from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.contaminations.scheme import Scheme
from robfw_builtin.distributions import Elliptical, Shifted, uniform_on
from robfw_builtin.distributions.shares import is_independent
from robfw_builtin.settings import Position, Positive, coordinates


def _given_or(default: robfw.Floats, given: Position | None, setting: str) -> robfw.Floats:
    return default if given is None else coordinates(given, len(default), setting)


class UniformNoise(Scheme):
    """Points uniform on a box. By default it is the clean data's, widened by half its width on each side."""

    name = "uniform_noise"

    low: Position | None = Field(default=None, description="the box's lower corner")
    high: Position | None = Field(default=None, description="the box's upper corner")

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if self.low is not None and self.high is not None:
            columns = max(np.size(self.low), np.size(self.high))
            _require_order(coordinates(self.low, columns, "low"), coordinates(self.high, columns, "high"))
        return self

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("low", self.low), ("high", self.high)]

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        least, most = clean.x.min(axis=0), clean.x.max(axis=0)
        low = _given_or(least - (most - least) / 2, self.low, "low")
        high = _given_or(most + (most - least) / 2, self.high, "high")
        _require_order(low, high)
        return rng.uniform(low, high, (count, len(low)))

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if self.low is None or self.high is None:
            raise self.placed_from_sample("Set low and high")
        low, high = coordinates(self.low, clean.columns, "low"), coordinates(self.high, clean.columns, "high")
        return robfw.Population([uniform_on(low, np.diag(high - low))])


def _require_order(low: robfw.Floats, high: robfw.Floats) -> None:
    if (low > high).any():
        raise ValueError(f"low ({low.tolist()}) should not exceed high ({high.tolist()})")


class HeavyTails(Scheme):
    """Draws from a wide Normal or t, as in the Tukey-Huber model."""

    name = "heavy_tails"

    at: Position | None = Field(default=None, description="the centre; if unset, the clean median")
    scale: Positive | tuple[Positive, ...] | None = Field(
        default=None, description="in the data's units; if unset, 3 standard deviations of each clean column"
    )
    df: Positive | None = Field(
        default=None, description="degrees of freedom of a multivariate t; Normal if unset"
    )

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("at", self.at), ("scale", self.scale)]

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        draws = rng.standard_normal((count, clean.x.shape[1]))
        if self.df is not None:
            draws /= np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df)
        center = _given_or(np.median(clean.x, axis=0), self.at, "at")
        return center + _given_or(3 * clean.x.std(axis=0), self.scale, "scale") * draws

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if self.at is None or self.scale is None:
            raise self.placed_from_sample("Set at and scale")
        center, scale = (
            coordinates(self.at, clean.columns, "at"),
            coordinates(self.scale, clean.columns, "scale"),
        )
        return robfw.Population([Elliptical(center, np.diag(scale**2), self.df)])


class ShiftedRows(Scheme):
    """Clean rows that are moved. An added row is such a copy of a clean one."""

    @abstractmethod
    def _shifts(self, columns: int) -> robfw.Floats | None:
        """The equally likely moves, one to a row, or None if they depend on the sample."""

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        return self.replacements(clean, rng.integers(len(clean.x), size=count), rng)

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if (shifts := self._shifts(clean.columns)) is None:
            raise self.placed_from_sample('Set shift, and mode = "replace"')
        if self.mode == "add":
            raise self.placed_from_sample('Set mode = "replace"')
        if not is_independent(clean):
            raise robfw.NotApplicable(
                f"{self.name} has a population form only for data with independent rows"
            )
        parts = [Shifted(part, shift) for part in clean.parts for shift in shifts]
        return robfw.Population(parts, np.repeat(clean.weights, len(shifts)))


class Cellwise(ShiftedRows):
    """Clean rows with one cell, picked at random, shifted. An added row is such a copy of a clean one."""

    name = "cellwise"

    shift: Position | None = Field(
        default=None, description="added to the cell; if unset, 10 standard deviations of its clean column"
    )

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("shift", self.shift)]

    def _shifts(self, columns: int) -> robfw.Floats | None:
        return None if self.shift is None else np.diag(coordinates(self.shift, columns, "shift"))

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        rows = clean.x[replaced]
        columns = rng.integers(rows.shape[1], size=len(rows))
        rows[np.arange(len(rows)), columns] += _given_or(10 * clean.x.std(axis=0), self.shift, "shift")[
            columns
        ]
        return rows
