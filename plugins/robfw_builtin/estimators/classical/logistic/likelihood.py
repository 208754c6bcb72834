"""The maximum of the logistic likelihood by Newton's method, or the proof that there is none.

There is none just if the responses are separated: if some direction raises the log odds of no 0, lowers
those of no 1, and changes some (Albert and Anderson 1984). Newton's steps then tend to such a direction,
so each step is tested for being one.
"""

import contextlib
import math

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.moments import cholesky, lapack, ones

_GLANCE = 255  # rows that give the columns' rough centres and scales
# In those scales. A row farther out only holds the slopes to one side of a hyperplane. It does that to eight
# digits from here, where its own log odds still have some.
_FARTHEST = 1e9
_CERTAIN = 7.0  # the log odds of its own response that such a row has at the least
_COLLINEAR = 1e-7  # of a column's length, as in R's lm
_WELL_POSED = 1e-4  # likewise: above it the normal equations keep half their digits
_SETTLED = 1e-6  # a relative step in the log odds, after which the error is about its square
_TIED = 1e-8  # of a direction's greatest margin: a row that is so little on the wrong side is on its edge
_ROUNDING = 1e-12  # of the loss
_SURE = 600.0  # log odds whose exponential is still in range
_LONGEST_FIRST_STEP = 1.8  # in Newton's. The information is greatest at 0, so any under 2 gains.
_MOST_STEPS = 200  # a row at _FARTHEST takes 45 steps


class SeparationError(robfw.InputError):
    """The likelihood has no maximum, since the carriers tell some responses with certainty."""


def maximise(x: Floats, intercept: bool, weights: Floats | None) -> "Maximum":
    """For rows whose last column is the response."""
    found = Maximum(x, intercept, weights, robust=True)
    # Far rows that do more than bound the slopes must set the units.
    if found.is_far is not None and (found.odds[found.is_far] < _CERTAIN).any():
        with contextlib.suppress(robfw.InputError):
            return Maximum(x, intercept, weights, robust=False)
    return found


