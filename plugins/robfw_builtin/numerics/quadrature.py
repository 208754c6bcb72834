"""Rules of integration: on an interval, on the whole line, around a circle and in a cube."""

import functools

import numpy as np

from robfw import Floats


@functools.cache
def gauss_legendre(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    places, weights = np.polynomial.legendre.leggauss(count)
    return (places + 1) / 2, weights / 2


def sinh_sinh(steps: Floats) -> tuple[Floats, Floats]:
    """A map and its derivative, under which even steps stay even near 0 and grow doubly exponentially."""
    inner = np.sinh(steps)
    outer = np.sinh(inner)
    return outer, np.sqrt((1 + inner**2) * (1 + outer**2))


def inverse_sinh_sinh(places: Floats) -> Floats:
    return np.asarray(np.arcsinh(np.arcsinh(places)))


def around_circle(count: int, focus: complex, seed: int) -> tuple[Floats, Floats]:
    """Unit vectors and relative weights: equal steps from a random start, crowded by a Möbius map.

    They crowd towards `focus`, the more the nearer it is to the unit circle, within which it lies.
    """
    even = np.exp(2j * np.pi * ((np.arange(count) + np.random.default_rng(seed).random()) / count))
    crowded = (even + focus) / (1 + focus.conjugate() * even)
    return np.column_stack([crowded.real, crowded.imag]), np.abs(1 + focus.conjugate() * even) ** -2.0


def in_cube(count: int, columns: int, seed: int) -> Floats:
    """Scrambled Sobol points. `count` is a power of 2."""
    from scipy.stats import qmc

    # The offset keeps every number off 0, where a quantile is infinite.
    return np.asarray(qmc.Sobol(columns, seed=seed).random(count) + 2.0**-31)
