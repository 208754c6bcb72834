"""The estimating functions of the mean, and of the estimators that take each column by itself."""

import copy
import functools
from typing import Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.losses import QUARTILE, Flags, Loss
from robfw_builtin.numerics.newton import moved
from robfw_builtin.problems.parameters import entries
from robfw_builtin.theory.function import SMOOTH_STEP
from robfw_builtin.theory.polynomials import Polynomial

_upper = functools.cache(np.triu_indices)


def moment_names(columns: int) -> list[str]:
    """The entries of a centre, and of the upper triangle of a scatter."""
    return list(entries({"centers": np.zeros((1, columns)), "scatters": np.zeros((1, columns, columns))}))


def center_and_scatter(theta: Floats, columns: int) -> tuple[Floats, Floats]:
    """From the leading entries of theta, which are in the order of `moment_names`."""
    first, second = _upper(columns)
    scatter = np.empty((columns, columns))
    scatter[first, second] = scatter[second, first] = theta[columns : columns + len(first)]
    return theta[:columns], scatter


def moment_psi(x: Floats, theta: Floats, factor: float = 1.0) -> Floats:
    """Its mean is 0 at the rows' mean, and at `factor` times their covariance."""
    columns = x.shape[1]
    offsets, (first, second) = np.ascontiguousarray((x - theta[:columns]).T), _upper(columns)
    products = (factor * offsets)[first]
    products *= offsets[second]
    products -= theta[columns : columns + len(first), None]
    return np.concatenate([offsets, products]).T


def moment_slope(x: Floats, weights: Floats, theta: Floats, factor: float = 1.0) -> Floats:
    """The weighted sum of the Jacobians of `moment_psi`."""
    p, (first, second) = x.shape[1], _upper(x.shape[1])
    jacobian, offsets = -weights.sum() * np.eye(p + len(first)), factor * weights @ (x - theta[:p])
    jacobian[p:, :p] = -(np.eye(p)[first] * offsets[second, None] + np.eye(p)[second] * offsets[first, None])
    return np.asarray(jacobian)


def moment_units(spreads: Floats) -> Floats:
    return np.append(spreads, np.outer(spreads, spreads)[_upper(len(spreads))])


def _excess(marked: Flags, share: float) -> Floats:
    """A quantile's psi, whose mean is 0 when this share of the rows is marked."""
    return marked.astype(np.float64) - share


class CenterEquations(robfw.EstimatingFunction):
    """The mean alone, which needs no fourth moment."""

    def __init__(self, columns: int) -> None:
        self.names = moment_names(columns)[:columns]

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return x - theta


class MeanEquations(Polynomial, robfw.EstimatingFunction):
    def __init__(self, columns: int) -> None:
        self.names, self.columns = moment_names(columns), columns

    def without_auxiliary(self) -> robfw.EstimatingFunction:
        return CenterEquations(self.columns)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        return moment_psi(x, theta)

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        return moment_slope(x, weights, theta)

    def units(self, theta: Floats) -> Floats:
        return moment_units(np.sqrt(np.diag(center_and_scatter(theta, self.columns)[1])))

    def check(self, theta: Floats) -> None:
        if not (np.diag(center_and_scatter(theta, self.columns)[1]) > 0).all():
            raise robfw.NotApplicable("a column is constant")