class Maximum:
    """The `coefficients`, with any intercept first, and each row's log `odds` of its own response.

    `design` has a row for each coefficient, in standard units, and a column for each row of x, whose sign
    is turned if its response is 0. With `robust`, the bulk of the rows sets those units.
    """

    def __init__(self, x: Floats, intercept: bool, weights: Floats | None, *, robust: bool) -> None:
        self._x, self._intercept, self._weights = x, intercept, ones(len(x)) if weights is None else weights
        self.design = np.empty((x.shape[1] - 1 + intercept, len(x)))
        self.design[0] = 1.0
        carriers, glance = self.design[intercept:], slice(None, None, 1 + len(x) // _GLANCE)
        carriers[:] = x[:, :-1].T
        if intercept:
            self._centers = _medians(carriers[:, glance].copy())
            carriers -= self._centers[:, None]
        scales = _medians(np.abs(carriers[:, glance])) if robust else np.abs(carriers).max(axis=1)
        for index in np.logical_not(scales).nonzero()[0]:  # as for a dummy
            sizes = np.abs((each := carriers[index])[each != 0])
            scales[index] = _medians(sizes[None])[0] if len(sizes) else 1.0
        carriers /= scales[:, None]
        self._scales, signs = scales, 2.0 * x[:, -1] - 1.0
        self._sizes = np.maximum.reduce(np.abs(self.design), initial=1.0)
        self._longest, self.is_far = float(self._sizes[self._sizes.argmax()]), None
        if self._longest > _FARTHEST:
            self.is_far, shortened = self._sizes > _FARTHEST, self._sizes.clip(max=_FARTHEST)
            signs, self._sizes = signs * (shortened / self._sizes), shortened
        self.design *= signs
        theta, self.odds = self._climb()
        self.coefficients = self._in_original_units(theta)

    def log_likelihood(self) -> float:
        return -self._loss(self.odds)

    def inverse_information(self) -> Floats:
        root = self._in_original_units(np.linalg.inv(self._misses_and_root(self.odds)[1]))
        return np.asarray(root @ root.T)

    def influences(self) -> Floats:
        """Each row's score, times the inverse of the information."""
        misses, root = self._misses_and_root(self.odds)
        inverse = np.linalg.inv(root)
        return np.asarray((self.design * misses).T @ inverse @ self._in_original_units(inverse).T)

    def _in_original_units(self, theta: np.ndarray) -> Floats:
        """Coefficients, or each column of them."""
        found = theta.copy()
        found[self._intercept :].T[:] /= self._scales
        if self._intercept:
            found[0] -= self._centers.dot(found[1:])
        return found

    def _climb(self) -> tuple[Floats, Floats]:
        """The coefficients in standard units, and the rows' log odds."""
        theta, odds = np.zeros(len(self.design)), np.zeros(len(self._x))
        loss, reach = math.inf, 0.0  # no log odds are greater than the reach
        for number in range(_MOST_STEPS):
            misses, root = self._misses_and_root(odds, reach, is_first=not number)
            step = lapack().dpotrs(root, gradient := self.design.dot(misses))[0]
            if not number:  # as in discriminant analysis, it is divided by 1 - R^2 of the responses' signs
                step /= max(1 - float(step.dot(gradient) / misses.sum()) / 2, 1 / _LONGEST_FIRST_STEP)
            rises = step.dot(self.design)
            least, greatest = rises.item(rises.argmin()), rises.item(rises.argmax())
            largest = max(-least, greatest)
            if largest <= _SETTLED or (
                largest < min(_SETTLED * (1 + reach), 1)
                and (np.abs(rises) <= _SETTLED * (1 + np.abs(odds))).all()
            ):
                return theta + step, odds + rises
            if least >= -_TIED * greatest * self._longest:  # or else no size can excuse the least
                margins = rises / self._sizes
                if margins.min() >= -_TIED * margins.max():
                    raise SeparationError(self._separation(step, margins > _TIED * margins.max()))
            while largest > 1:  # a step that changes no log odds by more is sure to gain
                if (after := self._loss(odds + rises)) <= loss * (1 + _ROUNDING):
                    loss = after
                    break
                step, rises, largest = step / 2, rises / 2, largest / 2
            theta += step
            odds += rises
            reach += largest
        raise SeparationError("the responses are separated, or so nearly that the slopes do not settle")

    def _loss(self, odds: Floats) -> float:
        return float(self._weights.dot(np.logaddexp(0.0, -odds)))

    def _misses_and_root(
        self, odds: Floats, reach: float = math.inf, *, is_first: bool = False
    ) -> tuple[Floats, Floats]:
        """Each row's weighted chance of the other response, and the information's triangular root."""
        for_own = np.exp(odds if reach < _SURE else odds.clip(-_SURE, _SURE))
        misses = self._weights / (total := for_own + 1.0)
        root, is_well_posed = _triangle(self.design * np.sqrt(misses * for_own / total))
        if is_first and not is_well_posed:
            self._require_full_rank()
        return misses, root

    def _require_full_rank(self) -> None:
        """With the rows at like lengths, since a far one makes any columns look alike."""
        if (dependent := _is_dependent(_triangle(self.design / self._sizes)[0], _COLLINEAR)).any():
            name = robfw.column_name(int(dependent.argmax()) - self._intercept)
            raise robfw.InputError(
                f"the carriers are collinear: {name} is constant, or follows from those before it. Drop it."
            )

    def _separation(self, step: Floats, is_certain: NDArray[np.bool_]) -> str:
        if np.ptp(self._x[:, -1]) == 0:
            return f"the response is {self._x[0, -1]:g} in every row, so its log odds are infinite"
        sizes = np.abs(step[self._intercept :])
        names = [robfw.column_name(d) for d in np.flatnonzero(sizes > _WELL_POSED * sizes.max()).tolist()]
        by = names[0] if len(names) == 1 else f"a combination of {', '.join(names)}"
        return (
            f"the responses are separated: {by} tells {is_certain.sum()} of the {len(is_certain)} with "
            "certainty, so the likelihood has no maximum and a slope would be infinite. Drop such a carrier, "
            "merge rare levels, or use a penalised method."
        )


def _medians(rows: Floats) -> Floats:
    """It sorts the rows in place."""
    rows.sort()
    return rows[:, (rows.shape[1] - 1) // 2]


def _is_dependent(root: Floats, share: float) -> NDArray[np.bool_]:
    """Which columns have no more than this share of their length outside the span of those before."""
    return np.asarray(np.square(root.diagonal()) <= share**2 * np.square(root).sum(axis=0))


def _triangle(rows: Floats) -> tuple[Floats, bool]:
    """An upper triangle R with R'R = rows @ rows.T, and whether that was well posed. If not, R is from QR."""
    root = cholesky(rows.dot(rows.T), _WELL_POSED**2)
    return (np.asarray(np.linalg.qr(rows.T, mode="r")), False) if root is None else (root, True)
