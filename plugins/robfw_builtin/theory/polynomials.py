"""Few nodes that integrate a polynomial psi exactly. Evaluating psi is the chief cost in many columns."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Elliptical
from robfw_builtin.numerics.sphere import over_sphere

_AGREEING = 1e-9  # the relative error in a moment, above which rounding has spoilt a Gauss rule


class Polynomial:
    """Marks an estimating function whose psi and loss are polynomials in x, between any boundaries."""

    degree = 2


def nodes_for_quadratic(part: robfw.Distribution, seed: int) -> tuple[Floats, Floats] | None:
    """The centre and one sphere, with a Normal's or a t's moments up to the fifth. None for other parts."""
    if not isinstance(part, Elliptical) or part.tail <= 4:
        return None
    p = len(part.center)
    second = p / (1 - 2 / part.tail)  # the means of the radius to these powers
    fourth = second * (p + 2) / (1 - 4 / part.tail)
    towards, weights = over_sphere(1, p, seed)
    offsets, share = np.sqrt(fourth / second) * towards @ part.root.T, second**2 / fourth
    return (
        np.vstack([part.center, part.center + offsets]),
        np.append(1 - share, share * weights / weights.sum()),
    )


def condensed(places: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """Each row of nodes as a Gauss rule of `count`, which has the same moments below the order 2 `count`.

    The other entries get no mass. A row stays as it is if rounding spoils its rule, as in a very heavy tail.
    """
    totals = masses.sum(axis=1, keepdims=True)
    origins = np.take_along_axis(places, masses.argmax(axis=1)[:, None], axis=1)
    with np.errstate(all="ignore"):
        shares = masses / totals
        spreads = np.vecdot(shares, np.abs(places - origins))[:, None]
        standard = (places - origins) / spreads
        few, weights = _gauss_rules(standard, shares, count)
        is_exact, given, kept = np.ones(len(places), dtype=np.bool_), shares, weights
        for _ in range(2 * count):
            is_exact &= np.abs(kept.sum(axis=1) - given.sum(axis=1)) < _AGREEING * np.abs(given).sum(axis=1)
            given, kept = given * standard, kept * few
        places, masses = places.copy(), np.where(is_exact[:, None], 0.0, masses)
        places[is_exact, :count] = (origins + spreads * few)[is_exact]
        masses[is_exact, :count] = (totals * weights)[is_exact]
    return places, masses


def _gauss_rules(places: Floats, shares: Floats, count: int) -> tuple[Floats, Floats]:
    """The eigenvalues of the Jacobi matrix, and their weights (Golub and Welsch 1969).

    The matrix holds the recurrence of each row's orthonormal polynomials, which Stieltjes's procedure finds.
    """
    jacobi = np.zeros((len(places), count + 1, count))
    previous, current = np.zeros(places.shape), np.sqrt(shares)
    for j in range(count):
        following = places * current - previous
        jacobi[:, j, j] = np.vecdot(following, current)
        following -= jacobi[:, j, j, None] * current
        jacobi[:, j + 1, j] = np.sqrt(np.vecdot(following, following))
        previous, current = jacobi[:, j + 1, j, None] * current, following / jacobi[:, j + 1, j, None]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(jacobi), jacobi, 0.0)[:, :count])
    return values, np.square(vectors[:, 0])
