"""Where a curve of influence is evaluated."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

import robfw
from robfw import Floats
from robfw_builtin.problems.matching import squared_distances
from robfw_builtin.settings import Position, coordinates

_ONE_DEVIATION_UP = 0.84  # as a quantile of the Normal


class Grid(BaseModel):
    """Settings for a measure: equally spaced points on a segment, or a list of rows."""

    between: tuple[Position, Position] | None = Field(
        default=None,
        description="the ends of the segment; by default it runs across the clean rows and beyond",
    )
    points: int = Field(default=201, ge=2, le=100_000, description="how many lie on the segment")
    at: tuple[Position, ...] | None = Field(
        default=None, min_length=1, description="in place of a segment, these rows"
    )

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.at is not None and (self.between is not None or "points" in self.model_fields_set):
            raise ValueError(
                "at lists the rows, so between and points have no effect. Keep one or the other."
            )
        if self.between is not None and self.between[0] == self.between[1]:
            raise ValueError("between needs two different ends")
        return self

    def check_columns(self, data: robfw.DataSource) -> None:
        if shape := data.sample_shape():
            self._given(shape[1])

    def rows(self, combination: robfw.Combination) -> Floats:
        """The same for every replicate, contamination and estimator of one data source and problem."""
        clean = combination.trial(0).clean
        given = self._given(clean.x.shape[1])
        if self.at is not None:
            return np.array(given)
        if given:
            return np.linspace(given[0], given[1], self.points)
        problem = robfw.problem_of(combination.estimator)
        has_response, columns = problem.has_response, clean.columns
        if own_line := getattr(problem, "influence_line", None):
            origin, line = own_line(clean)
            ends = _ends((clean.x - origin) @ line, origin, line, widening=0.75)
            return columns.nearest(np.linspace(*ends, self.points))
        if has_response and columns.bounded[-1]:
            return _against_the_fit(clean, self.points)
        return columns.nearest(
            np.linspace(*(_upward(clean.x) if has_response else _across(clean)), self.points)
        )

    def curve_details(
        self, rows: Floats, curves: Mapping[str, Floats], columns: robfw.Columns | None = None
    ) -> dict[str, Any]:
        """`position` is the coordinate along the segment, or for a list of rows their number.

        `along` names the column, if the position is the value of one that has a name.
        """
        line, along = rows[-1] - rows[0], {}
        if columns is not None:
            line = np.where(columns.bounded & (self.between is None), 0.0, line)
            is_axis = len(line) == 1 or (self.at is None and np.count_nonzero(line) == 1 and line.max() > 0)
            along = {"along": columns.names[line.argmax()]} if is_axis and columns.names else {}
        if rows.shape[1] == 1:
            position = rows[:, 0]
        elif self.at is None and line.any():
            position = rows @ (line / np.hypot.reduce(line))
        else:
            position = np.arange(len(rows), dtype=np.float64)
        listed = {
            name: np.where(np.isnan(curve), np.array(None), curve) for name, curve in sorted(curves.items())
        }
        return {"at": rows, "position": position, "curves": listed} | along

    def _given(self, columns: int) -> list[Floats]:
        setting = "an end of between" if self.at is None else "a row of at"
        return [coordinates(each, columns, setting) for each in self.at or self.between or ()]


def _across(clean: robfw.Sample) -> tuple[Floats, Floats]:
    """Through the two true centres that are farthest apart, or else along the rows' principal axis."""
    x, centers = clean.x, clean.centers
    origin, line = np.median(x, axis=0), np.eye(x.shape[1])[0]
    if centers is None or not len(centers):
        offsets = x - origin
        lengths = np.abs(offsets).max(axis=1)
        line = np.linalg.svd(offsets[lengths <= np.quantile(lengths, 0.9)], full_matrices=False)[2][0]
    else:
        one, other = np.unravel_index(squared_distances(centers, centers).argmax(), (len(centers),) * 2)
        origin, line = centers[one], line if one == other else centers[other] - centers[one]
    if (bounded := clean.columns.bounded).any() and not bounded.all():  # no row can be far out in those
        line = np.where(bounded, 0.0, line) if line[~bounded].any() else np.eye(len(line))[bounded.argmin()]
    line = line / np.hypot.reduce(line, initial=0.0) * np.sign(line[np.abs(line).argmax()])
    return _ends((x - origin) @ line, origin, line, widening=0.75)


def _upward(x: Floats) -> tuple[Floats, Floats]:
    """Along the response, about the least-squares fit. At central carriers no row would bear on a slope."""
    origin = np.median(x, axis=0)
    origin[0] = np.quantile(x[:, 0], _ONE_DEVIATION_UP)
    offsets = x - origin
    sizes = np.abs(offsets[:, :-1]).max(axis=0).clip(min=np.finfo(float).tiny)
    design = np.column_stack([np.ones(len(x)), offsets[:, :-1] / sizes])
    coefficients = np.linalg.lstsq(design, offsets[:, -1])[0]
    heights = coefficients[0] + offsets[:, -1] - design @ coefficients
    return _ends(heights, origin, np.eye(x.shape[1])[-1], widening=1.5)  # to over 6 Normal scales each way


def _against_the_fit(clean: robfw.Sample, points: int) -> Floats:
    """For a binary response: along a carrier, each row with the response that is the less likely there."""
    x, columns = clean.x, clean.columns
    origin, line = np.median(x, axis=0), np.eye(len(columns))[columns.bounded.argmin()]
    ends = _ends((x - origin) @ line, origin, line, widening=1.5)
    rows = columns.nearest(np.linspace(*ends, points))
    trend = (x - x.mean(axis=0)) @ line @ x[:, -1]
    rows[:, -1] = (rows - x.mean(axis=0)) @ line * (trend or 1.0) < 0
    return rows


def _ends(places: Floats, origin: Floats, line: Floats, *, widening: float) -> tuple[Floats, Floats]:
    low, high = np.quantile(places, [0.05, 0.95])
    margin = widening * (high - low) or 1.0
    return origin + (low - margin) * line, origin + (high + margin) * line
