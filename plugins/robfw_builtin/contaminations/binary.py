"""Wrong responses in a binary regression, whose last column is 0 or 1."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.contaminations.scheme import Scheme
from robfw_builtin.distributions.discrete import Flipped, flipped
from robfw_builtin.distributions.shares import is_independent
from robfw_builtin.settings import Positive


class FlippedLabels(Scheme):
    """Clean rows with their response of 0 or 1 swapped. It replaces rows by default."""

    name = "flipped_labels"
    checked_on: ClassVar = "binary_regression"

    mode: Literal["add", "replace"] = Field(
        default="replace", description='"replace" clean rows, or "add" flipped copies of them'
    )

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        return self.replacements(clean, rng.integers(len(clean.x), size=count), rng)

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        _require_binary(self.name, clean)
        return flipped(clean.x[replaced])

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        if self.mode == "add":
            raise self.placed_from_sample('Set mode = "replace"')
        if not is_independent(clean) or any(part.has_density for part in clean.parts):
            raise robfw.NotApplicable(f"{self.name} needs a population of independent, binary responses")
        return robfw.Population([Flipped(part) for part in clean.parts], clean.weights)


class MisclassifiedPoints(Scheme):
    """Copies of a row with the response 0, far out on the line from the 0s' mean through the 1s'."""

    name = "misclassified_points"
    checked_on: ClassVar = "binary_regression"

    distance: Positive = Field(
        default=1e100, description="the Mahalanobis distance from the carriers' median; dummies stay at 0"
    )

    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        _require_binary(self.name, clean)
        is_free = ~np.isin(clean.x, (0, 1)).all(axis=0)
        carriers, response = clean.x[:, is_free], clean.x[:, -1] - clean.x[:, -1].mean()
        offsets = carriers - carriers.mean(axis=0)
        if not (line := response @ offsets).any():
            raise robfw.NotApplicable(f"{self.name} needs a carrier, not a dummy, in which 0s and 1s differ")
        # The Mahalanobis length of X'y is sqrt(n) times the length of y's projection on X.
        standard = offsets / offsets.std(axis=0).clip(min=np.finfo(float).tiny)
        length = np.linalg.norm(standard @ np.linalg.lstsq(standard, response)[0]) * np.sqrt(len(response))
        row = np.zeros(clean.x.shape[1])
        row[is_free] = np.median(carriers, axis=0) + self.distance * (line / length)
        return np.tile(clean.columns.nearest(row), (count, 1))

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        """Aimed at the rows that stay, while they have both responses."""
        has_both = len(np.unique(np.delete(clean.x[:, -1], replaced))) > 1
        return self.bad_rows(clean.delete(replaced) if has_both else clean, len(replaced), rng)

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population:
        raise self.placed_from_sample("Use point_mass")


def _require_binary(scheme: str, clean: robfw.Sample) -> None:
    if not np.isin(clean.x[:, -1], (0, 1)).all():
        raise robfw.NotApplicable(f"{scheme} needs a last column of 0 and 1")
