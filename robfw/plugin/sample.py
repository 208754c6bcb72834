"""A sample: its rows, and the truth about them where it is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.accepting import refusal
from robfw.plugin.arrays import Floats, Ints, as_finite, as_floats, as_indices, frozen
from robfw.plugin.base import Plugin
from robfw.plugin.columns import Columns, ColumnsLike, unnamed
from robfw.plugin.errors import InputError, NotApplicable
from robfw.plugin.tables import read_rows
from robfw.plugin.values import ReadOnly, as_centers, given_once


class Sample(ReadOnly):
    """Data, with the truth about them where it is known.

    Parameters
    ----------
    x
        Rows by columns, (n, p). One-dimensional input is one column. A DataFrame gives `columns` too, and
        each of its categorical columns becomes dummies.
    labels
        Each row's true cluster from 0, or -1 for an outlier.
    centers
        The true centres, (k, p), in the order of the labels.
    origin
        Each row's index in the clean sample, or -1 for a foreign row.
    parameters
        The true parameters, as arrays or numbers under the names that a fit gives them.
    columns
        Their names, or their kinds by name, as in `{"dose": "real", "died": "binary"}`. See `Columns`.
    row_weights, groups
        Each row's weight, which is not negative, and the label of its group. Groups are numbered from 0.
    missing
        Whether a NaN is a missing cell. Otherwise it is a mistake.
    """

    x: Floats
    labels: Ints | None
    centers: Floats | None
    origin: Ints
    _origin_given: bool
    # These are set only on a sample that has them, so that any other is made and hashed without them.
    row_weights: Floats | None = None
    groups: Ints | None = None
    features: tuple[str, ...] = ()
    """Which of "missing", "weights" and "groups" it has. A plugin gets it only if it `accepts` them."""
    _columns: Columns | None = None

    def __init__(
        self,
        *,
        x: ArrayLike,
        labels: ArrayLike | None = None,
        centers: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
        columns: ColumnsLike | None = None,
        row_weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        missing: bool = False,
    ) -> None:
        if parameters:
            further = dict(parameters)
            centers = given_once("centers", centers, further)
            self._keep(further)
        rows, known = read_rows(x, columns, missing=missing)
        n, p = rows.shape
        own = vars(self)
        own.update(
            x=frozen(rows),
            labels=None if labels is None else frozen(as_indices(labels, "labels", n)),
            centers=None if centers is None else as_centers(centers, p),
            origin=frozen(np.arange(n) if origin is None else as_indices(origin, "origin", n)),
            _origin_given=origin is not None,
        )
        if known is not None:
            own["_columns"] = known
        if missing and np.isnan(rows).any():
            own["features"] = ("missing",)
        if row_weights is not None:
            own.update(row_weights=_as_weights(row_weights, n), features=(*self.features, "weights"))
        if groups is not None:
            own.update(groups=_as_groups(groups, n), features=(*self.features, "groups"))

    @property
    def columns(self) -> Columns:
        """Their names and kinds. Unless the sample was given any, they have no names and are all real."""
        return self._columns or unnamed(self.x.shape[1])

    def add(self, rows: ArrayLike) -> "Sample":
        """This sample with foreign rows after its own. Each has the mean weight, and a group to itself."""
        rows = as_floats(rows, "rows").reshape(-1, self.x.shape[1])
        foreign = np.full(len(rows), -1)
        return self._changed(
            x=np.concatenate([self.x, rows]),
            labels=None if self.labels is None else np.concatenate([self.labels, foreign]),
            origin=np.concatenate([self.origin, foreign]),
            **(self._of_rows(np.append(np.arange(len(self.x)), foreign)) if self.features else {}),
        )

    def replace(self, indices: ArrayLike, rows: ArrayLike) -> "Sample":
        """This sample with foreign rows in the place of those at `indices`, with their weights and groups."""
        indices = as_indices(indices, "indices")
        x = self.x.copy()
        x[indices] = as_floats(rows, "rows").reshape(-1, x.shape[1])
        replaced = np.zeros(len(x), dtype=bool)
        replaced[indices] = True
        return self._changed(
            x=x,
            labels=None if self.labels is None else np.where(replaced, -1, self.labels),
            origin=np.where(replaced, -1, self.origin),
        )

    def delete(self, indices: ArrayLike) -> "Sample":
        """This sample without the rows at `indices`."""
        return self.take(np.delete(np.arange(len(self.x)), as_indices(indices, "indices")))

    def take(self, indices: ArrayLike) -> "Sample":
        """The rows at `indices`, in that order, with all that is known of them."""
        indices = np.arange(len(self.x))[as_indices(indices, "indices")]
        return self._changed(
            x=self.x[indices],
            labels=None if self.labels is None else self.labels[indices],
            origin=self.origin[indices],
            **self._of_rows(indices),
        )

    def complete(self) -> "Sample":
        """The rows that have no missing cell. It raises NotApplicable if there are none."""
        if "missing" not in self.features:
            return self
        if (has_gap := np.isnan(self.x).any(axis=1)).all():
            raise NotApplicable("no row of the sample is complete")
        return self.take(np.flatnonzero(~has_gap))

    def with_cells(self, x: ArrayLike, *, missing: bool = False) -> "Sample":
        """The same rows with other values. With `missing`, a NaN among them is a missing cell."""
        return self._changed(x=x, missing=missing or "missing" in self.features)

    def require_accepted_by(self, plugin: Plugin) -> None:
        """Raise NotApplicable if it has missing cells, weights or groups that the plugin does not accept."""
        if self.features and (reason := refusal(plugin, self.features)):
            raise NotApplicable(reason)

    def traced_to(self, clean: "Sample") -> "Sample":
        """This contaminated sample, with all that it lacks carried over from the clean one."""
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
        lacking = {}
        if clean.features:
            # A foreign row that stands where a lost row stood has replaced it.
            places = np.arange(len(origin))
            has_replaced = (origin < 0) & (places < len(clean.x)) & ~np.isin(places, origin)
            carried = clean._of_rows(np.where(has_replaced, places, origin))
            lacking = {name: values for name, values in carried.items() if getattr(self, name) is None}
        return self._changed(
            labels=labels,
            origin=origin,
            parameters=clean.parameters | self.parameters,
            columns=clean._columns or self._columns,
            **lacking,
        )

    def _changed(self, **changes: Any) -> "Sample":
        own: dict[str, Any] = {"x": self.x, "labels": self.labels, "origin": self.origin}
        own["columns"] = self._columns
        if "parameters" not in changes:
            own["parameters"] = self.parameters
        if self.features:
            own.update(row_weights=self.row_weights, groups=self.groups, missing="missing" in self.features)
        return Sample(**own | changes)

    def _of_rows(self, indices: Ints) -> dict[str, Any]:
        """The weights and groups of these rows, where -1 is a new one."""
        found: dict[str, Any] = {}
        if (weights := self.row_weights) is not None:
            found["row_weights"] = np.where(indices < 0, weights.mean(), weights[indices])
        if (groups := self.groups) is not None:
            found["groups"] = np.where(indices < 0, groups.max() + np.cumsum(indices < 0), groups[indices])
        return found


def _as_weights(values: ArrayLike, rows: int) -> Floats:
    weights = as_finite(values, "the weights", (rows,))
    if weights.min() < 0 or not weights.any():
        raise InputError(
            f"row {weights.argmin()} (from 0) has the weight {weights.min():g}. Weights must be positive, "
            "or 0 for a row that is to count for nothing."
        )
    return weights


def _as_groups(values: ArrayLike, rows: int) -> Ints:
    """Numbered in their labels' order, with no number left out."""
    labels = np.asarray(values)
    if labels.shape != (rows,):
        raise InputError(f"groups must have one entry for each row, not the shape {labels.shape}")
    try:
        distinct, numbers = np.unique(labels, return_inverse=True)
        if any(each is None or each != each for each in distinct.tolist()):  # only NaN differs from itself
            raise TypeError
    except TypeError:
        raise InputError("groups must be all numbers or all text, with none missing") from None
    return frozen(numbers.astype(np.int64))


def _recognise(rows: Floats, clean: Floats) -> Ints:
    """Each row's index in `clean`, by value, or -1. A clean row is recognised once; copies are foreign."""
    unclaimed: dict[bytes, list[int]] = {}
    for index in reversed(range(len(clean))):
        unclaimed.setdefault(clean[index].tobytes(), []).append(index)
    return np.array([(unclaimed.get(row.tobytes()) or [-1]).pop() for row in rows], dtype=np.int64)
