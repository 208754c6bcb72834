"""Turning what users and plugins hand over into checked arrays."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robfw.plugin.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Scalar = TypeVar("Scalar", bound=np.generic)

MAX_MAGNITUDE = 1e150
"""The largest size of a data value. Its square still fits in a float64."""

_FLOAT64 = np.dtype(np.float64)
_SAFE_SQUARES = MAX_MAGNITUDE**2 / 2  # a sum of squares below it has no term that is too large, or NaN


def as_floats(values: ArrayLike, what: str, *, copy: bool = True) -> Floats:
    """`values` as float64. Without `copy`, they may be the very array."""
    if type(values) is np.ndarray and values.dtype == _FLOAT64:
        return values.copy() if copy or not values.flags.c_contiguous else values
    if np.ma.isMaskedArray(values) and np.ma.getmaskarray(values).any():
        raise InputError(f"{what} has masked values")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.array(array, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a rectangular array of real numbers: {error}") from None


def as_rows(
    values: ArrayLike,
    what: str = "x",
    *,
    copy: bool = True,
    missing: bool = False,
    names: Sequence[str] | None = None,
) -> Floats:
    """`values` as rows by columns. One-dimensional input is one column. With `missing`, NaN is allowed."""
    if missing and isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    rows = as_floats(values, what, copy=copy)
    if rows.ndim not in (1, 2) or rows.size == 0:
        raise InputError(f"{what} must have at least one row and one column, not the shape {rows.shape}")
    rows = rows if rows.ndim == 2 else rows[:, None]
    if np.vdot(rows, rows) < _SAFE_SQUARES:  # one quick pass, which unlike `dot` never warns of overflow
        return rows
    valid = np.abs(rows) <= MAX_MAGNITUDE
    if missing:
        valid |= np.isnan(rows)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        cell = f"{what}[{row}, {column}]" if names is None else f"row {row} (from 0) of {names[column]!r}"
        gaps = ". Missing cells need an estimator that accepts them, or Sample(..., missing=True)."
        raise InputError(
            f"{cell} is {rows[row, column]}; values must be finite and at most {MAX_MAGNITUDE:g} in size"
            + (gaps if np.isnan(rows[row, column]) else "")
        )
    return rows


def as_indices(values: ArrayLike, what: str, length: int | None = None) -> Ints:
    """Whole numbers from -1 upward, one for each row."""
    array = np.asarray(values)
    if array.ndim != 1 or length not in (None, len(array)):
        raise InputError(f"{what} must have one entry for each row, not the shape {array.shape}")
    whole = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.all(array == np.floor(array)))
    if not whole or (len(array) and not -1 <= array[array.argmin()] <= array[array.argmax()] < 2**62):
        raise InputError(f"{what} must be whole numbers from -1 upward")
    return array.astype(np.int64)


def as_finite(values: ArrayLike, what: str, shape: tuple[Any, ...] | None = None) -> Floats:
    """A read-only copy, which is finite. In any `shape` that it must have, a name stands for any length."""
    if isinstance(values, float) and not shape and math.isfinite(values):
        return np.ndarray((), _FLOAT64, struct.pack("d", values))
    array = as_floats(values, what, copy=False)
    if shape is not None and shape != array.shape and not _has_shape(array, shape):
        raise InputError(f"{what} must have the shape ({', '.join(map(str, shape))}), not {array.shape}")
    if not (math.isfinite(np.vdot(array, array)) or np.isfinite(array).all()):  # the first is the quicker
        raise InputError(f"{what} must be finite")
    return frozen(array)


def _has_shape(array: Floats, shape: tuple[Any, ...]) -> bool:
    return array.ndim == len(shape) and all(
        isinstance(wanted, str) or wanted == found for wanted, found in zip(shape, array.shape, strict=True)
    )


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only copy. It rests on bytes, so not even `setflags` can make it writable."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def as_number(value: object, what: str) -> float:
    """A real number as a float. None, which means undefined, becomes NaN."""
    if isinstance(value, (float, int)):
        return float(value)
    if value is None:
        return np.nan
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, np.integer | np.floating | np.bool_):
        raise InputError(f"{what} must be a number, not {type(value).__name__}")
    return float(value)


def as_numbers(named: Mapping[str, object], what: str) -> dict[str, float]:
    """Each as `as_number` makes it. `what` has a field in braces for its name."""
    return {
        name: float(value) if isinstance(value, (float, int)) else as_number(value, what.format(name))
        for name, value in named.items()
    }
