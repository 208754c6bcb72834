"""Least squares on a small and ordinary sample, where setting up a `Design` would take most of the time.

It is the modified Gram-Schmidt process on [1, X, y], less the first row. What it leaves of y is the residual.
"""

import math

from robfw import Floats
from robfw_builtin.numerics.compiled import kernel, reduction

MOST_CELLS = 2**17
"""So many stay in the cache. With more, a `Design`'s Gram matrix is quicker."""

_LEAST_SHARE = 1e-5  # of a column's length that the earlier ones must leave, so that a fit keeps ten digits
_LEAST_OF_ORIGIN = 1e-10  # the same, of what centring took off: what is left must be more than its rounding
_LEAST_LENGTH = 1e-100  # its square is well above underflow


@reduction
def _dot(one: Floats, other: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += one[i] * other[i]
    return total


@kernel
def orthogonalise(x: Floats, z: Floats) -> float:
    """The residual sum of squares, or 0 if digits would be lost, as beside collinear columns or far rows.

    For n rows and p columns, z is zeros of the shape (p + 1, n + p + 1). Each of its rows gets a column, and
    then minus the combination of [1, X, y] that it now is. The last ends in the intercept, slopes and -1.
    """
    n, p = x.shape
    for j in range(p + 1):
        column, origin = z[j], x[0, j - 1] if j else 0.0
        for i in range(n):
            column[i] = x[i, j - 1] - origin if j else 1.0
        least = _LEAST_SHARE * math.sqrt(_dot(column, column, n)) + _LEAST_OF_ORIGIN * abs(
            origin
        ) * math.sqrt(n)
        column[n + j] = -1.0
        for k in range(j):
            earlier = z[k]
            coefficient = _dot(column, earlier, n)
            for i in range(n + j):
                column[i] -= coefficient * earlier[i]
        squares = _dot(column, column, n)
        if not math.sqrt(squares) > least + _LEAST_LENGTH:
            return 0.0
        factor = 1 / math.sqrt(squares) if j < p else 1.0
        for i in range(n + j + 1):
            column[i] *= factor
    for j in range(p):
        z[p, n] -= z[p, n + 1 + j] * x[0, j]
    return squares
