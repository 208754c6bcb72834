"""What samples and fits share. Both are checked and read-only, because a trial's measures share them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, as_finite, as_floats
from robfw.plugin.errors import InputError

Parameters: TypeAlias = Mapping[str, Floats]

ATTRIBUTES = ("centers", "scatters", "weights")
_ENTRY_NAMES = ("center", "scatter", "weight")  # what their entries are stored as


class ReadOnly:
    _further: Parameters = MappingProxyType({})  # the parameters that are no attribute

    @property
    def parameters(self) -> dict[str, Floats]:
        """Every parameter by name, `centers`, `scatters` and `weights` among them."""
        own = vars(self)
        return {name: own[name] for name in ATTRIBUTES if own.get(name) is not None} | dict(self._further)

    def _keep(self, further: Mapping[str, ArrayLike]) -> None:
        checked = {}
        for name, values in further.items():
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(f"a parameter's name must be one word, such as 'slope', not {name!r}")
            if name in _ENTRY_NAMES:
                raise InputError(f"no parameter may be named {name!r}. Give it as {name}s, or rename it.")
            checked[name] = as_finite(values, f"parameters[{name!r}]")
        if checked:
            vars(self)["_further"] = checked

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if value is not None and name[0] != "_"}
        shown |= {"parameters": self._further} if self._further else {}
        with np.printoptions(threshold=20):
            return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


def given_once(name: str, value: ArrayLike | None, further: dict[str, ArrayLike]) -> ArrayLike | None:
    if value is not None and name in further:
        raise InputError(f"{name} is given twice: by itself and in parameters")
    return further.pop(name, value)


def as_centers(values: ArrayLike, columns: int | None = None) -> Floats:
    centers = as_floats(values, "centers", copy=False)
    centers = centers[:, None] if centers.ndim == 1 else centers
    is_right = centers.ndim == 2 and columns in (None, centers.shape[1])
    return as_finite(centers, "centers", None if is_right else ("k", columns or "p"))
