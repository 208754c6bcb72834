"""Means, medians, covariances and their roots in a few calls of NumPy and LAPACK, with nothing to compile.

Offsets are taken from the first row and not from a rounded mean, so that ties have no spread.
"""

import functools
from typing import Any

import numpy as np

from robfw import Floats

_MIN_PIVOT = 1e-200  # well above underflow
_BLOCK = 2**15  # cells that stay in the cache together
_SMALL = 32  # columns. With more, SciPy's BLAS might start threads, which would contend with NumPy's.
_ONES = np.frombuffer(np.ones(_BLOCK).tobytes())


def mean_and_covariance(x: Floats, divisor: float) -> tuple[Floats, Floats]:
    """The covariance is the sum of the centred rows' products over the `divisor`."""
    first, step = x[0], max(_BLOCK // x.shape[1], 8 * x.shape[1])
    shift, products = _moments(x[:step] - first)
    for start in range(step, len(x), step):  # merging blocks one by one
        own_shift, own_products = _moments(block := x[start : start + step] - first)
        gap, share = own_shift - shift, len(block) / (start + len(block))
        shift += share * gap
        products += own_products + np.outer(gap, gap) * (share * start)
    return first + shift, products / divisor


def _moments(rows: Floats) -> tuple[Floats, Floats]:
    """Their mean, and the sum of their products once it is taken from them in place."""
    rows -= (mean := ones(len(rows)).dot(rows) / float(len(rows)))
    return mean, rows.T.dot(rows)


def ones(count: int) -> Floats:
    """Read-only. A product with them is several times as quick as a sum down the columns."""
    return _ONES[:count] if count <= _BLOCK else np.ones(count)


def middles(ordered: Floats) -> Floats:
    """The median of each sorted list. Sorting first is several times as quick as `np.median`."""
    half, is_odd = divmod(ordered.shape[-1], 2)
    return ordered[..., half] if is_odd else (ordered[..., half - 1] + ordered[..., half]) / 2


@functools.cache
def lapack() -> Any:
    """SciPy's bare routines. On a small matrix, NumPy's wrappers take several times as long as the work."""
    import scipy.linalg

    return scipy.linalg.lapack


def cholesky(gram: Floats, min_pivot_ratio: float) -> Floats | None:
    """The upper triangle R with R'R = gram, unless a squared pivot is a smaller share of its entry there."""
    try:
        root, failed = lapack().dpotrf(gram) if len(gram) <= _SMALL else (np.linalg.cholesky(gram).T, False)
    except np.linalg.LinAlgError:
        return None
    for pivot, squares in zip(root.diagonal().tolist(), gram.diagonal().tolist(), strict=True):
        if failed or not pivot * pivot > min_pivot_ratio * squares > _MIN_PIVOT:
            return None
    return np.asarray(root)


def inverse(matrix: Floats) -> Floats:
    """As `np.linalg.inv`."""
    found, failed = (
        lapack().dgetri(*lapack().dgetrf(matrix)[:2]) if 0 < len(matrix) <= _SMALL else (None, True)
    )
    return np.asarray(np.linalg.inv(matrix) if failed else found)


def eigenpairs(scatter: Floats) -> tuple[Floats, Floats]:
    """As `np.linalg.eigh`."""
    if len(scatter) <= _SMALL:
        values, vectors, failed = lapack().dsyevd(scatter, lower=True)
        if not failed:
            return values, vectors
    values, vectors = np.linalg.eigh(scatter)
    return np.asarray(values), np.asarray(vectors)
