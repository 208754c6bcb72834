"""Schemes that put their rows at chosen places."""

import itertools
import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.contaminations.scheme import Scheme
from robfw_builtin.distributions import Atoms, principal_axes, uniform_on
from robfw_builtin.settings import Number, Position, coordinates

_FEW = 20
_NO_GAP = "inliers needs between = [a, b] where the data do not have two labelled clusters"


class Outliers(Scheme):
    """Gross outliers, at a distance from the clean median."""

    name = "outliers"
    accepts = ("missing",)

    distance: Number = Field(default=1e100, description="from the clean median; negative for the other side")
    direction: Position | None = Field(
        default=None,
        description="if unset, the first axis, passing over dummies and declared binary columns; breakdown "
        "also tries those that the problem suggests",
    )
    layout: Literal["together", "spread"] | None = Field(
        default=None,
        description='"together", or "spread" at 1, 2, ... times the distance; if unset, together, and '
        "breakdown searches try both",
    )

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.layout == "spread" and (self.count or 0) * abs(self.distance) > robfw.MAX_MAGNITUDE:
            raise ValueError(f"count times distance should be at most {robfw.MAX_MAGNITUDE:g} when spread")
        if self.direction is not None and not np.any(self.direction):
            raise ValueError("direction should not be 0")
        return self

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("direction", self.direction)]

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        given, columns = self.direction, clean.x.shape[1]
        line = self._usual_line(clean) if given is None else coordinates(given, columns, "direction")
        distances = self.distance * (np.arange(1, count + 1) if self.layout == "spread" else np.ones(count))
        return np.asarray(np.median(clean.x, axis=0) + distances[:, None] * (line / math.hypot(*line)))

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        raise self.placed_from_sample("Use point_mass")

    def count_limit(self, clean: robfw.Sample) -> int | None:
        limit = super().count_limit(clean)
        if self.layout != "spread" or abs(self.distance) < 1e130:
            return limit
        in_range = int(robfw.MAX_MAGNITUDE / abs(self.distance) * (1 - 1e-9))
        return min(in_range, limit or in_range)

    def variants(self, labels: robfw.Ints) -> list[robfw.Contamination]:
        layouts = [self.layout] if self.layout else [None, "spread"]
        return [each.replace(layout=layout) for each in super().variants(labels) for layout in layouts]

    def with_direction(self, direction: robfw.Floats) -> "Outliers | None":
        return self.replace(direction=direction) if self.direction is None else None

    def _usual_line(self, clean: robfw.Sample) -> robfw.Floats:
        columns = clean.columns
        return np.eye(1, len(columns), 0 if columns.guessed else int(columns.bounded.argmin())).ravel()


class OrthogonalOutliers(Outliers):
    """Outliers at a right angle to the clean rows' principal subspace, along their next principal axis."""

    name = "orthogonal_outliers"

    components: int = Field(default=1, ge=1, description="the subspace's dimension")
    direction: Position | None = Field(
        default=None, description="if unset, that axis; breakdown also aims them at the estimator's own fit"
    )

    def _usual_line(self, clean: robfw.Sample) -> robfw.Floats:
        if self.components >= (columns := clean.x.shape[1]):
            raise robfw.NotApplicable(f"components = {self.components} leaves no other axis in {columns}")
        return np.asarray(principal_axes(np.cov(clean.x.T, bias=True))[1][self.components])


class PointMass(Scheme):
    """Copies of one point."""

    name = "point_mass"
    accepts = ("missing",)

    at: Position = Field(description="the point; one number fills every coordinate")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"at": 50}]

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("at", self.at)]

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        return np.tile(coordinates(self.at, clean.x.shape[1], "at"), (count, 1))

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        return robfw.Population([Atoms(coordinates(self.at, clean.columns, "at")[None])])


class Inliers(Scheme):
    """Equally spaced points that bridge a gap, ends included. A single point goes in the middle."""

    name = "inliers"
    accepts = ("missing",)

    between: tuple[Position, Position] | None = Field(
        default=None,
        description="the two ends; if unset, they span the narrowest gap between two true clusters, on "
        "the line through their means",
    )

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("between", end) for end in self.between or (None,)]

    def check(self, data: robfw.DataSource) -> None:
        super().check(data)
        if self.between is None and (data.has_labels() is False or robfw.Role("k").value_in(data) == 1):
            raise robfw.NotApplicable(_NO_GAP)

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        if self.between is None:
            start, end = _narrowest_gap(clean)
        else:
            start, end = (coordinates(each, clean.x.shape[1], "between") for each in self.between)
        return _spaced(start, end, count)

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        """A small count gives those very points. A share fills the segment as the sample grows."""
        if self.between is None:
            raise self.placed_from_sample("Set between")
        start, end = (coordinates(each, clean.columns, "between") for each in self.between)
        if self.count is not None and self.count <= _FEW:
            return robfw.Population([Atoms(_spaced(start, end, self.count))])
        segment = uniform_on(start, (end - start)[None])
        segment.random = False
        return robfw.Population([segment])


def _spaced(start: robfw.Floats, end: robfw.Floats, count: int) -> robfw.Floats:
    return np.linspace(start, end, count) if count > 1 else ((start + end) / 2)[None]


def _narrowest_gap(clean: robfw.Sample) -> tuple[robfw.Floats, robfw.Floats]:
    """Along the line between two clusters' means: where the one ends and the other begins."""
    labels = np.full(len(clean.x), -1) if clean.labels is None else clean.labels
    gaps = []
    clusters = [clean.x[labels == label] for label in np.unique(labels[labels >= 0])]
    for one, other in itertools.combinations(clusters, 2):
        origin = one.mean(axis=0)
        line = other.mean(axis=0) - origin
        if length := np.linalg.norm(line):
            direction = line / length
            ends, begins = ((one - origin) @ direction).max(), ((other - origin) @ direction).min()
            gaps.append((begins - ends, origin + ends * direction, origin + begins * direction))
    if not gaps:
        raise robfw.NotApplicable(_NO_GAP)
    return min(gaps, key=lambda gap: gap[0])[1:]


class Points(Scheme):
    """Exactly these rows, such as a stored witness. With an amount, the first so many of them."""

    name = "points"
    accepts = ("missing",)

    at: tuple[Position, ...] = Field(
        min_length=1, description="the rows; a number fills every coordinate of one"
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"at": [[50, 0], [0, 50], [9, 9]]}]

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        if self.probability is not None:
            raise ValueError("points takes a count or a fraction, since it has only so many rows")
        self._require(self.count or 0)
        return self

    def positions(self) -> list[tuple[str, Position | None]]:
        return [("a row of at", row) for row in self.at]

    def unset(self) -> tuple[str, ...]:
        return ()

    def count_limit(self, clean: robfw.Sample) -> int:
        return min(len(self.at), super().count_limit(clean) or len(self.at))

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        return np.array([coordinates(row, clean.x.shape[1], "a row of at") for row in self.at[:count]])

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if not count:
            raise robfw.NotApplicable("points has a population form only where it comes to one row or more")
        rows = [coordinates(row, clean.columns, "a row of at") for row in self.at[:count]]
        return robfw.Population([Atoms(np.array(rows))])

    def _usual_count(self, n: int) -> int:
        return self._require(len(self.at) if super().unset() else super()._usual_count(n))

    def _require(self, count: int) -> int:
        if count > len(self.at):
            raise ValueError(f"the amount comes to {count} rows, and at has {len(self.at)}")
        return count
