"""Cells that are spoiled, or lost, independently of each other."""

import itertools
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.contaminations.noise import SHIFT, cell_shifts, shifted_population
from robfw_builtin.settings import Position, coordinates

_MOST_COLUMNS = 6  # for a population, which has a part for each set of spoiled cells


class IndependentCells(robfw.Contamination):
    """Each cell is shifted with the same chance, whatever happens to the others (Alqallaf et al. 2009)."""

    name = "independent_cells"

    probability: float = Field(ge=0, le=1, description="each cell's chance of being shifted")
    shift: Position | None = Field(default=None, description=SHIFT)

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"probability": 0.1}, {"probability": 0.1, "shift": 20}]

    def check(self, data: robfw.DataSource) -> None:
        if self.shift is not None and (shape := data.sample_shape()):
            coordinates(self.shift, shape[1], "shift")

    def declared_mode(self) -> Literal["replace"]:
        return "replace"

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        sample.require_accepted_by(self)
        shifts = (rng.random(sample.x.shape) < self.probability) * cell_shifts(sample, self.shift)
        if self.shift is None and not (sample.columns.all_real or sample.columns.guessed):
            possible = sample.columns.nearest(sample.x + shifts)
            shifts = np.where(sample.columns.discrete, possible - sample.x, shifts)
        rows = np.flatnonzero(shifts.any(axis=1))
        return sample.replace(rows, sample.x[rows] + shifts[rows]) if len(rows) else sample

    def population(self, clean: robfw.Population, n: int | None) -> robfw.Population:
        if self.probability == 0:
            return clean
        if self.shift is None:
            raise robfw.NotApplicable(
                f"{self.name} takes its shift from the sample, so it has no population. Set shift."
            )
        shifts = np.diag(coordinates(self.shift, clean.columns, "shift"))
        if not (count := len(shifts := shifts[shifts.any(axis=1)])):
            return clean
        if count > _MOST_COLUMNS:
            raise robfw.NotApplicable(
                f"{self.name} has a population only if it shifts at most {_MOST_COLUMNS} columns"
            )
        spoiled = np.array(list(itertools.product([0.0, 1.0], repeat=count))[1:])
        chances = np.where(spoiled, self.probability, 1 - self.probability).prod(axis=1)
        bad = shifted_population(self.name, clean, spoiled @ shifts, chances)
        return clean.mixed_with(bad, min(chances.sum(), 1.0), fixed_share=False, replacing=True)


class MissingCells(robfw.Contamination):
    """Each cell goes missing with the same chance, whatever its value: completely at random (Rubin 1976).

    A factor's dummies go together. A row with a gap is no outlier, and keeps its true label.
    """

    name = "missing_cells"
    accepts = ("missing",)

    probability: float = Field(ge=0, le=1, description="each cell's chance of going missing")
    columns: tuple[Annotated[int, Field(ge=0)] | str, ...] | None = Field(
        default=None,
        min_length=1,
        description="the columns or factors that may have gaps, by name or by number from 0; if unset, all",
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"probability": 0.1}, {"probability": 0.3, "columns": [0]}]

    def check(self, data: robfw.DataSource) -> None:
        numbers = [each for each in self.columns or () if isinstance(each, int)]
        if numbers and (shape := data.sample_shape()) and max(numbers) >= shape[1]:
            raise ValueError(f"columns has {max(numbers)}, and the data have columns 0 to {shape[1] - 1}")

    def declared_mode(self) -> Literal["replace"]:
        return "replace"

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        columns = sample.columns
        variables = [columns.factor_of(index) or index for index in range(len(columns))]
        firsts = np.array([variables.index(each) for each in variables])
        is_lost = (rng.random(sample.x.shape) < self.probability)[:, firsts]
        if self.columns is not None:
            is_lost &= np.isin(firsts, firsts[[_index_of(each, columns) for each in self.columns]])
        return (
            sample.with_cells(np.where(is_lost, np.nan, sample.x), missing=True) if is_lost.any() else sample
        )

    def population(self, clean: robfw.Population, n: int | None) -> robfw.Population | None:
        return None if self.probability else clean


def _index_of(wanted: int | str, columns: robfw.Columns) -> int:
    for index in range(len(columns)):
        if wanted in (index, columns.names and columns.names[index], columns.factor_of(index)):
            return index
    known = (
        f"are {list(columns.names)!r:.400}"
        if columns.names
        else f"have no names, and go up to {len(columns) - 1}"
    )
    raise robfw.InputError(f"columns has {wanted!r}, and the data's columns {known}")
