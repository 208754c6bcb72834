"""Nested subsamples: search on few rows, and refine on more and more (Rousseeuw and Van Driessen 1999)."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from robfw import Ints

Sample = TypeVar("Sample")
Solution = TypeVar("Solution")

_GROWTH = 8  # from one subsample to the next, so that all but the whole sample cost a seventh of it


def through_subsamples(
    sample: Sample,
    rows: int,
    smallest: int,
    *,
    take: Callable[[Sample, Ints], Sample],
    solve: Callable[[Sample], Solution],
    refine: Callable[[Solution, Sample, Sample], Solution],
    rng: np.random.Generator,
    growth: float = _GROWTH,
) -> Solution:
    """Solve the least of nested subsamples, and carry the solution up to the whole sample.

    Parameters
    ----------
    sample, rows
        Whatever holds the rows, and their number.
    smallest
        The fewest rows to search on. A sample of at most twice as many is solved as it is.
    take
        Gives the subsample with the rows at these places, which are in order.
    solve
        Searches a sample from scratch.
    refine
        From a subsample's solution, that subsample and the sample that it came from, solves the last.
    growth
        The greatest ratio of one size to the next. With infinity there is one subsample.
    """
    if rows <= 2 * smallest:
        return solve(sample)
    size = max(int(rows / growth), smallest)
    part = take(sample, stratified_rows(rows, size, rng))
    rough = through_subsamples(
        part, size, smallest, take=take, solve=solve, refine=refine, rng=rng, growth=growth
    )
    return refine(rough, part, sample)


def stratified_rows(rows: int, size: int, rng: np.random.Generator) -> Ints:
    """A random place in each of `size` equal runs. So among sorted rows a point mass gets its share."""
    edges = np.arange(size + 1) * rows // size
    return rng.integers(edges[:-1], edges[1:])
