"""The names of the columns that are being fitted, for an estimator's messages."""

from collections.abc import Sequence
from contextvars import ContextVar

from robfw.plugin.arrays import Floats

FITTED: ContextVar[tuple[Floats | None, Sequence[object] | None]] = ContextVar("fitted", default=(None, None))
"""The rows that the innermost `fit` was handed, and their columns' names if the caller's table had any."""


def column_name(index: int) -> str:
    """What a message from inside `fit` should call this column: a DataFrame's name, or else its number."""
    names = FITTED.get()[1]
    return f"column {index} (from 0)" if names is None else f"column {str(names[index])!r}"
