"""The rows as the kernels take them, with the arrays that a weighted fit writes."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.arrays import aligned, on_cache_line, padded_length
from robfw_builtin.numerics.lanes import CACHE_LINE

_MIN_ALIGNED_ROWS = 200  # for fewer, finding a cache line takes longer than it saves


class Workspace(NamedTuple):
    """Each column is one array, padded with zeros to fill the last vector register."""

    n: int  # the rows to choose from. Any after these keep their weights, which are 0 in the padding.
    carriers: int  # the leading columns: all of them, or all but a response
    min_pivot_ratio: float  # of D_j to G_jj. Below it the normal equations give way to elimination.
    rounding: float  # a difference is 0 if it is at most this share of the largest term that it came from
    columns: Floats
    origin_sizes: Floats  # by column: what centring took off, whose rounding is still in the entries
    costs: Floats  # by row
    cost_bits: Ints  # the same as integers, which sort alike. Numba takes most of a second to compile a view.

    # The normal equations, as inverse @ gram @ inverse.T = diag(diagonal).
    gram: Floats
    inverse: Floats  # row j takes from column j its regression on the earlier ones
    diagonal: Floats  # the weighted sum of squares that this leaves, or 0 for a dependent column

    # Gaussian elimination, as columns.T = reduced[order].T @ pivots for the carriers.
    reduced: Floats
    magnitudes: Floats  # for each entry of `reduced`, the largest term that it came from
    pivots: Floats  # [step, column]: the pivot rows
    basis: Ints  # each step's row, or -1 if none is left outside the span of the earlier ones
    order: Ints  # each step's column
    layer: Floats  # one layer of the response, and its magnitudes
    plane: Floats  # the coefficients of the hyperplane through the basis; those of a layer; their magnitudes


def make_workspace(
    columns: Floats, n: int, carriers: int, min_pivot_ratio: float, rounding: float, origin_sizes: Floats
) -> Workspace:
    """`columns` must come from `padded`."""
    width = len(columns)
    length = columns.shape[1]
    memory = np.empty((2 * width + 3) * length + CACHE_LINE)  # most fits never touch most of it
    by_row = (on_cache_line(memory) if n >= _MIN_ALIGNED_ROWS else memory[CACHE_LINE:]).reshape(-1, length)
    return Workspace(
        n,
        carriers,
        min_pivot_ratio,
        rounding,
        columns,
        origin_sizes,
        costs=by_row[-1],
        cost_bits=by_row[-1].view(np.int64),
        gram=np.zeros((width, width)),
        inverse=np.zeros((width, width)),
        diagonal=np.zeros(width),
        reduced=by_row[:width],
        magnitudes=by_row[width:-3],
        pivots=np.zeros((width, width)),
        basis=np.arange(width),
        order=np.arange(width),
        layer=by_row[-3:-1],
        plane=np.zeros((3, width)),
    )


def workspace_like(other: Workspace, columns: Floats, min_pivot_ratio: float) -> Workspace:
    """For other rows of the same columns."""
    width, n = columns.shape
    filled = padded(width, n)
    filled[:, :n] = columns
    return make_workspace(filled, n, other.carriers, min_pivot_ratio, other.rounding, other.origin_sizes)


def zero_weights(work: Workspace, count: int) -> Floats:
    return np.zeros((count, work.columns.shape[1]))


def padded(width: int, n: int) -> Floats:
    """Columns of zeros for n rows."""
    shape = width, padded_length(n)
    return aligned(math.prod(shape)).reshape(shape) if n >= _MIN_ALIGNED_ROWS else np.zeros(shape)
