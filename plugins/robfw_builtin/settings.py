"""Types of setting that several plugins share."""

import functools
import math
from fractions import Fraction
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field

import robfw

MAX_ROWS = 100_000_000
_MAX_EFFORT = 1e6


def _in_range(value: float) -> float:
    if not abs(value) <= robfw.MAX_MAGNITUDE:
        raise ValueError(f"should be finite and at most {robfw.MAX_MAGNITUDE:g} in size")
    return value


Number: TypeAlias = Annotated[float, AfterValidator(_in_range)]
Positive: TypeAlias = Annotated[float, Field(gt=0), AfterValidator(_in_range)]
Rows: TypeAlias = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Effort: TypeAlias = Annotated[
    float, Field(gt=0, le=_MAX_EFFORT, description="how long to search; for one seed, more is never worse")
]
Position: TypeAlias = Number | tuple[Number, ...]


def coordinates(position: float | tuple[float, ...], columns: int, setting: str) -> robfw.Floats:
    """A position as a row. One number fills every coordinate."""
    if isinstance(position, tuple) and len(position) != columns:
        raise ValueError(f"{setting} has {len(position)} coordinates, and the data have {columns}")
    return np.full(columns, position, dtype=np.float64)


def thorough_effort(effort: float) -> float:
    return min(20 * max(effort, 1.0), _MAX_EFFORT)


def thorough_likelihood_effort(effort: float) -> float:
    """Less, since a likelihood's search is already long. 7 is three whole rounds of it, and 3 is two."""
    return min(max(7 * effort, 3.0), _MAX_EFFORT)


@functools.lru_cache(maxsize=1024)
def as_fraction(share: float) -> Fraction:
    """The ratio that a float stands for, such as 7/100 for 0.07 and 1/3 for 1/3, to count rows exactly."""
    return Fraction(share).limit_denominator(10**12)


@functools.lru_cache(maxsize=1024)  # exact fractions take a tenth of the time of a small fit
def kept_count(n: int, alpha: float) -> int:
    """ceil(n (1 - alpha)), with no floating-point slip: 1000 rows at 0.07 keep 930."""
    return max(1, math.ceil(n * (1 - as_fraction(alpha))))
