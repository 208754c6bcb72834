"""The score of a mixture's likelihood, and its derivative. Neither assumes that the model is right.

theta holds each component's centre and the upper triangle of its scatter, then all the weights but the last.
With noise, the last is the noise's.
"""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.families import Family

_SLACK = 1 - 1e-7  # a fit on a constraint satisfies it only to rounding
# Under Normal tails, improper noise always keeps a weight such as 1e-8, whose limit law no sample reaches.
_LEAST_WEIGHT = 1e-5


class _Component(NamedTuple):
    """At each row. Q is the squared Mahalanobis distance."""

    log_density: Floats
    distances: Floats
    precision: Floats  # (p, p)
    whitened: Floats  # (n, p) the precision times the offset


class MixtureEquations(robfw.EstimatingFunction):
    """`floors` gives each column's floor on the scales for a sample, or None under the `ratio` of scales.

    `ceiling` is the greatest scale, as a multiple of the floor.
    """

    def __init__(
        self,
        k: int,
        family: Family,
        log_noise: float,
        floors: Callable[[Floats], Floats] | None,
        ratio: float | None,
        ceiling: float,
        max_noise: float,
    ) -> None:
        self._ceiling, self._max_noise = ceiling, max_noise
        self._k, self._family, self._log_noise, self._ratio = k, family, log_noise, ratio
        self._floors_for, self._floors = floors, np.zeros(family.columns)
        p = self._p = family.columns
        self._rows, self._columns = np.triu_indices(p)
        self._each = p + len(self._rows)
        self._basis = np.zeros((len(self._rows), p, p))  # the change in a scatter with each parameter
        for index, (d, e) in enumerate(zip(self._rows, self._columns, strict=True)):
            self._basis[index, d, e] = self._basis[index, e, d] = 1.0
        self._weight_names = [f"weight[{j}]" for j in range(k)] + ["noise_weight"] * (log_noise > -math.inf)
        self.names = [
            name
            for j in range(k)
            for name in (
                *(f"center[{j},{d}]" for d in range(p)),
                *(f"scatter[{j},{d},{e}]" for d, e in zip(self._rows, self._columns, strict=True)),
            )
        ] + self._weight_names[:-1]
        self.gradient_of = len(self.names)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        components, memberships, _ = self._evaluate(x, theta)
        blocks = np.zeros((len(x), self._k, self._each))
        for j, component in enumerate(components):
            rows = memberships[:, j] > 0
            blocks[rows, j] = memberships[rows, j, None] * self._scores(component, rows)[0]
        ratios = memberships / self._split(theta)[2]
        return np.column_stack([blocks.reshape(len(x), -1), ratios[:, :-1] - ratios[:, -1:]])

    def loss(self, x: Floats, theta: Floats) -> Floats:
        return -self._evaluate(x, theta)[2]

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        """The density's second derivative over the density, less the score's square."""
        components, memberships, _ = self._evaluate(x, theta)
        shares, p, first_weight = self._split(theta)[2], self._p, self._k * self._each
        scores = self.psi(x, theta) * np.sqrt(weights)[:, None]
        jacobian: Floats = -scores.T @ scores
        for j, component in enumerate(components):
            rows = memberships[:, j] > 0
            mass, precision, whitened = (
                weights[rows] * memberships[rows, j],
                component.precision,
                component.whitened[rows],
            )
            score, pulls, damping = self._scores(component, rows)
            block = score.T * mass @ score + pulls.T * (mass * self._bend(component.distances[rows])) @ pulls
            damped, turned = mass * damping, precision @ self._basis
            block[:p, :p] -= damped.sum() * precision
            block[p:, :p] -= turned @ (damped @ whitened)
            block[:p, p:] = block[p:, :p].T
            spread = mass.sum() / 2 * precision - whitened.T * damped @ whitened
            block[p:, p:] += np.einsum("ade,bed->ab", turned, spread @ self._basis)
            own = slice(j * self._each, (j + 1) * self._each)
            jacobian[own, own] += block
            signs = (np.arange(len(shares) - 1) == j) - float(j == len(shares) - 1)
            jacobian[own, first_weight:] += np.outer(mass @ score / shares[j], signs)
            jacobian[first_weight:, own] = jacobian[own, first_weight:].T
        return jacobian

    def start(self, fit: robfw.Fit) -> Floats:
        assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
        if fit.extras["condition_capped"]:
            raise robfw.NotApplicable("a constraint binds at the optimum: the cap on a scatter's condition")
        weights = np.append(fit.weights, max(1 - fit.weights.sum(), 1e-4))[: len(self._weight_names)]
        blocks = np.column_stack([fit.centers, fit.scatters[:, self._rows, self._columns]])
        return np.append(blocks, weights[:-1] / weights.sum())

    def tuned_to(self, x: Floats) -> Self:
        tuned = copy.copy(self)
        if self._floors_for is not None:
            tuned._floors = self._floors_for(x)
        return tuned

    def check(self, theta: Floats) -> None:
        _, scatters, weights = self._split(theta)
        if weights.min() < _LEAST_WEIGHT:
            which = "the noise" if self._weight_names[weights.argmin()] == "noise_weight" else "a component"
            raise robfw.NotApplicable(
                f"a constraint binds at the optimum: the weight of {which} is 0, or nearly"
            )
        if self._max_noise < 1 and weights[-1] > _SLACK * self._max_noise:
            raise robfw.NotApplicable("a constraint binds at the optimum: max_noise")
        if self._ratio is not None:
            values = np.linalg.eigvalsh(scatters)
            if not values.min() > _SLACK * self._ratio**2 * values.max():
                raise robfw.NotApplicable("a constraint binds at the optimum: min_scale_ratio")
            return
        try:
            np.linalg.cholesky(scatters - _SLACK * np.diag(self._floors**2))
        except np.linalg.LinAlgError:
            raise robfw.NotApplicable(
                "a constraint binds at the optimum: the floor on scales holds a component, "
                "as when a point mass draws a spike"
            ) from None
        if self._ceiling < math.inf and self._floors.all():
            widest = np.linalg.eigvalsh(scatters / self._floors / self._floors[:, None]).max()
            if widest > _SLACK * self._ceiling**2:
                raise robfw.NotApplicable("a constraint binds at the optimum: max_scale_factor")

    def units(self, theta: Floats) -> Floats:
        _, scatters, weights = self._split(theta)
        scales = np.sqrt(np.diagonal(scatters, axis1=1, axis2=2))
        blocks = np.column_stack([scales, scales[:, self._rows] * scales[:, self._columns]])
        return np.append(blocks, np.sqrt(weights * (1 - weights))[:-1])

    def report(self, theta: Floats) -> dict[str, float]:
        return super().report(theta) | {self._weight_names[-1]: float(self._split(theta)[2][-1])}

    def _split(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        blocks, free = theta[: self._k * self._each].reshape(self._k, -1), theta[self._k * self._each :]
        scatters = np.tensordot(blocks[:, self._p :], self._basis, axes=1)
        return blocks[:, : self._p], scatters, np.append(free, 1 - free.sum())

    def _evaluate(self, x: Floats, theta: Floats) -> tuple[list[_Component], Floats, Floats]:
        """The components, the rows' memberships with any noise last, and their log densities."""
        centers, scatters, weights = self._split(theta)
        components = []
        for center, root in zip(centers, np.linalg.cholesky(scatters), strict=True):
            whitening = np.linalg.inv(root)
            standard = (x - center) @ whitening.T
            distances = np.linalg.norm(standard, axis=1).clip(max=1e150)
            log_density = self._family.log_peak - np.log(np.diag(root)).sum() - self._family.rho(distances)
            components.append(
                _Component(log_density, distances, whitening.T @ whitening, standard @ whitening)
            )
        logs = [each.log_density for each in components] + [np.full(len(x), self._log_noise)]
        terms = np.array(logs[: len(weights)]) + np.log(weights)[:, None]
        top = terms.max(axis=0)
        terms = np.exp(terms - top)
        return components, (terms / terms.sum(axis=0)).T, top + np.log(terms.sum(axis=0))

    def _scores(self, component: _Component, rows: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """A component's own score; its part that is -damping dQ / 2; and the damping, 2 d rho / dQ."""
        distances, whitened, shape = component.distances[rows], component.whitened[rows], self._family.shape
        if self._family.name == "t":
            damping = (shape + self._p) / (shape + distances**2)
        else:
            damping = (
                shape / np.maximum(distances, shape) if self._family.name == "huber" else 1 + 0 * distances
            )
        damped, halves = damping[:, None] * whitened, np.where(self._rows == self._columns, 0.5, 1.0)
        pulls = np.column_stack([damped, halves * damped[:, self._rows] * whitened[:, self._columns]])
        volume = np.append(np.zeros(self._p), halves * component.precision[self._rows, self._columns])
        return pulls - volume, pulls, damping

    def _bend(self, distances: Floats) -> Floats:
        """Twice the derivative of 1 / damping in Q."""
        shape = self._family.shape
        if self._family.name == "huber":
            return (distances > shape) / (shape * np.maximum(distances, shape))
        return np.full(len(distances), 2 / (shape + self._p) if self._family.name == "t" else 0.0)
