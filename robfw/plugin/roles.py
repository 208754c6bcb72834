"""What a setting means to the searches, where its name does not say so or says something else."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from robfw.plugin.base import Plugin, inherited_fields
from robfw.plugin.errors import InputError, suggest

Meaning: TypeAlias = Literal["count", "fraction", "probability", "mode", "k", "alpha"]


@dataclass(frozen=True)
class Role:
    """Marks a setting, as in `spoilt: Annotated[int | None, robfw.Role("count")] = None`.

    Parameters
    ----------
    meaning
        For a scheme, its "count", "fraction" or "probability" of bad rows, or its "mode". For a source, its
        number of clusters "k". For an estimator, the share "alpha" that it trims. An unmarked setting with
        one of these names has that meaning, and None says that it has not.
    """

    meaning: Meaning | None

    def __post_init__(self) -> None:
        if self.meaning is not None and self.meaning not in get_args(Meaning):
            raise InputError(
                f"no setting has the role {self.meaning!r}. {suggest(self.meaning, get_args(Meaning))}"
            )

    def name_in(self, plugin: Plugin | type[Plugin]) -> str | None:
        """The name of the plugin's setting or attribute that has this role."""
        roles = _marked(cls := plugin if isinstance(plugin, type) else type(plugin))
        if marked := [name for name, role in roles.items() if role == self]:
            return marked[0]
        if (name := self.meaning) is None or name in roles:
            return None
        return name if name in cls.model_fields or hasattr(plugin, name) else None

    @staticmethod
    def amounts_in(scheme: Plugin | type[Plugin]) -> list[str]:
        """The names of a scheme's count, fraction and probability, as far as it has them."""
        return [name for role in _AMOUNTS if (name := role.name_in(scheme))]

    def value_in(self, plugin: Plugin) -> object:
        """That setting's value, or None."""
        return getattr(plugin, name) if (name := self.name_in(plugin)) else None


_AMOUNTS = Role("count"), Role("fraction"), Role("probability")


def searched_in(scheme: Plugin | type[Plugin], searches: Mapping[str, Any]) -> dict[str, Any]:
    """A measure's `searches()`, with "count" under this scheme's own name. Any amount takes its place."""
    count = Role("count").name_in(scheme) or "count"
    searched = {count if key == "count" else key: value for key, value in searches.items()}
    return {count: 1} | searched if searched.keys() & Role.amounts_in(scheme) else searched


@functools.lru_cache(maxsize=256)
def _marked(cls: type[Plugin]) -> dict[str, Role]:
    marks = ((name, mark) for name, field in inherited_fields(cls) for mark in field.metadata)
    return {name: mark for name, mark in marks if isinstance(mark, Role)}
