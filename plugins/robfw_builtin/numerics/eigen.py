"""Eigenvalues and eigenvectors of eight small covariance matrices at once, one in each narrow lane.

It is Householder's reduction followed by the QL method. Every lane takes the same steps, so eight cost no
more than one. Errors are about 1e-16 of a matrix's trace.
"""

from robfw import Floats
from robfw_builtin.numerics.compiled import vectorised
from robfw_builtin.numerics.lanes import get, greater, if_less, narrow, put, root, summed, with_sign

_NEGLIGIBLE = 1e-200  # a square this small, beside a trace of 1, counts as 0
_CONVERGED = 1e-30  # the square of an entry off the diagonal
_MAX_STEPS = 30  # for one eigenvalue, as in EISPACK: two or three are usual
_LEAST_TRACE = 1e-300  # so that a matrix of zeros can be scaled


@vectorised
def _reflect(matrix: Floats, axes: Floats, values: Floats, beside: Floats, i: int) -> None:
    """Clear row i beyond the entry next to the diagonal, which goes to `beside`. The row keeps the mirror."""
    p, mirror = len(values), i * len(values)
    square, lead = narrow(0.0), get(matrix, mirror + i + 1)
    for d in range(i + 1, p):
        square += get(matrix, mirror + d) * get(matrix, mirror + d)
    length = with_sign(root(square), lead)
    factor = if_less(square, _NEGLIGIBLE, 0.0, narrow(1.0) / (square + lead * length))
    put(matrix, mirror + i + 1, lead + length)
    put(beside, i, length * -1.0)

    overlap = narrow(0.0)
    for d in range(i + 1, p):
        image = narrow(0.0)
        for e in range(i + 1, p):
            image += get(matrix, d * p + e) * get(matrix, mirror + e)
        put(values, d, image * factor)
        overlap += image * factor * get(matrix, mirror + d)
    for d in range(i + 1, p):
        put(values, d, get(values, d) - overlap * factor * 0.5 * get(matrix, mirror + d))
    for d in range(i + 1, p):
        one, other = get(matrix, mirror + d), get(values, d)
        for e in range(i + 1, p):
            entry = get(matrix, d * p + e) - one * get(values, e) - other * get(matrix, mirror + e)
            put(matrix, d * p + e, entry)
    for e in range(1, p):
        along = narrow(0.0)
        for d in range(i + 1, p):
            along += get(axes, d * p + e) * get(matrix, mirror + d)
        along *= factor
        for d in range(i + 1, p):
            put(axes, d * p + e, get(axes, d * p + e) - along * get(matrix, mirror + d))


@vectorised
def _ql_step(axes: Floats, values: Floats, beside: Floats, top: int) -> None:
    """One step on the rows from `top`. Its shift is explicit, so a zero among them does not stop it."""
    p, entry = len(values), get(beside, top)
    half = (get(values, top + 1) - get(values, top)) * 0.5
    reach = half + with_sign(root(half * half + entry * entry + _NEGLIGIBLE), half)
    shift = get(values, top) - entry * entry / reach
    pivot, cosine, sine = get(values, p - 1) - shift, narrow(1.0), narrow(0.0)
    for i in range(p - 2, top - 1, -1):
        entry, diagonal = get(beside, i), get(values, i) - shift
        coupled, carried = cosine * entry, cosine * pivot
        square = pivot * pivot + entry * entry
        length, inverse = root(square), narrow(1.0) / square  # neither waits for the other
        put(beside, i + 1, sine * length)
        cosine = if_less(square, _NEGLIGIBLE, 1.0, pivot * inverse * length)
        sine = if_less(square, _NEGLIGIBLE, 0.0, entry * inverse * length)
        pivot = if_less(
            square, _NEGLIGIBLE, diagonal, (pivot * diagonal - entry * coupled) * inverse * length
        )
        put(values, i + 1, carried + sine * (cosine * coupled + sine * diagonal) + shift)
        for d in range(i * p, (i + 1) * p):
            upper, lower = get(axes, d), get(axes, d + p)
            put(axes, d, cosine * upper - sine * lower)
            put(axes, d + p, sine * upper + cosine * lower)
    put(beside, top, sine * pivot)
    put(values, top, cosine * pivot + shift)


@vectorised
def diagonalise(matrix: Floats, axes: Floats, values: Floats, beside: Floats, tolerance: float) -> None:
    """Set `values` (p, 8) and the rows of `axes` (p, p, 8). `matrix` and `beside` (p, 8) are overwritten.

    An entry off the diagonal is ignored if it is within `tolerance` times the eigenvalue next to it.
    """
    p, trace = len(values), narrow(_LEAST_TRACE)
    for d in range(p):
        trace += get(matrix, d * p + d)
    inverse = narrow(1.0) / trace
    for d in range(p):
        for e in range(p):
            put(matrix, d * p + e, get(matrix, d * p + e) * inverse)
            put(axes, d * p + e, 1.0 if d == e else 0.0)
    for i in range(p - 1):
        _reflect(matrix, axes, values, beside, i)
    for d in range(p):
        put(values, d, get(matrix, d * p + d))
    for top in range(p - 1):
        for _ in range(_MAX_STEPS):
            entry, allowed = get(beside, top), get(values, top) * tolerance
            if summed(greater(entry * entry - allowed * allowed, 0.0)) < _CONVERGED:
                break
            _ql_step(axes, values, beside, top)
    for d in range(p):
        put(values, d, greater(get(values, d), 0.0) * trace)
