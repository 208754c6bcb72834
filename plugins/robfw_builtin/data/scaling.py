"""What a file's columns are divided by."""

from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw import Floats
from robfw_builtin.data.errors import FileError
from robfw_builtin.data.sheet import OTHER_COLUMNS
from robfw_builtin.settings import Positive

Scale: TypeAlias = Literal["none", "mad", "sd"] | tuple[Positive, ...]


def divisors(x: Floats, scale: Scale, names: list[str], is_fixed: NDArray[np.bool_]) -> Floats:
    """A column `is_fixed` if it was given a kind that scaling would take from it."""
    if (is_empty := np.isnan(x).all(axis=0)).any():
        raise FileError(f"the column {names[int(is_empty.argmax())]!r} has no value.", OTHER_COLUMNS)
    if isinstance(scale, tuple):
        if len(scale) != len(names):
            raise FileError(f"scale has {len(scale)} numbers for the {len(names)} columns {names!r:.400}")
        if (np.nanmax(np.abs(x), axis=0) > np.multiply(scale, robfw.MAX_MAGNITUDE)).any():
            raise FileError(f"scale would make a value over {robfw.MAX_MAGNITUDE:g} in size")
        if (is_scaled := is_fixed & np.not_equal(scale, 1)).any():
            raise FileError(
                f"the column {names[int(is_scaled.argmax())]!r} is not real, so its scale must be 1"
            )
        return np.array(scale)
    spread = np.where(is_fixed, 1.0, column_units(x, scale))
    if not spread.all():
        raise FileError(
            f"the {scale} of the column {names[int(spread.argmin())]!r} is 0, so it cannot be scaled. "
            f'Leave it out of columns, or set scale = "{"sd" if scale == "mad" else "none"}".'
        )
    return spread


def column_units(x: Floats, scale: str) -> Floats:
    """Each column's "mad" or "sd" in the cells that it has, or 1 for "none"."""
    if scale == "none":
        return np.ones(x.shape[1])
    if np.isnan(x).any():
        return np.concatenate([column_units(each[~np.isnan(each), None], scale) for each in x.T])
    deviations = x - np.median(x, axis=0)
    if scale == "mad":
        return np.asarray(np.median(np.abs(deviations), axis=0) / NormalDist().inv_cdf(0.75))
    return np.asarray(deviations.std(axis=0, ddof=1) if len(x) > 1 else np.zeros(x.shape[1]))
