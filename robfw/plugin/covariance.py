"""The sampling covariance that an estimator may supply for its own estimates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, as_floats, as_number, frozen
from robfw.plugin.errors import InputError


class Covariance:
    """What an estimator's optional method `sampling_covariance(self, x, fit)` returns.

    That method is called only when errors are asked for, so a plain fit pays nothing for it. It may raise
    NotApplicable to say why this fit has none.

    Parameters
    ----------
    names
        The estimates' names as they are stored, such as `intercept` and `slope[0]`.
    matrix
        The covariance of those estimates, not multiplied by n. NaN marks what is undefined.
    degrees_of_freedom
        Of the t distribution for intervals. By default it is the Normal.
    """

    def __init__(self, names: Sequence[str], matrix: ArrayLike, degrees_of_freedom: float = math.inf) -> None:
        self.names = list(names)
        self.matrix: Floats = frozen(np.atleast_2d(as_floats(matrix, "a covariance")))
        self.degrees_of_freedom = as_number(degrees_of_freedom, "degrees_of_freedom")
        if self.matrix.shape != (len(self.names),) * 2:
            raise InputError(f"a covariance of the shape {self.matrix.shape} has {len(self.names)} names")
        if (np.diag(self.matrix) < 0).any():
            raise InputError("a covariance has a negative variance. Give NaN for one that is undefined.")
        if not self.degrees_of_freedom > 0:
            raise InputError(f"degrees_of_freedom must be positive, not {self.degrees_of_freedom}")
