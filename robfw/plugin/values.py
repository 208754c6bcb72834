"""Samples and fits. Both are checked and read-only, because a trial's measures share them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, Ints, as_finite, as_floats, as_indices, as_number, as_rows, frozen
from robfw.plugin.errors import InputError

Parameters: TypeAlias = Mapping[str, Floats]

_ENTRY_NAMES = ("center", "scatter", "weight")  # what the entries of centers and its like are stored as


class _ReadOnly:
    _further: Parameters = MappingProxyType({})  # the parameters that are no attribute

    @property
    def parameters(self) -> dict[str, Floats]:
        """Every parameter by name, `centers`, `scatters` and `weights` among them."""
        own = {name: vars(self).get(name) for name in ("centers", "scatters", "weights")}
        return {name: array for name, array in own.items() if array is not None} | dict(self._further)

    def _keep(self, further: Mapping[str, ArrayLike]) -> None:
        for name in further:
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(f"a parameter's name must be one word, such as 'slope', not {name!r}")
            if name in _ENTRY_NAMES:
                raise InputError(f"no parameter may be named {name!r}. Give it as {name}s, or rename it.")
        if further:
            vars(self)["_further"] = {name: _parameter(name, values) for name, values in further.items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if value is not None and name[0] != "_"}
        shown |= {"parameters": self._further} if self._further else {}
        with np.printoptions(threshold=20):
            return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


class Sample(_ReadOnly):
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
            centers = _given_once("centers", centers, further)
            self._keep(further)
        rows = frozen(as_rows(x, copy=False))
        n, p = rows.shape
        vars(self).update(
            x=rows,
            labels=None if labels is None else frozen(as_indices(labels, "labels", n)),
            centers=None if centers is None else _centers(centers, p),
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


class Fit(_ReadOnly):
    """What an estimator found. It needs labels or parameters, and all else is optional.

    Parameters
    ----------
    labels
        Each row's cluster from 0, or -1 for a trimmed or noise row.
    centers, scatters
        Of shapes (k, p) and (k, p, p).
    weights, memberships
        Of shapes (k,) and (n, k). The weights sum to 1 less that of any noise.
    objective, radius, converged
        The value that was optimised, the distance beyond which rows are trimmed, and whether it settled.
    extras
        Further numbers to store, such as diagnostics.
    parameters
        Arrays or numbers by name. It may hold `centers`, `scatters` and `weights` too.
    """

    labels: Ints | Any  # None if not given. A clustering's users need not prove that to a type checker.
    centers: Floats | None
    scatters: Floats | None
    weights: Floats | None
    memberships: Floats | None
    objective: float | None
    radius: float | None
    converged: bool | None
    extras: dict[str, float]

    def __init__(
        self,
        *,
        labels: ArrayLike | None = None,
        centers: ArrayLike | None = None,
        scatters: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        memberships: ArrayLike | None = None,
        objective: float | None = None,
        radius: float | None = None,
        converged: bool | None = None,
        extras: Mapping[str, float] | None = None,
        parameters: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if parameters:
            further = dict(parameters)
            centers = _given_once("centers", centers, further)
            scatters = _given_once("scatters", scatters, further)
            weights = _given_once("weights", weights, further)
            if radius is not None and "radius" in further:
                raise InputError("radius is given twice: by itself and in parameters")
            self._keep(further)
        labels = None if labels is None else frozen(as_indices(labels, "labels"))
        centers = None if centers is None else _centers(centers, "p")
        k, p = ("k", "p") if centers is None else centers.shape
        vars(self).update(
            labels=labels,
            centers=centers,
            scatters=_optional(scatters, "scatters", (k, p, p)),
            weights=_optional(weights, "weights", (k,)),
            memberships=_optional(memberships, "memberships", ("n" if labels is None else len(labels), k)),
            objective=None if objective is None else as_number(objective, "objective"),
            radius=None if radius is None else as_number(radius, "radius"),
            converged=None if converged is None else bool(converged),
            extras={key: as_number(value, f"extras[{key!r}]") for key, value in (extras or {}).items()},
        )

        if labels is None and not self.parameters:
            raise InputError("a Fit needs labels or parameters")
        sizes = self._component_counts()
        if len(sizes) > 1:
            raise InputError("scatters, weights and memberships disagree on the number of components")
        if sizes and labels is not None and self.labels.max(initial=-1) >= self.k:
            raise InputError(f"labels go up to {self.labels.max()}, with {self.k} components; count from 0")

    @property
    def components(self) -> Ints:
        """The components' labels: 0 to k - 1 where the fit has parameters, or else the labels in use."""
        if sizes := self._component_counts():
            return np.arange(sizes.pop())
        return np.arange(0) if self.labels is None else np.unique(self.labels[self.labels >= 0])

    @property
    def k(self) -> int:
        return len(self.components)

    def _component_counts(self) -> set[int]:
        by_component = None if self.memberships is None else self.memberships.T
        return {len(a) for a in (self.centers, self.scatters, self.weights, by_component) if a is not None}


def _given_once(name: str, value: ArrayLike | None, further: dict[str, ArrayLike]) -> ArrayLike | None:
    if value is not None and name in further:
        raise InputError(f"{name} is given twice: by itself and in parameters")
    return further.pop(name, value)


def _parameter(name: str, values: ArrayLike) -> Floats:
    array = as_floats(values, what := f"parameters[{name!r}]")
    return frozen(as_finite(array, what, array.shape))


def _optional(values: ArrayLike | None, what: str, shape: tuple[int | str, ...]) -> Floats | None:
    return None if values is None else frozen(as_finite(values, what, shape, copy=False))


def _centers(values: ArrayLike, columns: int | str) -> Floats:
    centers = as_floats(values, "centers")
    return frozen(as_finite(centers[:, None] if centers.ndim == 1 else centers, "centers", ("k", columns)))


def _recognise(rows: Floats, clean: Floats) -> Ints:
    """Each row's index in `clean`, by value, or -1. A clean row is recognised once; copies are foreign."""
    unclaimed: dict[bytes, list[int]] = {}
    for index in reversed(range(len(clean))):
        unclaimed.setdefault(clean[index].tobytes(), []).append(index)
    return np.array([(unclaimed.get(row.tobytes()) or [-1]).pop() for row in rows], dtype=np.int64)
