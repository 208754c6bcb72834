"""Weighted points that stand for a distribution: randomised quasi-Monte Carlo."""

import functools
import weakref

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Elliptical, by_importance
from robfw_builtin.numerics.quadrature import in_cube
from robfw_builtin.numerics.sphere import MOST_DIMENSIONS, over_sphere

_POOL = 1 << 15
_LEAST_SHELLS = 16
_INNERMOST, _OUTERMOST = -2.0, 2.4  # of the steps, beyond which a Normal's fourth moment has under 1e-5

_latest: weakref.WeakKeyDictionary[robfw.Distribution, tuple[tuple[int, int], tuple[Floats, Floats]]]
_latest = weakref.WeakKeyDictionary()  # a solver asks for the same nodes again and again


def nodes(part: robfw.Distribution, size: int, seed: int) -> tuple[Floats, Floats]:
    """Points, and positive weights that sum to 1. `size` is a power of 2."""
    if (atoms := part.atoms()) is not None:
        return atoms, np.full(len(atoms), 1 / len(atoms))
    if part not in _latest or _latest[part][0] != (size, seed):
        uniform = in_cube(size, len(part.center) + 1, seed)
        points, weights = part.from_cube(uniform) or by_importance(part, uniform)
        if not 0 < weights.sum() < np.inf:
            raise robfw.InputError(
                f"the density of {type(part).__name__} is 0 or undefined around its center"
            )
        used = weights > 0
        _latest[part] = (size, seed), (points[used], weights[used] / weights.sum())
    return _latest[part][1]


def nodes_by_column(part: robfw.Distribution, size: int, seed: int) -> tuple[Floats, Floats]:
    """Like `nodes`, but a Normal's columns are each spread evenly, which suits a psi that has them apart."""
    from scipy import special

    if not isinstance(part, Elliptical) or part.df is not None:
        return nodes(part, size // 2, seed)
    standard = special.ndtri(in_cube(size, len(part.center), seed))
    return part.center + standard @ part.root.T, np.full(size, 1 / size)


def nodes_in_shells(part: robfw.Distribution, size: int, seed: int) -> tuple[Floats, Floats]:
    """Like `nodes`, but with a Normal's fourth moments. It has few radii, so it suits only a smooth psi."""
    if not isinstance(part, Elliptical) or part.df is not None or not 3 < len(part.center) <= MOST_DIMENSIONS:
        return nodes(part, size, seed)
    standard, weights = _shells(2 * size, len(part.center), seed)
    return part.center + standard @ part.root.T, weights


@functools.lru_cache(maxsize=1)
def _shells(count: int, columns: int, seed: int) -> tuple[Floats, Floats]:
    """One design at each radius. The radii are even steps from a random start, in a tanh-sinh rule."""
    from scipy import special

    each = len(over_sphere(1, columns, seed)[0])
    shells = max(_LEAST_SHELLS, count // each)
    towards, weights = over_sphere(shells * each, columns, seed)
    shares = (np.arange(shells) + np.random.default_rng(seed).random()) / shells
    steps = np.repeat(_INNERMOST + (_OUTERMOST - _INNERMOST) * shares, each)
    beyond = special.expit(-np.pi * np.sinh(steps))
    weights = weights * beyond * (1 - beyond) * np.cosh(steps)
    return np.sqrt(special.chdtri(columns, beyond))[:, None] * towards, weights / weights.sum()


def pilot_samples(population: robfw.Population, rows: int, count: int) -> list[Floats]:
    """Samples with each part in its exact share. A part too rare for one row is in every other sample."""
    rng = np.random.default_rng(0)
    pools = [nodes(part, max(_POOL, 1 << (4 * rows).bit_length()), 0) for part in population.parts]
    samples = []
    for index in range(count):
        sizes = np.maximum((population.weights * rows + 1e-9).astype(int), (index + 1) % 2)
        sizes[sizes.argmax()] += rows - sizes.sum()
        drawn = [
            points[rng.choice(len(points), size, replace=len(points) < 4 * size, p=weights)]
            for (points, weights), size in zip(pools, sizes, strict=True)
        ]
        samples.append(np.concatenate(drawn))
    return samples
