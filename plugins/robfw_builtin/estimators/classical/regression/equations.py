"""The estimating functions of the regressions.

theta begins with the coefficients and any scale that is estimated. After them come those of a first stage,
named `raw_`. Each boundary is a pair of hyperplanes, at some distance below and above a fitted one.
"""

import copy
import math
from abc import abstractmethod
from typing import Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.losses import (
    FLAG_LEVEL,
    QUARTILE,
    Biweight,
    Flags,
    Loss,
    consistency,
    normal_radius,
)
from robfw_builtin.theory.polynomials import Polynomial

_BIWEIGHT_DEGREE = 6  # of its rho, and of its psi times a carrier


class _Equations(Polynomial, robfw.PiecewiseFunction):
    def __init__(self, columns: int, intercept: bool, known_scale: float | None = None) -> None:
        self.intercept, self.known_scale = intercept, known_scale
        self.coefficients = ["intercept"] * intercept + [f"slope[{d}]" for d in range(columns - 1)]
        self.names = self.coefficients + ["scale"] * (known_scale is None)
        self._count, self._reaches = len(self.coefficients), np.ones(len(self.coefficients))

    @abstractmethod
    def bands(self, theta: Floats) -> list[tuple[int, float]]:
        """For each pair of boundaries: where its coefficients begin in theta, and its half width."""

    def boundaries(self, x: Floats, theta: Floats) -> Floats:
        pairs = [(self.residuals(x, theta[first:]), width) for first, width in self.bands(theta)]
        return np.column_stack([residuals + side * width for residuals, width in pairs for side in (1, -1)])

    def residuals(self, x: Floats, theta: Floats) -> Floats:
        return np.asarray(
            x[:, -1] - self.intercept * theta[0] - x[:, :-1] @ theta[int(self.intercept) : self._count]
        )

    def pulls(self, x: Floats, scores: Floats) -> Floats:
        """The coefficients' equations: each row's score times its carriers."""
        return np.column_stack([scores] * self.intercept + [x[:, :-1] * scores[:, None]])

    def scale(self, theta: Floats) -> float:
        return self.known_scale or float(theta[self._count])

    def tuned_to(self, x: Floats) -> Self:
        tuned, sizes = copy.copy(self), np.abs(x[:, :-1].T)
        reaches = [np.median(each[each > 0]) / QUARTILE if each.any() else 1.0 for each in sizes]
        tuned._reaches = np.array([1.0] * self.intercept + reaches)
        return tuned

    def units(self, theta: Floats) -> Floats:
        reaches = dict(zip(self.coefficients, self._reaches, strict=True))
        return self.scale(theta) / np.array(
            [reaches.get(name.removeprefix("raw_"), 1.0) for name in self.names]
        )

    def check(self, theta: Floats) -> None:
        if not min([self.scale(theta)] + [width for _, width in self.bands(theta)]) > 0:
            raise robfw.NotApplicable("the fit is exact, so its scale is 0")

    def report(self, theta: Floats) -> dict[str, float]:
        return dict(zip(self.coefficients, theta.tolist(), strict=False)) | {"scale": self.scale(theta)}


def _sides(above: Flags, band: int) -> tuple[Flags, Flags]:
    """The rows below a band, and those above it."""
    return ~above[:, 2 * band], above[:, 2 * band + 1]


def _outside(above: Flags, band: int) -> Flags:
    return np.logical_or(*_sides(above, band))


class _NormalEquations(robfw.EstimatingFunction):
    """The coefficients of least squares alone, which need no fourth moment of the errors."""

    def __init__(self, whole: _Equations) -> None:
        self.names, self._whole = whole.coefficients, whole

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return self._whole.pulls(x, self._whole.residuals(x, theta))


