"""Which columns are linear functions of those before them. R calls their terms aliased."""

import numpy as np
from numpy.typing import NDArray

from robfw import Floats

_TOLERANCE = 1e-7  # R's: the share of a column's length that the earlier columns must leave unexplained
_ROUNDING = 1e-13  # likewise, of its length before it is centred
_CLEARLY_APART = 1e-4  # the least such share that a Gram matrix shows reliably


class Aliases:
    """`kept` are the other columns. With an `intercept`, a column of ones comes before them all.

    Unlike R, it drops no column merely for lying far from 0, or for a gross outlier in one row.
    """

    def __init__(self, x: Floats, intercept: bool) -> None:
        self._intercept, self.kept = intercept, list(range(x.shape[1]))
        self._relations: Floats | None = None
        if not x.shape[1] or _are_clearly_independent(x, intercept):
            return
        self._origin = np.median(x, axis=0) * intercept
        sizes = (np.abs(column - origin) for column, origin in zip(x.T, self._origin, strict=True))
        self._units = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in sizes])
        self._units = np.maximum(self._units, np.abs(self._origin) * _ROUNDING / _TOLERANCE)
        triangle = np.asarray(np.linalg.qr(rows := self._balanced(x), mode="r"))
        least = _TOLERANCE * np.linalg.norm(triangle, axis=0)
        least[intercept:] += _ROUNDING * np.abs(self._origin) / self._units * np.linalg.norm(rows[:, 0])
        basis, kept = triangle[:, :0], list[int]()
        for d, rest in enumerate(triangle.T):
            for _ in range(2):  # Gram-Schmidt, of which twice is enough
                rest = rest - basis @ (rest @ basis)
            if (length := np.linalg.norm(rest)) > least[d]:
                basis, kept = np.column_stack([basis, rest / length]), [*kept, d]
        self.kept = [d - intercept for d in kept[intercept:]]
        self._relations = np.eye(triangle.shape[1])
        self._relations[kept] -= np.linalg.lstsq(triangle[:, kept], triangle)[0]

    def are_broken_by(self, x: Floats) -> NDArray[np.bool_]:
        """Which new rows' predictions would depend on the choice of the columns to drop."""
        if self._relations is None:
            return np.zeros(len(x), dtype=bool)
        return np.asarray(np.abs(self._balanced(x) @ self._relations).max(axis=1) > _CLEARLY_APART)

    def _balanced(self, x: Floats) -> Floats:
        """No entry is then over 1. Scaling a row changes no relation between the columns."""
        rows = np.hstack([np.ones((len(x), int(self._intercept))), (x - self._origin) / self._units])
        rows /= np.abs(rows).max(axis=1, keepdims=True, initial=1)
        return rows


@np.errstate(all="ignore")
def _are_clearly_independent(x: Floats, intercept: bool) -> bool:
    origin = x.mean(axis=0) * intercept
    gram = (centred := x - origin).T @ centred
    try:
        unexplained = np.diag(np.linalg.cholesky(gram))
    except np.linalg.LinAlgError:
        return False
    least = _CLEARLY_APART * np.sqrt(np.diag(gram)) + _TOLERANCE * np.abs(origin) * np.sqrt(len(x))
    return bool((unexplained > least).all())
