"""The absence of contamination."""

from typing import Literal

import numpy as np

import robfw


class NoContamination(robfw.Contamination):
    """The data stay clean."""

    name = "none"
    accepts = ("missing",)

    # So that a link to the amount also works for the clean level of a design.
    @property
    def count(self) -> int:
        return 0

    @property
    def fraction(self) -> float:
        return 0.0

    @property
    def probability(self) -> float:
        return 0.0

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        return sample

    def is_idle(self) -> bool:
        return type(self).apply is NoContamination.apply

    def declared_mode(self) -> Literal["add"] | None:
        return "add" if self.is_idle() else None

    def population(self, clean: robfw.Population, n: int | None) -> robfw.Population:
        return clean
