"""Schemes that draw their rows at random."""

from abc import abstractmethod
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.contaminations.scheme import Scheme
from robfw_builtin.distributions import Elliptical, Shifted, uniform_on
from robfw_builtin.distributions.holed import Ellipsoids, KnownClusters, uniform_outside
from robfw_builtin.distributions.shares import is_independent
from robfw_builtin.settings import Position, Positive, coordinates

SHIFT = "added to the cell; if unset, 10 standard deviations of its clean column"


def _given_or(default: robfw.Floats, given: Position | None, setting: str) -> robfw.Floats:
    return default if given is None else coordinates(given, len(default), setting)


class UniformNoise(Scheme):
    """Points uniform on a box. By default it is the clean data's, widened by half its width on each side."""

    name = "uniform_noise"
    accepts = ("missing",)

    low: Position | None = Field(default=None, description="the box's lower corner")
    high: Position | None = Field(default=None, description="the box's upper corner")
    side: Literal["low", "high"] | None = Field(
        default=None, description="keep to that quarter of the box: by default, all beyond the clean rows"
    )
    column: int = Field(default=0, ge=0, description="the column in which side counts, from 0")
    outside: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="keep out of each cluster's ellipsoid of this level, such as 0.975",
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"side": "high", "outside": 0.975}]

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
        low, high = self._to_side(low, high)
        if self.outside is None:
            return rng.uniform(low, high, (count, len(low)))
        return Ellipsoids.holding(self.outside, *_clusters_of(clean)).draw_outside(low, high, count, rng)

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if self.low is None or self.high is None:
            raise self.placed_from_sample("Set low and high")
        low, high = coordinates(self.low, clean.columns, "low"), coordinates(self.high, clean.columns, "high")
        low, high = self._to_side(low, high)
        if self.outside is None:
            return robfw.Population([uniform_on(low, np.diag(high - low))])
        if not isinstance(clean, KnownClusters):
            raise self.placed_from_sample("Leave out outside, or use data that give their true scatters")
        centers, roots = np.array([each.center for each in clean.parts]), [each.root for each in clean.parts]
        return uniform_outside(low, high, Ellipsoids.holding(self.outside, centers, np.array(roots)))

    def _check_shape(self, n: int, columns: int) -> None:
        super()._check_shape(n, columns)
        if self.column >= columns:
            raise ValueError(f"column = {self.column}, and the data have columns 0 to {columns - 1}")

    def _to_side(self, low: robfw.Floats, high: robfw.Floats) -> tuple[robfw.Floats, robfw.Floats]:
        """The default box is twice as wide as the data, so its outer quarter begins where they end."""
        _require_order(low, high)
        cut = 0.75 * (high - low) * (np.arange(len(low)) == self.column)
        return low + cut * (self.side == "high"), high - cut * (self.side == "low")


def _clusters_of(clean: robfw.Sample) -> tuple[robfw.Floats, robfw.Floats]:
    """The true centres and the true scatters' Cholesky factors, or else those of the labelled classes."""
    centers, scatters = clean.centers, clean.parameters.get("scatters")
    if centers is None or scatters is None:
        labels = np.zeros(len(clean.x), dtype=np.int64) if clean.labels is None else clean.labels
        classes = [clean.x[labels == label] for label in np.unique(labels[labels >= 0])]
        if min(map(len, classes), default=0) <= clean.x.shape[1]:
            raise robfw.NotApplicable("outside needs more rows than columns in each class, for its ellipsoid")
        centers = np.array([rows.mean(axis=0) for rows in classes])
        scatters = np.array([np.atleast_2d(np.cov(rows.T)) for rows in classes])
    try:
        return centers, np.linalg.cholesky(scatters).astype(np.float64)
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable(
            "outside needs ellipsoids, and a cluster's covariance is singular"
        ) from None


def _require_order(low: robfw.Floats, high: robfw.Floats) -> None:
    if (low > high).any():
        raise ValueError(f"low ({low.tolist()}) should not exceed high ({high.tolist()})")


class HeavyTails(Scheme):
    """Draws from a wide Normal or t, as in the Tukey-Huber model."""

    name = "heavy_tails"
    accepts = ("missing",)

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

    accepts = ("missing",)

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
        return shifted_population(self.name, clean, shifts, np.ones(len(shifts)))


def shifted_population(
    scheme: str, clean: robfw.Population, shifts: robfw.Floats, chances: robfw.Floats
) -> robfw.Population:
    """Clean rows that are each moved by one row of `shifts`, with these relative chances."""
    if not is_independent(clean):
        raise robfw.NotApplicable(f"{scheme} has a population form only for data with independent rows")
    parts = [Shifted(part, shift) for part in clean.parts for shift in shifts]
    return robfw.Population(parts, np.outer(clean.weights, chances).ravel())


def cell_shifts(clean: robfw.Sample, shift: Position | None) -> robfw.Floats:
    """For each column, what is added to a spoiled cell."""
    return _given_or(10 * (clean if shift is not None else clean.complete()).x.std(axis=0), shift, "shift")


class Cellwise(ShiftedRows):
    """Clean rows with one cell, picked at random, shifted. An added row is such a copy of a clean one."""

    name = "cellwise"

    shift: Position | None = Field(default=None, description=SHIFT)

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("shift", self.shift)]

    def _shifts(self, columns: int) -> robfw.Floats | None:
        return None if self.shift is None else np.diag(coordinates(self.shift, columns, "shift"))

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        rows = clean.x[replaced]
        columns = rng.integers(rows.shape[1], size=len(rows))
        rows[np.arange(len(rows)), columns] += cell_shifts(clean, self.shift)[columns]
        return rows