class ColumnEquations(robfw.PiecewiseFunction):
    """The median and the MAD. A subclass has another centre, and then needs the median only for the MAD.

    theta has a block for each stem, with an entry for each column.
    """

    median = "center"
    further: tuple[str, ...] = ()

    def __init__(self, columns: int, scale: float | None) -> None:
        self.columns, self.scale, self._x = columns, scale, np.zeros((1, columns))
        self.stems = list(
            dict.fromkeys(["center", *self.further, *([] if scale else [self.median, "scale"])])
        )
        self.names = [
            f"center[0,{d}]" if stem == "center" else f"{stem}[{d}]"
            for stem in self.stems
            for d in range(columns)
        ]

    def center_edges(self, named: dict[str, Floats]) -> list[Floats]:
        """The values of each column at which the centre's equations change their form."""
        return [named["center"]]

    def center_psi(self, x: Floats, named: dict[str, Floats], above: list[Flags]) -> dict[str, Floats]:
        return {"center": _excess(above[0], 0.5)}

    def boundaries(self, x: Floats, theta: Floats) -> Floats:
        named = self._named(theta)
        edges = self.center_edges(named)
        if not self.scale:
            median, mad = named[self.median], QUARTILE * named["scale"]
            edges += [median] * (self.median != "center") + [median - mad, median + mad]
        return (x[:, None] - np.array(edges)).reshape(len(x), len(edges) * self.columns)

    def piece(self, x: Floats, theta: Floats, above: Flags) -> Floats:
        sides = np.hsplit(above, above.shape[1] // self.columns)
        psi = self.center_psi(x, self._named(theta), sides)
        if not self.scale:
            psi |= {self.median: _excess(sides[-3], 0.5), "scale": _excess(sides[-1] | ~sides[-2], 0.5)}
        return np.column_stack([psi[stem] for stem in self.stems])

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        """By forward differences. A column's parameters bear on no other, so a whole block moves at once."""
        above, blocks = self.boundaries(x, theta) > 0, []
        here, own = self.piece(x, theta, above), np.tile(np.eye(self.columns), (len(self.stems), 1))
        units = self.units(theta)
        for is_moved in np.repeat(np.eye(len(self.stems), dtype=np.bool_), self.columns, axis=1):
            ahead = theta
            for index in np.flatnonzero(is_moved).tolist():
                ahead = moved(ahead, index, SMOOTH_STEP * units[index])
            rises = weights @ (self.piece(x, ahead, above) - here)
            blocks.append(own * rises[:, None] / (ahead - theta)[is_moved])
        return np.hstack(blocks)

    def tuned_to(self, x: Floats) -> Self:
        tuned = copy.copy(self)
        tuned._x = x
        return tuned

    def start(self, fit: robfw.Fit) -> Floats:
        known = {"center": fit.parameters["centers"][0], "scale": fit.parameters["scale"]} | self._quantiles()
        return np.concatenate([known[stem] for stem in self.stems])

    def check(self, theta: Floats) -> None:
        if not (self._named(theta)["scale"] > 0).all():
            raise robfw.NotApplicable("over half of a column is tied, so its MAD is 0")

    def units(self, theta: Floats) -> Floats:
        return np.tile(self._named(theta)["scale"], len(self.stems))

    def report(self, theta: Floats) -> dict[str, float]:
        named = self._named(theta)
        return entries({"centers": named["center"][None], "scale": named["scale"]})

    def _quantiles(self) -> dict[str, Floats]:
        return {"median": np.median(self._x, axis=0)}

    def _named(self, theta: Floats) -> dict[str, Floats]:
        known = {"scale": np.full(self.columns, self.scale or 0.0)}
        return known | dict(zip(self.stems, theta.reshape(-1, self.columns), strict=True))


class MEquations(ColumnEquations):
    median = "median"

    def __init__(self, columns: int, scale: float | None, loss: Loss) -> None:
        super().__init__(columns, scale)
        self._loss = loss

    def center_edges(self, named: dict[str, Floats]) -> list[Floats]:
        return [named["center"] + side * self._loss.corner * named["scale"] for side in (-1, 1)]

    def center_psi(self, x: Floats, named: dict[str, Floats], above: list[Flags]) -> dict[str, Floats]:
        return {"center": self._loss.psi((x - named["center"]) / named["scale"], ~above[0], above[1])}


class TrimmedMeanEquations(ColumnEquations):
    """The mean of the winsorised rows, less what the two quantiles add to it."""

    median = "median"

    def __init__(self, columns: int, scale: float | None, trim: float) -> None:
        self.trim, self.further = trim, ("lower", "upper") if trim else ()
        super().__init__(columns, scale)

    def center_edges(self, named: dict[str, Floats]) -> list[Floats]:
        return [named[stem] for stem in self.further or ["center"]]

    def center_psi(self, x: Floats, named: dict[str, Floats], above: list[Flags]) -> dict[str, Floats]:
        offsets = x - named["center"]
        if not self.trim:
            return {"center": offsets}
        lower, upper = (named[stem] - named["center"] for stem in self.further)
        winsorised = np.where(above[1], upper, np.where(above[0], offsets, lower))
        return {
            "center": winsorised - self.trim * (lower + upper),
            "lower": _excess(above[0], 1 - self.trim),
            "upper": _excess(above[1], self.trim),
        }

    def _quantiles(self) -> dict[str, Floats]:
        lower, upper = np.quantile(self._x, [self.trim, 1 - self.trim], axis=0, method="nearest")
        return super()._quantiles() | {"lower": lower, "upper": upper}
