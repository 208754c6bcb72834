"""Distributions with discrete columns, such as a factor's dummies or a binary response."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats
from robfw_builtin.distributions import Singular, by_importance
from robfw_builtin.numerics.quadrature import in_cube

_PILOT_NODES = 1024  # for the centre and scatter, which need only be rough
_LEAST_VARIANCE = 1e-6  # added for each new column, since a full set of dummies has a singular scatter


class WithLevels(Singular):
    """The rows of another distribution, with further columns that take one of a few levels.

    Parameters
    ----------
    part
        The distribution of the other columns.
    levels
        The new columns' values at each level: `[0, 1]` for a binary column, `[[0, 0], [1, 0], [0, 1]]` for
        the dummies of a factor with three levels, or `range(30)` for a count.
    chances
        Of each level: a list, or a function that gives an (n, levels) array for n rows of `part`.
    first
        Whether the new columns come before the others, and not after them.
    """

    def __init__(
        self,
        part: robfw.Distribution,
        levels: ArrayLike,
        chances: ArrayLike | Callable[[Floats], ArrayLike],
        *,
        first: bool = False,
    ) -> None:
        self._part, self._chances, self._first = part, chances, first
        self._levels = robfw.Sample(x=levels).x
        points, weights = self.from_cube(in_cube(_PILOT_NODES, len(part.center) + 1, 0))
        # In the other columns, moments may not exist. Their own centre and scatter stand in for those.
        is_new = self._joined(np.zeros((1, len(part.center))), np.ones((1, self._levels.shape[1])))[0] > 0
        center, scatter = np.average(points, axis=0, weights=weights), np.diag(_LEAST_VARIANCE * is_new)
        scatter[np.ix_(is_new, is_new)] += np.cov(points[:, is_new].T, aweights=weights, bias=True)
        center[~is_new], scatter[np.ix_(~is_new, ~is_new)] = part.center, part.root @ part.root.T
        super().__init__(center=center, scatter=scatter, tail=part.tail)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Each node of the other columns comes at every level, so the levels add no numerical error."""
        part, uniform = self._part, uniform[:, : len(self._part.center) + 1]
        if (atoms := part.atoms()) is None:
            points, weights = part.from_cube(uniform) or by_importance(part, uniform)
        else:  # repeated, since callers draw from these nodes without putting any back
            points = np.tile(atoms, (-(-len(uniform) // len(atoms)), 1))
            weights = np.ones(len(points))
        points, weights, count = points[weights > 0], weights[weights > 0], len(self._levels)
        given = np.asarray(self._chances(points) if callable(self._chances) else self._chances, dtype=float)
        if given.shape not in ((count,), (len(points), count)) or not (given >= 0).all():
            raise robfw.InputError(f"chances must give each row {count} numbers that are not negative")
        if not np.allclose(given.sum(axis=-1), 1, atol=1e-3):
            raise robfw.InputError("the chances of the levels must sum to 1")
        rows = self._joined(np.repeat(points, count, axis=0), np.tile(self._levels, (len(points), 1)))
        return rows, (weights[:, None] * given).ravel()

    def _joined(self, others: Floats, new: Floats) -> Floats:
        return np.hstack([new, others] if self._first else [others, new])


class Flipped(Singular):
    """Another distribution, with 0 and 1 swapped in its last column."""

    def __init__(self, part: robfw.Distribution) -> None:
        super().__init__(center=flipped(part.center), scatter=part.root @ part.root.T, tail=part.tail)
        self._part = part

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        points, weights = self._part.from_cube(uniform) or by_importance(self._part, uniform)
        return flipped(points), weights

    def atoms(self) -> Floats | None:
        return None if (rows := self._part.atoms()) is None else flipped(rows)


def flipped(rows: Floats) -> Floats:
    return np.concatenate([rows[..., :-1], 1 - rows[..., -1:]], axis=-1)
