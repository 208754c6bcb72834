"""What is estimated: the concept that stands between an estimator and the measures."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from robfw.plugin.arrays import Floats, Ints
from robfw.plugin.base import Plugin
from robfw.plugin.criterion import Criterion
from robfw.plugin.fit import Fit
from robfw.plugin.sample import Sample
from robfw.plugin.values import Parameters

DEFAULT_PROBLEM = "clustering"


class Placement(NamedTuple):
    """One way for an adversary to place rows. `draw(count)` gives them, and `weight` says how often.

    `spared` are the clean rows that the pattern relies on, which are the last to be replaced.
    """

    weight: float
    draw: Callable[[int], Floats]
    spared: tuple[int, ...] = ()


class Fitter(Protocol):
    """The estimator under check. If it refuses the rows, the check ends with a note."""

    def __call__(self, x: Floats, seed: int = 0) -> Fit: ...


class Problem(Plugin):
    """What an estimator estimates. A subclass writes `of_interest`, `discrepancy` and `example_sample`.

    Its methods take parameters as `Fit.parameters` and `Sample.parameters` give them: arrays by name.
    """

    plugin_kind: ClassVar[str] = "problem"

    has_clusters: ClassVar[bool] = False
    """True if labels and the first axis of each parameter stand for clusters, in no particular order."""

    has_response: ClassVar[bool] = False
    """True if the last column is explained by the others."""

    known_parameters: ClassVar[tuple[str, ...] | None] = None
    """If given, parameter breakdown is skipped for a fit with any other, which could break down unseen."""

    @abstractmethod
    def of_interest(self, parameters: Parameters) -> Sequence[str]:
        """The names of the parameters that bias, total variance and gross-error sensitivity are about.

        A measure that needs them is skipped for a fit that lacks one.
        """

    @abstractmethod
    def discrepancy(self, parameters: Parameters, reference: Parameters) -> float:
        """How far the parameters of interest are from the reference, with which they have been aligned.

        Bias is its value, and breakdown is where it diverges. So on a bounded space, such as that of
        directions, it must grow without limit towards the worst case, or have a `greatest_discrepancy`.
        """

    @abstractmethod
    def example_sample(self, columns: int) -> Sample:
        """Some 60 easy rows with their truth, the same at every call, for `robfw check` to feed estimators.

        Two columns are asked for, and one. A problem that needs another number may ignore that.
        """

    def align(self, parameters: Parameters, reference: Parameters) -> Parameters:
        """The same estimate, written as much like the reference as it can be: say with its sign turned."""
        return parameters

    def scatters(self, parameters: Parameters) -> Sequence[Floats]:
        """The square matrices whose explosion or implosion is breakdown.

        By default they are those in `scatters`, and the square of each entry of `scale`.
        """
        with np.errstate(over="ignore"):
            squares = np.square(parameters.get("scale", ())).reshape(-1, 1, 1)
        return [*parameters.get("scatters", ()), *squares]

    def unit(self, x: Floats, parameters: Parameters) -> float | None:
        """A large discrepancy, for this fit of these clean rows. A million times as much is breakdown.

        By default it is the rows' radius or the largest parameter of interest, whichever is greater.
        """
        return None

    def greatest_discrepancy(self, reference: Parameters) -> float:
        """Its bound, such as a right angle, if it has one. To come within a millionth of it is breakdown."""
        return math.inf

    def criteria(self) -> Mapping[str, type[Criterion]]:
        """Further breakdown criteria by name. One named "parameter" replaces the rule of divergence."""
        return {}

    def placements(
        self, x: Floats, fit: Fit, aims: Ints, rng: np.random.Generator
    ) -> Mapping[str, Placement]:
        """Where an adversary should try rows, by name. `aims` are the labels of any clusters to attack.

        They join "gross", "group", "copies" and "cloud", whose weights come to a half, or replace those.
        """
        return {}

    def outlying_directions(self, x: Floats, fit: Fit) -> Sequence[Floats]:
        """In which directions from x gross outliers do harm that they would not do along the first axis.

        If a problem does not write this, breakdown measures search for such a direction.
        """
        return []

    def estimator_checks(
        self, fit: Fitter, plain: Callable[[], Floats]
    ) -> Mapping[str, Callable[[], object]]:
        """Further checks of an estimator by name, such as its equivariance. `plain()` gives rows to fit.

        One with the name of a general check replaces it. See `robfw.testing.require`.
        """
        return {}

    def example_factors(self) -> Mapping[str, Mapping[str, Plugin]]:
        """By name, what `robfw check` evaluates a measure on.

        The first entry has a "data", a "contamination" and an "estimator". Each other one changes some.
        """
        return {}
