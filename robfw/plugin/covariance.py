"""The sampling covariance that an estimator may supply for its own estimates."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, as_floats, frozen
from robfw.plugin.errors import InputError


class Covariance:
    """What an estimator's optional method `sampling_covariance(self, x, fit)` returns.

    That method is called only when errors are asked for, so a plain fit pays nothing for it. It may also take
    any of the keywords `errors`, `weights` and `groups`, and is asked only for what it takes. It may raise
    NotApplicable to say why this fit has none.

    Parameters
    ----------
    names
        The estimates' names as they are stored, such as `intercept` and `slope[0]`.
    matrix
        The covariance of those estimates, not multiplied by n. NaN marks what is undefined.
    degrees_of_freedom
        Of the t distribution for intervals: one number, or one for each name. By default it is the Normal.
    undefined
        By name, why an estimate has no error. Its row and column become NaN.
    method
        A few words that say what kind of errors these are.
    """

    def __init__(
        self,
        names: Sequence[str],
        matrix: ArrayLike,
        degrees_of_freedom: ArrayLike = math.inf,
        *,
        undefined: Mapping[str, str] | None = None,
        method: str = "the estimator's own",
    ) -> None:
        self.names, self.method, reasons = list(names), method, undefined or {}
        entries = np.atleast_2d(as_floats(matrix, "a covariance"))
        freedom, count = as_floats(degrees_of_freedom, "degrees_of_freedom"), len(self.names)
        if entries.shape != (count, count):
            raise InputError(f"a covariance of the shape {entries.shape} has {count} names")
        if freedom.shape not in ((), (count,)) or not all(each > 0 for each in freedom.ravel().tolist()):
            raise InputError(f"degrees_of_freedom must be positive, for all names or for each, not {freedom}")
        self.undefined: dict[str, str] = {}
        for place, (name, variance) in enumerate(zip(self.names, entries.diagonal().tolist(), strict=True)):
            if name in reasons or not math.isfinite(variance):
                self.undefined[name] = reasons.get(name, "The estimator gives no error for this term.")
                entries[place] = entries[:, place] = np.nan
            elif variance < 0:
                raise InputError("a covariance has a negative variance. Give NaN for one that is undefined.")
        self.matrix: Floats = frozen(entries)
        self.degrees_of_freedom: Floats = frozen(freedom if freedom.ndim else np.full(count, freedom))

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(self.matrix.diagonal())

    def select(self, names: Sequence[str]) -> "Covariance":
        """That of these estimates, in this order. Any that it lacks is undefined."""
        index = {name: place for place, name in enumerate(self.names)}
        places = np.array([index.get(name, -1) for name in names], np.int64)
        matrix, freedom = self.matrix, self.degrees_of_freedom
        if not all(map(index.__contains__, names)):
            matrix, freedom = np.pad(matrix, (0, 1), constant_values=np.nan), np.append(freedom, math.inf)
        matrix = matrix.take(places, 0).take(places, 1)
        return Covariance(names, matrix, freedom[places], undefined=self.undefined, method=self.method)
