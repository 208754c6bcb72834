"""A level of a factor, as a store has it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from robfw.plugin.measures import AnyMeasure
from robfw.plugin.quantity import Quantity


@dataclass(frozen=True, eq=False)
class StoredLevel:
    name: str
    label: str
    plugin: str
    params: Mapping[str, Any]
    short_names: Mapping[str, str | None] | None = None  # by varied setting. Format 1 did not keep them.
    measure: type[AnyMeasure] = AnyMeasure  # the base class stands in for one that is not installed
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    columns: Any = None  # see plugin/naming.py

    @cached_property
    def varied(self) -> dict[str, Any]:
        """The settings that the name shows, in its order. A short name stands for its value."""
        if self.short_names is not None:
            return {key: name or self._as_written(key) for key, name in self.short_names.items()}
        shown = re.findall(r"(?:^\(|, )(\w+)=", self.name[len(self.label) :])
        return {key: self.params[key] for key in shown if key in self.params}

    def _as_written(self, key: str) -> Any:
        """A number that its plugin keeps as a list of one, as `slopes` does, is still a place on an axis."""
        value = self.params[key]
        is_wrapped = isinstance(value, list) and len(value) == 1 and f"{key}=[" not in self.name
        return value[0] if is_wrapped and type(value[0]) in (int, float) else value

    def name_without(self, *settings: str) -> str:
        if not self.varied.keys() & settings:
            return self.name
        rest = ", ".join(f"{key}={shown(value)}" for key, value in self.varied.items() if key not in settings)
        return f"{self.label}({rest})" if rest else self.label

    def without(self, *settings: str) -> "StoredLevel":
        """The level that stands for all those which differ from it only in these varied settings."""
        params = {
            key: value for key, value in self.params.items() if key not in self.varied.keys() & settings
        }
        kept = {key: (self.short_names or {}).get(key) for key in self.varied if key not in settings}
        return replace(self, name=self.name_without(*settings), params=params, short_names=kept)

    def setting(self, key: str) -> str:
        """As text, which is empty if the level has no such setting."""
        value = self.varied.get(key, self.params.get(key))
        return "" if value is None else shown(value)


def shown(value: Any) -> str:
    """A setting's value, as in a level's name."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


FIT_SECONDS = "fit_seconds"
_SECONDS = Quantity(title="fitting time in seconds", better="lower", low=0, logarithmic=True)
TIME = StoredLevel("time", "time", "time", {}, quantities={FIT_SECONDS: _SECONDS})
"""Stands where a measure would for the fitting time, which every trial records."""
