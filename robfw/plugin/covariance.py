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
        if freedom.shape not in ((), (count,)) or not (freedom > 0).all():
            raise InputError(f"degrees_of_freedom must be positive, for all names or for each, not {freedom}")
        lacking = ~np.isfinite(np.diag(entries)) | [name in reasons for name in self.names]
        self.matrix: Floats = frozen(np.where(lacking | lacking[:, None], np.nan, entries))
        if (np.diag(self.matrix) < 0).any():
            raise InputError("a covariance has a negative variance. Give NaN for one that is undefined.")
        self.degrees_of_freedom: Floats = frozen(np.full(count, freedom))
        self.undefined = {
            name: reasons.get(name, "The estimator gives no error for this term.")
            for name, lacks in zip(self.names, lacking, strict=True)
            if lacks
        }

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.matrix))

    def select(self, names: Sequence[str]) -> "Covariance":
        """That of these estimates, in this order. Any that it lacks is undefined."""
        index = {name: place for place, name in enumerate(self.names)}
        places = [index.get(name, -1) for name in names]
        matrix = np.pad(self.matrix, (0, 1), constant_values=np.nan)[np.ix_(places, places)]
        freedom = np.append(self.degrees_of_freedom, math.inf)[places]
        return Covariance(names, matrix, freedom, undefined=self.undefined, method=self.method)
