"""Cells that are spoiled independently of each other."""

import itertools
from typing import Any, Literal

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
        shifts = (rng.random(sample.x.shape) < self.probability) * cell_shifts(sample, self.shift)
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