class TrimmedEquations(_Equations):
    """LTS: least squares within the band that holds 1 - alpha of the rows. With alpha = 0, least squares."""

    def __init__(self, columns: int, intercept: bool, alpha: float, reweight: bool) -> None:
        super().__init__(columns, intercept)
        self.alpha, self.reweight, self._raw = alpha, reweight, reweight * len(self.names)
        own = list(self.names)
        self.names = own + [f"raw_{name}" for name in own * reweight + ["radius"] * (alpha > 0)]

    def bands(self, theta: Floats) -> list[tuple[int, float]]:
        cutoff = normal_radius(FLAG_LEVEL, 1) * self.scale(theta[self._raw :])
        radius = theta[-1] if self.alpha else cutoff  # least squares has no jump, and is only cut there
        return [(self._raw, radius)] + [(self._raw, max(cutoff, radius))] * self.reweight

    def piece(self, x: Floats, theta: Floats, above: Flags) -> Floats:
        trimmed = _outside(above, 0) & (self.alpha > 0)
        raw = self._least_squares(x, theta[self._raw :], trimmed, 1 - self.alpha)
        final = [self._least_squares(x, theta, _outside(above, 1), FLAG_LEVEL)] if self.reweight else []
        return np.column_stack([*final, raw] + [trimmed - self.alpha] * (self.alpha > 0))

    def loss(self, x: Floats, theta: Floats) -> Floats:
        """The raw fit's trimmed square, with a Lagrange multiplier for the share that is trimmed."""
        sizes = np.abs(self.residuals(x, theta[self._raw :]))
        return np.minimum(sizes, theta[-1]) ** 2 - self.alpha * theta[-1] ** 2 if self.alpha else sizes**2

    def without_auxiliary(self) -> robfw.EstimatingFunction | None:
        return None if self.alpha else _NormalEquations(self)

    def _least_squares(self, x: Floats, theta: Floats, trimmed: Flags, share: float) -> Floats:
        residuals = np.where(trimmed, 0.0, self.residuals(x, theta))
        excess = consistency(share, 1) * residuals**2 - ~trimmed * self.scale(theta) ** 2
        return np.column_stack([self.pulls(x, residuals), excess])


class MEquations(_Equations):
    def __init__(self, columns: int, intercept: bool, loss: Loss, known_scale: float | None) -> None:
        super().__init__(columns, intercept, known_scale)
        self._loss = loss
        if isinstance(loss, Biweight):
            self.degree = _BIWEIGHT_DEGREE

    def bands(self, theta: Floats) -> list[tuple[int, float]]:
        widths = [self._loss.corner] + [QUARTILE] * (self.known_scale is None)
        return [(0, width * self.scale(theta)) for width in widths]

    def piece(self, x: Floats, theta: Floats, above: Flags) -> Floats:
        pulls = self.pulls(x, self._loss.psi(self.residuals(x, theta) / self.scale(theta), *_sides(above, 0)))
        return pulls if self.known_scale else np.column_stack([pulls, _outside(above, 1) - 0.5])


class SEquations(_Equations):
    """An S-estimate solves the M-estimate's equations and its scale's. A `final_loss` adds those of MM."""

    degree = _BIWEIGHT_DEGREE

    def __init__(self, columns: int, intercept: bool, loss: Biweight, final_loss: Loss | None) -> None:
        super().__init__(columns, intercept)
        self._loss, self._final_loss, self._share = loss, final_loss, loss.mean_rho()
        self._raw = len(self.names) if final_loss else 0
        self.names = [*self.names, *(f"raw_{name}" for name in self.coefficients if final_loss)]

    def bands(self, theta: Floats) -> list[tuple[int, float]]:
        return [(first, loss.corner * self.scale(theta)) for first, loss in self._stages()]

    def piece(self, x: Floats, theta: Floats, above: Flags) -> Floats:
        stages = self._stages()
        standard = [self.residuals(x, theta[first:]) / self.scale(theta) for first, _ in stages]
        pulls = [
            self.pulls(x, loss.psi(standard[j], *_sides(above, j))) for j, (_, loss) in enumerate(stages)
        ]
        excess = self._loss.rho(standard[-1], _outside(above, len(stages) - 1)) - self._share
        return np.column_stack([pulls[0], excess, *pulls[1:]])

    def loss(self, x: Floats, theta: Floats) -> Floats:
        """The log scale, with the Normal's Lagrange multiplier for the scale's equation."""
        standard = self.residuals(x, theta[self._raw :]) / self.scale(theta)
        excess = self._loss.rho(standard, np.abs(standard) > self._loss.corner) - self._share
        return math.log(self.scale(theta)) + excess * self._loss.corner**2 / (6 * self._loss.mean_slope())

    def _stages(self) -> list[tuple[int, Loss]]:
        return [(0, self._final_loss), (self._raw, self._loss)] if self._final_loss else [(0, self._loss)]
