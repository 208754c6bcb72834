"""A sample: its rows, and the truth about them where it is known."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, Ints, as_floats, as_indices, as_rows, frozen
from robfw.plugin.errors import InputError
from robfw.plugin.values import ReadOnly, as_centers, given_once


class Sample(ReadOnly):
    """Data, with the truth about them where it is known.

    Parameters
    ----------
    x
        Rows by columns, (n, p). One-dimensional input is one column.
    labels
        Each row's true cluster from 0, or -1 for an outlier.
    centers
        The true centres, (k, p), in the order of the labels.
    origin
        Each row's index in the clean sample, or -1 for a foreign row.
    parameters
        The true parameters, as arrays or numbers under the names that a fit gives them.
    """

    x: Floats
    labels: Ints | None
    centers: Floats | None
    origin: Ints
    _origin_given: bool

    def __init__(
        self,
        *,
        x: ArrayLike,
        labels: ArrayLike | None = None,
        centers: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if parameters:
            further = dict(parameters)
            centers = given_once("centers", centers, further)
            self._keep(further)
        rows = frozen(as_rows(x, copy=False))
        n, p = rows.shape
        vars(self).update(
            x=rows,
            labels=None if labels is None else frozen(as_indices(labels, "labels", n)),
            centers=None if centers is None else as_centers(centers, p),
            origin=frozen(np.arange(n) if origin is None else as_indices(origin, "origin", n)),
            _origin_given=origin is not None,
        )

    def add(self, rows: ArrayLike) -> "Sample":
        """This sample with foreign rows after its own."""
        rows = as_floats(rows, "rows").reshape(-1, self.x.shape[1])
        foreign = np.full(len(rows), -1)
        return Sample(
            x=np.concatenate([self.x, rows]),
            labels=None if self.labels is None else np.concatenate([self.labels, foreign]),
            parameters=self.parameters,
            origin=np.concatenate([self.origin, foreign]),
        )

    def replace(self, indices: ArrayLike, rows: ArrayLike) -> "Sample":
        """This sample with foreign rows in the place of those at `indices`."""
        indices = as_indices(indices, "indices")
        x = self.x.copy()
        x[indices] = as_floats(rows, "rows").reshape(-1, x.shape[1])
        replaced = np.zeros(len(x), dtype=bool)
        replaced[indices] = True
        return Sample(
            x=x,
            labels=None if self.labels is None else np.where(replaced, -1, self.labels),
            parameters=self.parameters,
            origin=np.where(replaced, -1, self.origin),
        )

    def traced_to(self, clean: "Sample") -> "Sample":
        """This contaminated sample, with any truth that it lacks carried over from the clean one."""
        if self.x.shape[1] != clean.x.shape[1]:
            raise InputError(f"the sample has {self.x.shape[1]} columns, the clean one {clean.x.shape[1]}")
        origin = self.origin if self._origin_given else _recognise(self.x, clean.x)
        if origin.max() >= len(clean.x):
            raise InputError(f"origin names row {origin.max()} of {len(clean.x)}; a foreign row has -1")
        labels = self.labels
        if not self._origin_given:
            if origin.max() < 0:
                raise InputError("no clean row is in the sample as it was, so the Sample needs an origin")
            labels = None if labels is None else np.where(origin >= 0, labels, -1)
        if labels is None and clean.labels is not None:
            labels = np.where(origin >= 0, clean.labels[origin], -1)
        return Sample(x=self.x, labels=labels, origin=origin, parameters=clean.parameters | self.parameters)


def _recognise(rows: Floats, clean: Floats) -> Ints:
    """Each row's index in `clean`, by value, or -1. A clean row is recognised once; copies are foreign."""
    unclaimed: dict[bytes, list[int]] = {}
    for index in reversed(range(len(clean))):
        unclaimed.setdefault(clean[index].tobytes(), []).append(index)
    return np.array([(unclaimed.get(row.tobytes()) or [-1]).pop() for row in rows], dtype=np.int64)
