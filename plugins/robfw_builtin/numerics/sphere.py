"""Randomised rules of integration over the unit sphere in three or more dimensions."""

import functools
import itertools
import math

import numpy as np

from robfw import Floats

MOST_DIMENSIONS = 20  # a design has about 1,000 points there, and doubles with every few more


def over_sphere(count: int, dimensions: int, seed: int) -> tuple[Floats, Floats]:
    """About so many unit vectors, and their relative weights.

    Beyond three dimensions they are whole copies of a design, each turned at random (Genz and Monahan 1998).
    That is exact for the fourth moments, which carry most of a covariance's error.
    """
    points, weights = _spiral(count) if dimensions == 3 else _design(dimensions)
    copies = math.ceil(count / len(points))
    normal = np.random.default_rng(seed).normal(size=(copies, dimensions, dimensions))
    rotations, triangles = np.linalg.qr(normal)
    rotations *= np.sign(np.diagonal(triangles, axis1=1, axis2=2))[:, None]  # which makes them uniform
    return (points @ rotations).reshape(-1, dimensions), np.tile(weights, copies)


def _spiral(count: int) -> tuple[Floats, Floats]:
    """Fibonacci's spiral, in opposite pairs."""
    steps = np.arange(count // 2)
    heights, angles = (2 * steps + 1) / len(steps) - 1, steps * math.pi * (3 - math.sqrt(5))
    widths = np.sqrt(1 - heights**2)
    points = np.column_stack([widths * np.cos(angles), widths * np.sin(angles), heights])
    return np.concatenate([points, -points]), np.ones(2 * len(points))


@functools.cache
def _design(dimensions: int) -> tuple[Floats, Floats]:
    """The axes and some corners of a cube, with positive weights that are exact to degree 5.

    The corners are a fractional factorial design, in which no product of four signs or fewer is constant.
    """
    words: list[int] = []
    taken = {0}
    while len(words) < dimensions:
        word = next(each for each in itertools.count() if each not in taken)
        pairs = itertools.combinations_with_replacement([0, *words], 2)
        taken |= {word ^ one ^ other for one, other in pairs}
        words.append(word)
    runs = np.arange(1 << words[-1].bit_length())
    signs = (-1.0) ** np.bitwise_count(runs[:, None] & np.array(words))
    corners = np.unique(np.concatenate([signs, -signs]), axis=0) / math.sqrt(dimensions)
    weights = np.append(np.ones(2 * dimensions), np.full(len(corners), dimensions**2 / len(corners)))
    return np.concatenate([np.eye(dimensions), -np.eye(dimensions), corners]), weights
