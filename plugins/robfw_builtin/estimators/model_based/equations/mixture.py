"""A mixture's estimating function, and its derivative. Neither assumes that the model is right.

With noise, theta has its weight. A cap on the noise's share adds a last parameter: where the cap binds it is
the Lagrange multiplier, and where it does not, it is minus the relative slack.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.equations.fixed_point import LEAST_WEIGHT, FixedPointEquations
from robfw_builtin.estimators.model_based.equations.layout import Component
from robfw_builtin.estimators.model_based.equations.restriction import Restriction
from robfw_builtin.estimators.model_based.equations.tails import estimated_tails, terms_at
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.limits import AT_CAP

_LEAST_INFLATION = 1.1  # nearer to 1, the likelihood is flat in the bad share to within the numerical error
_STEP = 1e-5  # relative, for the derivatives of a family's terms
_LEAST_STEP = 1e-9  # in Q, for a row on its centre
_LEAST_START_NOISE = 10 * LEAST_WEIGHT  # so that the start is one that `check` admits


class _Rows(NamedTuple):
    """A mixture at some rows. Each list has an entry for each component."""

    log_density: Floats
    memberships: Floats  # (k, n)
    noise: Floats
    squares: list[Floats]
    features: list[Floats]


class MixtureEquations(FixedPointEquations):
    """`floors` gives each column's floor for a sample, unless the settings fix the restriction."""

    def __init__(
        self,
        k: int,
        family: Family,
        restriction: Restriction,
        floors: Callable[[Floats], Floats] | None,
        log_noise: float,
        max_noise: float,
    ) -> None:
        bound = "min_scale_ratio" if restriction.ratio else "the floor or the ceiling on scales"
        outside = ("noise_weight",) * (log_noise > -math.inf) + ("multiplier",) * (max_noise < 1)
        super().__init__(k, restriction, bound, estimated_tails(family), outside)
        self._family, self._floors_for, self._log_noise, self._cap = family, floors, log_noise, max_noise
        self.fixed_point_of = self._first_outside if max_noise < 1 else len(self.names)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        rows = self._rows(x, theta)
        shares = rows.memberships * (1 + self._multiplier(theta) * rows.noise)
        sums = [each * share[:, None] for each, share in zip(rows.features, shares, strict=True)]
        psi = self.step(theta, np.stack(sums, axis=1))
        return (
            psi if self._cap == 1 else np.column_stack([psi, rows.noise / self._cap - 1 - min(theta[-1], 0)])
        )

    def loss(self, x: Floats, theta: Floats) -> Floats:
        rows = self._rows(x, theta, features=False)
        return self._multiplier(theta) * (rows.noise - self._cap) - rows.log_density

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        rows, size = self._rows(x, theta), self.layout.size
        favour = self._multiplier(theta) * rows.noise
        between, (sums, doubtful), within = np.zeros((self.k, size) * 2), np.zeros((2, self.k, size)), []
        for j, component in enumerate(self.components(theta)):
            mass, features = weights * rows.memberships[j], rows.features[j]
            for i in range(j + 1):
                shared = mass * ((i == j) * (1 + favour) - (1 + 2 * favour) * rows.memberships[i])
                between[j, :, i] = features.T * shared @ rows.features[i]
                between[i, :, j] = between[j, :, i].T
            sums[j], doubtful[j] = (mass * np.array([1 + favour, rows.noise])) @ features
            within.append(self._within(component, rows.squares[j], features, mass * (1 + favour)))
        jacobian = self.jacobian(theta, sums, weights.sum(), np.array(within), between.reshape(sums.size, -1))
        if self._cap == 1:
            return jacobian
        jacobian = np.vstack([jacobian, -doubtful.ravel() @ self.scores(theta) / self._cap])
        if theta[-1] > 0:
            jacobian[:-1, -1] = self.step(theta, doubtful[None], 0.0)[0]
        else:
            jacobian[-1, -1] = -weights.sum()
        return jacobian

    def tuned_to(self, x: Floats) -> Self:
        tuned = super().tuned_to(x)
        if self._floors_for is not None:
            tuned._restriction = replace(self._restriction, floors=self._floors_for(x))
        return tuned

    def check(self, theta: Floats) -> None:
        least = 0.0 if self._multiplier(theta) else LEAST_WEIGHT  # the cap can hold it as low as it likes
        if self._outside and not least < self._share_outside(theta) < 1 - LEAST_WEIGHT:
            raise robfw.NotApplicable("the weight of the noise is 0 or 1 at the optimum, or nearly")
        super().check(theta)
        blocks, weights = self._split(theta)
        if self._floors_for and self._restriction.least_value(self.layout.matrices(blocks), weights) < 1:
            raise robfw.NotApplicable(
                "the floor on scales holds a component, as when a point mass draws a spike, and that floor "
                "depends on the sample. Set min_scale."
            )
        if self._family.name == "contaminated":
            share, inflation = np.exp(blocks[:, self.layout.tails]).min(axis=0)
            if share < LEAST_WEIGHT or inflation < _LEAST_INFLATION:
                raise robfw.NotApplicable(
                    "a component is Normal at the optimum, so its bad share and inflation are not identified"
                )

    def margins(self, theta: Floats) -> dict[str, float]:
        return super().margins(theta) | ({"max_noise": abs(theta[-1])} if self._cap < 1 else {})

    def report(self, theta: Floats) -> dict[str, float]:
        weight = self._share_outside(theta)
        return self._report(theta, weight) | ({"noise_weight": weight} if self._outside else {})

    def _multiplier(self, theta: Floats) -> float:
        return max(float(theta[-1]), 0.0) if self._cap < 1 else 0.0

    def _share_outside(self, theta: Floats) -> float:
        return float(theta[self._first_outside]) if self._outside else 0.0

    def _log_weight(self, last: Floats) -> Floats:
        """The densities are taken relative to the noise's."""
        return np.asarray(np.log1p(-last) - np.log(last) - self._log_noise)

    def _last_parameters(self, fit: robfw.Fit, theta: Floats) -> list[float]:
        assert fit.memberships is not None
        weight, noise = fit.extras["noise_weight"], 1 - fit.memberships.sum(axis=1)
        if noise.mean() < AT_CAP * self._cap:
            return [max(weight, _LEAST_START_NOISE), noise.mean() / self._cap - 1][: len(self._outside)]
        return [weight, (self._cap - weight) / np.mean(noise * (1 - noise))][: len(self._outside)]

    def _last_units(self, theta: Floats) -> list[float]:
        weight, multiplier = self._share_outside(theta), self._multiplier(theta)
        unit = weight if multiplier else math.sqrt(weight * (1 - weight))
        return [unit, max(1.0, multiplier)][: len(self._outside)]

    def _rows(self, x: Floats, theta: Floats, *, features: bool = True) -> _Rows:
        components = self.components(theta)
        squares = [component.squares(x) for component in components]
        terms = [terms_at(self._family, each.codes, q) for each, q in zip(components, squares, strict=True)]
        logs = np.array([each.level + own.log_density for each, own in zip(components, terms, strict=True)])
        noise = 0.0 if self._outside else -math.inf
        top = logs.max(axis=0).clip(min=noise)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0) + np.exp(noise - top)
        level = self._log_noise + math.log(self._share_outside(theta)) if self._outside else 0.0
        rows = _Rows(top + np.log(total) + level, shares / total, np.exp(noise - top) / total, squares, [])
        for component, own, share in zip(components, terms, shares if features else (), strict=False):
            is_member = share > 0  # any other row may be so far away that its features overflow
            squares[len(rows.features)] *= is_member
            offsets, scores = (each * is_member[:, None] for each in (x - component.center, own.scores))
            rows.features.append(self.layout.features(offsets, own.u, scores))
        return rows

    def _within(self, component: Component, squares: Floats, features: Floats, mass: Floats) -> Floats:
        """The derivative of a component's summed features in its block: through r, Q and the tails."""
        layout, family, codes = self.layout, self._family, component.codes
        u, moments = terms_at(family, codes, squares).u, features[:, layout.moments]
        matrix = layout.recentring(float(mass @ u), mass @ features[:, layout.center])
        if family.name == "normal":
            return matrix
        # Q's own derivative is a map of (r, r r'). Times u, they stay finite for the farthest rows.
        step = _STEP * squares + _LEAST_STEP
        above, below = (
            terms_at(family, codes, each) for each in (squares + step, (squares - step).clip(min=0))
        )
        span = step + np.minimum(step, squares)
        changes = np.column_stack(
            [
                moments * ((1 / below.u - 1 / above.u) / span)[:, None],
                (above.scores - below.scores) / (span * u)[:, None],
            ]
        )
        matrix[1:] -= (
            2 * (changes.T * mass @ moments) @ layout.score_map(component.precision)[:, layout.moments].T
        )
        for index, nudge in enumerate(_STEP * np.eye(len(codes)), layout.tails.start):
            above, below = (terms_at(family, codes + each, squares) for each in (nudge, -nudge))
            matrix[layout.moments, index] += mass * (above.u - below.u) / u @ moments / (2 * _STEP)
            matrix[layout.tails, index] += mass @ (above.scores - below.scores) / (2 * _STEP)
        return matrix
