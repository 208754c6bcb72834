"""What the equations of a mixture and of TCLUST share.

A fit is a fixed point of the M-step, so the mean of psi is that step. theta holds the *free* scatters: the
components' weighted second moments, before any structure or bound is imposed. The fitted scatters are a
function of those, and the limit law follows by the delta method, whether or not a constraint binds. This is
the normal map of Robinson (1992) for the optimum's Karush-Kuhn-Tucker conditions.

theta has each component's centre, free scatter and free tails; then the components' relative weights but the
last; and then, if some rows belong to none, the parameters that set how many.
"""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.equations.layout import Component, Layout
from robfw_builtin.estimators.model_based.equations.restriction import Restriction
from robfw_builtin.estimators.model_based.equations.tails import Tail
from robfw_builtin.theory.function import smooth_derivative

# Under Normal tails, improper noise always keeps a weight such as 1e-8, whose limit law no sample reaches.
LEAST_WEIGHT = 1e-5
_STEP = 1e-6  # in units, for the derivative of the constraints' map
_LEAST_ULPS = 4  # in that step, for a parameter that is large beside its unit
_EMPTY = "the weight of a component is 0 at the optimum, or nearly, so its parameters are not identified"


class FixedPointEquations(robfw.EstimatingFunction):
    """`outside` names the last parameters, if any. `bound` names the constraint on the scatters."""

    def __init__(
        self, k: int, restriction: Restriction, bound: str, tails: tuple[Tail, ...], outside: tuple[str, ...]
    ) -> None:
        self.k, self.layout = k, Layout(len(restriction.floors), len(tails))
        self._restriction, self._bound, self._tails, self._outside = restriction, bound, tails, outside
        self._block_names = [
            name
            for j in range(k)
            for name in (
                *(f"center[{j},{d}]" for d in range(self.layout.columns)),
                *(f"scatter[{j},{d},{e}]" for d, e in zip(*self.layout.upper, strict=True)),
                *(f"{tail.name}[{j}]" for tail in tails),
            )
        ]
        self.names = self._block_names + [f"weight[{j}]" for j in range(k - 1)] + list(outside)
        self._first_outside = len(self.names) - len(outside)
        self._code_bounds = np.reshape([(tail.low, tail.high) for tail in tails], (-1, 2)).T
        self._x = np.empty((0, self.layout.columns))
        self._latest_components: tuple[bytes, list[Component]] = b"", []
        self._latest_derivative: tuple[bytes, Floats] = b"", np.empty(0)

    @abstractmethod
    def _share_outside(self, theta: Floats) -> float:
        """The share that theta leaves to no component."""

    @abstractmethod
    def _log_weight(self, last: Floats) -> Floats:
        """From the first of those parameters, what is added to the log of each relative weight."""

    @abstractmethod
    def _last_parameters(self, fit: robfw.Fit, theta: Floats) -> list[float]:
        """For a start that has all the others, and 0 in their place."""

    @abstractmethod
    def _last_units(self, theta: Floats) -> list[float]: ...

    def tuned_to(self, x: Floats) -> Self:
        tuned = copy.copy(self)
        tuned._x = x
        return tuned

    def start(self, fit: robfw.Fit) -> Floats:
        assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
        if fit.extras["condition_capped"]:
            raise robfw.NotApplicable("a scatter is singular, and only the cap on its condition holds it")
        if fit.k < self.k or not fit.weights.all():
            raise robfw.NotApplicable(_EMPTY)
        codes = [
            [tail.encode(fit.extras[f"{tail.name}[{j}]"]) for tail in self._tails] for j in range(self.k)
        ]
        blocks = np.column_stack([fit.centers, self.layout.triangles(fit.scatters), codes])
        theta = np.concatenate(
            [blocks.ravel(), fit.weights[:-1] / fit.weights.sum(), np.zeros(len(self._outside))]
        )
        if self._outside:
            theta[self._first_outside :] = self._last_parameters(fit, theta)
        # One step from the fitted scatters and tails gives the free ones.
        is_free = np.flatnonzero(np.arange(blocks.size) % blocks.shape[1] >= self.layout.columns)
        theta[is_free] += self.psi(self._x, theta).mean(axis=0)[is_free]
        return theta

    def check(self, theta: Floats) -> None:
        blocks, weights = self._split(theta)
        if weights.min() < LEAST_WEIGHT:
            raise robfw.NotApplicable(_EMPTY)
        try:
            if self._restriction.by_determinant:
                np.linalg.cholesky(self.layout.matrices(blocks))
            self.components(theta)
        except np.linalg.LinAlgError:
            raise robfw.NotApplicable("a scatter is singular, as when point masses hold a cluster") from None

    def margins(self, theta: Floats) -> dict[str, float]:
        blocks, weights = self._split(theta)
        margins = {self._bound: self._restriction.margin(self.layout.matrices(blocks), weights)}
        for tail, codes in zip(self._tails, blocks[:, self.layout.tails].T, strict=True):
            margins[f"a bound on {tail.name}"] = float(
                np.abs(codes[:, None] / [tail.low, tail.high] - 1).min()
            )
        return margins

    def units(self, theta: Floats) -> Floats:
        (free, weights), layout = self._split(theta), self.layout
        fitted, loose = (
            np.diagonal(layout.matrices(each), axis1=1, axis2=2) for each in (self.fitted(theta), free)
        )
        scales = np.sqrt(np.maximum(fitted, loose))
        products = layout.triangles(scales[:, None] * scales[:, :, None])
        tails = np.tile([tail.unit for tail in self._tails], (self.k, 1))
        last = self._last_units(theta) if self._outside else []
        blocks = np.column_stack([np.sqrt(fitted), products, tails])
        return np.concatenate([blocks.ravel(), np.sqrt(weights * (1 - weights))[:-1], last])

    def _report(self, theta: Floats, weight_outside: float) -> dict[str, float]:
        blocks = self.fitted(theta)
        for index, tail in enumerate(self._tails, self.layout.tails.start):
            blocks[:, index] = [tail.decode(code) for code in blocks[:, index]]
        weights = (1 - weight_outside) * self._split(theta)[1]
        return dict(zip(self._block_names, blocks[:, 1:].ravel().tolist(), strict=True)) | {
            f"weight[{j}]": weight for j, weight in enumerate(weights.tolist())
        }

    def fitted(self, thetas: Floats) -> Floats:
        """The blocks of the model that theta stands for, with any leading axes as a batch."""
        (blocks, weights), layout = self._split(thetas), self.layout
        blocks[..., 0] = np.log(weights) + (
            self._log_weight(thetas[..., self._first_outside, None]) if self._outside else 0.0
        )
        blocks[..., layout.scatter] = layout.triangles(
            self._restriction.applied(layout.matrices(blocks), weights)
        )
        blocks[..., layout.tails] = blocks[..., layout.tails].clip(*self._code_bounds)
        return blocks

    def components(self, theta: Floats) -> list[Component]:
        if self._latest_components[0] != theta.tobytes():
            self._latest_components = (
                theta.tobytes(),
                [Component(self.layout, each) for each in self.fitted(theta)],
            )
        return self._latest_components[1]

    def step(self, theta: Floats, sums: Floats, mass: Floats | float = 1.0) -> Floats:
        """psi from (n, k, features), each times its membership. It is linear in those and in `mass`."""
        (free, weights), layout, share = self._split(theta), self.layout, self._share_outside(theta)
        free[:, layout.center] = 0.0
        free[:, layout.tails] -= free[:, layout.tails].clip(*self._code_bounds)
        gains = np.append(np.ones(layout.tails.start), [tail.gain for tail in self._tails])
        memberships, sizes = sums[:, :, 0], (1 - share) * weights[:, None]
        moves = sums[:, :, 1:] * (gains[1:] / sizes) - sums[:, :, :1] * (free[:, 1:] / sizes)
        inside = memberships.sum(axis=1, keepdims=True)
        columns = [moves.reshape(len(sums), -1), (memberships - inside * weights)[:, :-1]]
        return np.hstack([*columns, (1 - share) * mass - inside] if self._outside else columns)

    def jacobian(self, theta: Floats, sums: Floats, mass: float, within: Floats, between: Floats) -> Floats:
        """The derivative of `step` for these sums, (k, features), over rows of this mass.

        `within` is each component's derivative of its sums in its own block, with the memberships held.
        `between` is the symmetric matrix that gives the memberships' part, once it is mapped to scores.
        """
        blocks = self._fitted_derivative(theta).reshape(self.k, self.layout.size, -1)
        through = (between @ self.scores(theta)).reshape(blocks.shape) + within @ blocks
        direct = smooth_derivative(lambda at: self.step(at, sums[None], mass)[0], theta, self.units(theta))
        return self.step(theta, through.transpose(2, 0, 1), 0.0).T + direct

    def scores(self, theta: Floats) -> Floats:
        """From all the components' features to the derivative of their weighted log densities in theta."""
        maps = np.array([self.layout.score_map(each.precision) for each in self.components(theta)])
        blocks = self._fitted_derivative(theta).reshape(self.k, self.layout.size, -1)
        return np.asarray(maps.mT @ blocks).reshape(-1, len(theta))

    def _fitted_derivative(self, theta: Floats) -> Floats:
        if self._latest_derivative[0] != theta.tobytes():
            steps = np.diag(np.maximum(_STEP * self.units(theta), _LEAST_ULPS * np.spacing(np.abs(theta))))
            above, below = theta + steps, theta - steps
            rises = (self.fitted(above) - self.fitted(below)).reshape(len(theta), -1)
            self._latest_derivative = theta.tobytes(), rises.T / np.diag(above - below)
        return self._latest_derivative[1]

    def _split(self, thetas: Floats) -> tuple[Floats, Floats]:
        """A copy of the free blocks, with 0 for their log weights; and the relative weights."""
        batch, end = thetas.shape[:-1], len(self._block_names)
        blocks = np.zeros((*batch, self.k, self.layout.size))
        blocks[..., 1:] = thetas[..., :end].reshape(*batch, self.k, -1)
        weights = thetas[..., end : end + self.k - 1]
        return blocks, np.concatenate([weights, 1 - weights.sum(axis=-1, keepdims=True)], axis=-1)
