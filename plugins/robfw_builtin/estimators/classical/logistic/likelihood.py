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
_MOST_STEPS = 200  # a row at _FARTHEST takes 45 steps


class SeparationError(robfw.InputError):
    """The likelihood has no maximum, since the carriers tell some responses with certainty."""


def maximise(x: Floats, intercept: bool, weights: Floats | None) -> "Maximum":
    """For rows whose last column is the response."""
    weights = np.ones(len(x)) if weights is None else weights
    found = Maximum(x, intercept, weights, robust=True)
    if (
        found.odds[found.is_far] < _CERTAIN
    ).any():  # they do more than bound the slopes, so they set the units
        with contextlib.suppress(robfw.InputError):
            return Maximum(x, intercept, weights, robust=False)
    return found


class Maximum:
    """The `coefficients`, with any intercept first, and each row's log `odds` of its own response.

    `design` has a row for each coefficient, in standard units, and a column for each row of x, whose sign
    is turned if its response is 0. With `robust`, the bulk of the rows sets those units.
    """

    def __init__(self, x: Floats, intercept: bool, weights: Floats, *, robust: bool) -> None:
        self._x, self._intercept, self._weights = x, intercept, weights
        self.design = np.ones((x.shape[1] - 1 + intercept, len(x)))
        carriers, glance = self.design[intercept:], slice(None, None, 1 + len(x) // _GLANCE)
        carriers[:] = x[:, :-1].T
        centers = _medians(carriers[:, glance]) * intercept
        carriers -= centers[:, None]
        scales = _medians(np.abs(carriers[:, glance])) if robust else np.abs(carriers).max(axis=1)
        for index in np.flatnonzero(scales == 0):  # as for a dummy
            scales[index] = np.median(np.abs(each[each != 0])) if (each := carriers[index]).any() else 1.0
        carriers /= scales[:, None]
        self._to_original = np.diag(np.append(np.ones(int(intercept)), 1 / scales))
        self._to_original[: int(intercept), intercept:] = -centers / scales
        sizes = np.abs(self.design).max(axis=0).clip(min=1.0)
        self._sizes, self.is_far = sizes.clip(max=_FARTHEST), sizes > _FARTHEST
        self.design *= (2 * x[:, -1] - 1) * (self._sizes / sizes)
        theta, self.odds = self._climb()
        self.coefficients = self._to_original @ theta

    def log_likelihood(self) -> float:
        return -self._loss(self.odds)

    def inverse_information(self) -> Floats:
        root = self._to_original @ np.linalg.inv(self._misses_and_root(self.odds)[1])
        return np.asarray(root @ root.T)

    def influences(self) -> Floats:
        """Each row's score, times the inverse of the information."""
        misses, root = self._misses_and_root(self.odds)
        inverse = np.linalg.inv(root)
        return np.asarray((self.design * misses).T @ inverse @ (self._to_original @ inverse).T)

    def _climb(self) -> tuple[Floats, Floats]:
        """The coefficients in standard units, and the rows' log odds."""
        theta, odds = np.zeros(len(self.design)), np.zeros(len(self._x))
        loss = math.inf  # the information is greatest at 0, so the first step gains
        for number in range(_MOST_STEPS):
            misses, root = self._misses_and_root(odds)
            if not number and _is_dependent(root, _WELL_POSED).any():
                self._require_full_rank()
            inverse = np.linalg.inv(root)
            step = inverse @ (self.design @ misses @ inverse)
            rises = step @ self.design
            largest = np.abs(rises).max()
            if largest < 1 and (np.abs(rises) <= _SETTLED * (1 + np.abs(odds))).all():
                return theta + step, odds + rises
            margins = rises / self._sizes
            if margins.min() >= -_TIED * margins.max():
                raise SeparationError(self._separation(step, margins > _TIED * margins.max()))
            while largest > 1:  # so does one that changes no log odds by more than 1
                if (after := self._loss(odds + rises)) <= loss * (1 + _ROUNDING):
                    loss = after
                    break
                step, rises, largest = step / 2, rises / 2, largest / 2
            theta, odds = theta + step, odds + rises
        raise SeparationError("the responses are separated, or so nearly that the slopes do not settle")

    def _loss(self, odds: Floats) -> float:
        return float(self._weights @ (np.log1p(np.exp(-np.abs(odds))) - odds.clip(max=0)))

    def _misses_and_root(self, odds: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted chance of the other response, and the information's triangular root."""
        against = np.exp(-odds.clip(-600, 600))
        own = 1 / (1 + against)
        misses = self._weights * against * own
        return misses, _triangle(self.design * np.sqrt(misses * own))

    def _require_full_rank(self) -> None:
        """With the rows at like lengths, since a far one makes any columns look alike."""
        if (dependent := _is_dependent(_triangle(self.design / self._sizes), _COLLINEAR)).any():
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
    return np.partition(rows, middle := (rows.shape[1] - 1) // 2, axis=1)[:, middle]


def _is_dependent(root: Floats, share: float) -> NDArray[np.bool_]:
    """Which columns have no more than this share of their length outside the span of those before."""
    return np.asarray(np.square(root.diagonal()) <= share**2 * np.square(root).sum(axis=0))


def _triangle(rows: Floats) -> Floats:
    """An upper triangle R with R'R = rows @ rows.T: by Cholesky, or by QR where that would lose digits."""
    with contextlib.suppress(np.linalg.LinAlgError):
        root = np.asarray(np.linalg.cholesky(rows @ rows.T).T, dtype=np.float64)
        if not _is_dependent(root, _WELL_POSED).any():
            return root
    return np.asarray(np.linalg.qr(rows.T, mode="r"))
