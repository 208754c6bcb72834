"""What an estimator tells theory about itself: the equations that its fit solves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from robfw.plugin.arrays import Floats
from robfw.plugin.fit import Fit
from robfw.plugin.population import Distribution


@dataclass(frozen=True)
class Rule:
    """How finely to integrate. `size` counts points or directions, and `seed` randomises them.

    Each `level` halves whatever step is not random. Errors are judged by varying all three.
    """

    size: int
    level: int = 0
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """Under one distribution: the means of psi, psi psi' and the loss, and the first one's Jacobian."""

    mean: Floats
    second_moment: Floats
    loss: float | None
    jacobian: Floats | None


@dataclass(frozen=True, kw_only=True)
class SampleExpectations:
    """Estimates from one sample of the mean of psi psi', and of the Jacobian of the mean of psi."""

    second_moment: Floats
    jacobian: Floats
    reliable: bool = True
    """False if the sample determines the Jacobian so poorly that a bootstrap is safer."""
    freedom: Mapping[str, float] = field(default_factory=dict)
    """By parameter, its variance's degrees of freedom, where they are fewer than its rows suggest."""


class EstimatingFunction(ABC):
    """The function psi whose sum over the rows is 0 at the fit. A subclass sets `names` and writes `psi`.

    The influence function, the limit law and the sandwich all follow from it (Huber 1967).
    """

    names: Sequence[str]
    """The parameters in theta, named as the measure `estimates` names them."""

    gradient_of: int = 0
    """How many leading columns of psi are minus the gradient of `loss`. Any others are constraints."""

    fixed_point_of: int = 0
    """Or how many leading columns have as their mean the step of a descent method, such as EM."""

    moments: float = 0.0
    """The order of moment that the estimator needs to converge. The square of psi is looked after."""

    @abstractmethod
    def psi(self, x: Floats, theta: Floats) -> Floats:
        """Its value at each row. It may jump.

        Parameters
        ----------
        x
            Rows by columns.
        theta
            The parameters, in the order of `names`.

        Returns
        -------
        An array of shape (rows, names).
        """

    def loss(self, x: Floats, theta: Floats) -> Floats | None:
        """(n,) whose mean the estimator minimises. It decides between several roots."""
        return None

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats | None:
        """The weighted sum of psi's Jacobians, [equation, parameter].

        It leaves out the jumps, so a psi that has any must be a `PiecewiseFunction`.
        """
        return None

    def expectations(self, part: Distribution, theta: Floats, rule: Rule) -> Expectations | None:
        """The integrals over one part of a population, by a method that suits this psi."""
        return None

    def sample_expectations(self, x: Floats, fit: Fit) -> SampleExpectations | None:
        """For the sandwich of one sample. A psi that jumps needs it, unless it is a `PiecewiseFunction`."""
        return None

    def start(self, fit: Fit) -> Floats | None:
        """A fit as theta, asked of the copy that is `tuned_to` its rows. By default, looked up by name."""
        return None

    def tuned_to(self, x: Floats) -> Self:
        """A copy that knows what it needs of this sample, such as a constraint that the estimator takes."""
        return self

    def without_auxiliary(self) -> "EstimatingFunction | None":
        """The equations of fewer parameters, for tails so heavy that the others have no variance."""
        return None

    def check(self, theta: Floats) -> None:
        """Raise NotApplicable, naming the constraint, if theta is not allowed."""
        return

    def check_jacobian(self, theta: Floats, jacobian: Floats) -> None:
        """Raise NotApplicable to explain a Jacobian that is singular for a known reason."""
        return

    def margins(self, theta: Floats) -> dict[str, float]:
        """How far each constraint is from starting or ceasing to bind, as a share of its bound.

        At 0 the limit is not Normal. Each key names its constraint, and any theta has the same keys.
        """
        return {}

    def units(self, theta: Floats) -> Floats | None:
        """For each parameter, a change that is large. By default it is judged from fits."""
        return None

    def report(self, theta: Floats) -> dict[str, float]:
        """The parameters to store by name, with any that follow from theta."""
        return dict(zip(self.names, theta.tolist(), strict=True))


class PiecewiseFunction(EstimatingFunction):
    """A psi that is smooth between known boundaries. A subclass writes `boundaries` and `piece`.

    Theory then integrates across the jumps exactly, and one sample has a sandwich.
    """

    @abstractmethod
    def boundaries(self, x: Floats, theta: Floats) -> Floats:
        """(rows, boundaries): each linear or quadratic in x, and 0 where psi jumps or has a corner."""

    @abstractmethod
    def piece(self, x: Floats, theta: Floats, above: NDArray[np.bool_]) -> Floats:
        """psi as if the rows lay on these sides of the boundaries. It must be smooth for a fixed `above`."""

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return self.piece(x, theta, self.boundaries(x, theta) > 0)
