"""A rule that says when a fit has broken down."""

from abc import ABC, abstractmethod
from typing import Self

from robfw.plugin.fit import Fit
from robfw.plugin.sample import Sample


class Criterion(ABC):
    """Compares fits of contaminated samples with one clean fit. A subclass writes `cause`.

    Its constructor raises NotApplicable if the clean fit lacks what the rule looks at.

    Parameters
    ----------
    clean, clean_fit
        The sample before contamination, and its fit.
    components
        How many of the parts at stake must break.
    floored
        Whether the estimator holds its scales above a floor of its own.
    """

    at_stake: int = 1
    """How many parts of the clean fit can break separately, such as its clusters."""

    def __init__(self, clean: Sample, clean_fit: Fit, *, components: int = 1, floored: bool = False) -> None:
        self.clean, self.clean_fit, self.components, self.floored = clean, clean_fit, components, floored

    @abstractmethod
    def cause(self, sample: Sample, fit: Fit) -> str | None:
        """Why this fit of a contaminated sample has broken down, or None if it has not."""

    def margin(self, sample: Sample, fit: Fit) -> float:
        """How far the fit is from breaking down, from 0 upward. An adversary tries to lower it."""
        return 0.0

    def of_cluster(self, label: int) -> Self | None:
        """A copy for which only this cluster of the clean fit counts, if the rule can single one out."""
        return None
