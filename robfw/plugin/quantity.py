"""What a measure tells tables and figures about one of its quantities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from robfw.plugin.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """How to present a quantity. A measure lists these in `declared_quantities`.

    Parameters
    ----------
    title
        For axes and captions. By default it is the name, with spaces for underscores.
    better
        "higher" or "lower". Without it no estimator is marked as the best.
    low, high
        The range of its values, within which error bands stay.
    censored
        True if a replicate with no value lies beyond all that was tried. A mean without it is then too
        low or too high, so estimators are not ranked wherever that happens.
    error_suffix
        For an aggregate measure: what to add to the name for that of its standard error, such as "_se".
    logarithmic
        True if the scale "auto", which reports use, is logarithmic as soon as it spans a factor of ten.
    binary
        True if each replicate is 0 or 1. A rate of 0 or 1 then gets the standard error 1 / replicates.
    nominal
        In place of `better`: the value that it should be near. Where that varies, the name of a quantity that
        holds it, with the same indices or none.
    spread_of
        For a reported standard error: the name, without indices, of the quantity whose spread it estimates.
    """

    title: str | None = None
    better: Literal["higher", "lower"] | None = None
    low: float = -math.inf
    high: float = math.inf
    censored: bool = False
    error_suffix: str | None = None
    logarithmic: bool = False
    binary: bool = False
    nominal: float | str | None = None
    spread_of: str | None = None

    def __post_init__(self) -> None:
        if self.better not in ("higher", "lower", None):
            raise InputError(f'a Quantity\'s better is "higher", "lower" or None, not {self.better!r}')
        if self.better and self.nominal is not None:
            raise InputError("a Quantity has better or nominal, and not both")
        if not self.low < self.high:
            raise InputError(f"a Quantity's low must be below its high, not {self.low} and {self.high}")


def declared_for(name: str, declared: Mapping[str, Quantity]) -> Quantity:
    """The entry of that name, or else the first whose pattern fits the name without its indices."""
    fitting = (each for pattern, each in declared.items() if fnmatchcase(name.partition("[")[0], pattern))
    return declared.get(name) or next(fitting, Quantity())
