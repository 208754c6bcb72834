"""What an estimator found."""

import textwrap
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, Ints, as_finite, as_floats, as_indices, as_number, as_numbers, frozen
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.values import ATTRIBUTES, Parameters, ReadOnly, as_centers, given_once

_MOST_PRINTED = 60  # entries of one parameter


class Fit(ReadOnly):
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
    standard_errors
        For any of the parameters, an array of its shape. NaN or None marks one that is undefined.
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
    standard_errors: Parameters = MappingProxyType({})
    _column_names: tuple[str, ...] = ()  # of the rows that were fitted, if they had any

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
        standard_errors: Mapping[str, Any] | None = None,
    ) -> None:
        if parameters:
            further = dict(parameters)
            if not further.keys().isdisjoint(ATTRIBUTES):
                centers = given_once("centers", centers, further)
                scatters = given_once("scatters", scatters, further)
                weights = given_once("weights", weights, further)
            if radius is not None and "radius" in further:
                raise InputError("radius is given twice: by itself and in parameters")
            self._keep(further)
        labels = None if labels is None else frozen(as_indices(labels, "labels"))
        centers = None if centers is None else as_centers(centers)
        k, p = ("k", "p") if centers is None else centers.shape
        n = "n" if labels is None else len(labels)
        own = vars(self)
        own["labels"], own["centers"] = labels, centers
        own["scatters"] = None if scatters is None else as_finite(scatters, "scatters", (k, p, p))
        own["weights"] = None if weights is None else as_finite(weights, "weights", (k,))
        own["memberships"] = None if memberships is None else as_finite(memberships, "memberships", (n, k))
        own["objective"] = None if objective is None else as_number(objective, "objective")
        own["radius"] = None if radius is None else as_number(radius, "radius")
        own["converged"] = None if converged is None else bool(converged)
        own["extras"] = as_numbers(extras, "extras[{!r}]") if extras else {}

        if labels is None and centers is None and not (self._further or self.parameters):
            raise InputError("a Fit needs labels or parameters")
        if standard_errors:
            own["standard_errors"] = {
                name: _errors_of(name, errors, self.parameters) for name, errors in standard_errors.items()
            }
        if centers is None and not (weights is memberships is None) and len(self._component_counts()) > 1:
            raise InputError("scatters, weights and memberships disagree on the number of components")
        if labels is not None and self._component_counts() and labels.max(initial=-1) >= self.k:
            raise InputError(f"labels go up to {labels.max()}, with {self.k} components; count from 0")

    @property
    def components(self) -> Ints:
        """The components' labels: 0 to k - 1 where the fit has parameters, or else the labels in use."""
        if sizes := self._component_counts():
            return np.arange(sizes.pop())
        return np.arange(0) if self.labels is None else np.unique(self.labels[self.labels >= 0])

    @property
    def k(self) -> int:
        return sizes.pop() if (sizes := self._component_counts()) else len(self.components)

    def __repr__(self) -> str:
        """The estimates, with any standard errors in brackets, and then the rest."""
        lines = [line for name, values in self.parameters.items() for line in self._printed(name, values)]
        others = {"radius": self.radius, "objective": self.objective}
        lines += [(name, f"{value: .6g}") for name, value in others.items() if value is not None]
        lines += [("converged", f" {self.converged}")] * (self.converged is not None)
        labels, counts = np.unique([] if self.labels is None else self.labels, return_counts=True)
        lists = {
            "labels": [f"{label}\xa0({count:,})" for label, count in zip(labels, counts, strict=True)],
            "extras": [f"{name}={value:.6g}" for name, value in self.extras.items()],
        }
        for name, items in lists.items():
            text = textwrap.fill(", ".join(items), 80, initial_indent=" ", subsequent_indent=" ", max_lines=3)
            lines += [(name, text.replace("\xa0", " "))] * bool(items)
        width = max(len(name) for name, _ in lines) + 3
        return "\n".join(
            ["Fit", *(f"  {n}".ljust(width) + v.replace("\n", "\n" + " " * width) for n, v in lines)]
        )

    def _printed(self, name: str, values: Floats) -> list[tuple[str, str]]:
        names = [each if each.isprintable() else repr(each) for each in self._column_names]
        if values.ndim > 1 or values.size > _MOST_PRINTED:
            heading = f" in {', '.join(names):.200}\n" if name == "centers" and names else ""
            return [(name, heading + np.array2string(values, precision=6, threshold=_MOST_PRINTED))]
        is_by_column = values.size == {"slope": len(names) - 1, "scale": len(names) * (self.k < 2)}.get(name)
        places = (
            [f"[{each}]" for each in (names if is_by_column else range(values.size))] if values.ndim else [""]
        )
        errors = [f" ({each:.4g})" for each in np.ravel(self.standard_errors.get(name, ()))]
        return [
            (name + place, f"{value: .6g}{error}")
            for place, value, error in zip(places, values.flat, errors or [""] * values.size, strict=False)
        ]

    def _component_counts(self) -> set[int]:
        counts = set() if self.memberships is None else {self.memberships.shape[1]}
        for array in self.centers, self.scatters, self.weights:
            if array is not None:
                counts.add(len(array))
        return counts


def _errors_of(name: str, values: Any, parameters: Parameters) -> Floats:
    what = f"standard_errors[{name!r}]"
    if name not in parameters:
        raise InputError(f"{what} belongs to no parameter. {suggest(name, parameters)}")
    shape, errors = parameters[name].shape, as_floats(values, what)
    if values is None or (name == "centers" and errors.ndim == 1):  # as one column's centres may be given
        errors = np.full(shape, np.nan) if values is None else errors[:, None]
    if errors.shape != shape:
        raise InputError(f"{what} must have its parameter's shape {shape}, not {errors.shape}")
    if (errors < 0).any():
        raise InputError(f"{what} is negative. Give NaN for one that is undefined.")
    return frozen(np.where(np.isfinite(errors), errors, np.nan))
