"""A sample in the one order of rows and columns that a search sees, and the way back to the user's order."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from robfw import Floats, Ints
from robfw_builtin.numerics.ordering import arranged

Scalar = TypeVar("Scalar", bound=np.generic)


class StandardForm:
    """Whatever order the rows and columns of `x` came in, a random search on these takes the same path.

    Attributes
    ----------
    columns
        A new contiguous array of shape (p, n), which equals x[row_order][:, column_order].T. The rows are
        sorted by the first of these columns, then by the second, and so on.
    """

    def __init__(self, x: Floats) -> None:
        self.columns, self.row_order, self.column_order = arranged(x)

    @property
    def x(self) -> Floats:
        """A view of `columns`, as rows by columns."""
        return self.columns.T

    def standard_columns(self, values: Floats) -> Floats:
        """The user's centres, or anything else whose last axis is the columns, in the order here."""
        return values.take(self.column_order, axis=-1)

    def original_columns(self, values: Floats) -> Floats:
        """The inverse of `standard_columns`."""
        return values.take(self.column_order.argsort(), axis=-1)

    def original_rows(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Labels, or anything else whose first axis is the rows here, in the user's order."""
        return values.take(self.row_places, axis=0)

    @property
    def row_places(self) -> Ints:
        """Where each of the user's rows is here."""
        places = np.empty_like(self.row_order)
        places[self.row_order] = np.arange(len(places))
        return places
