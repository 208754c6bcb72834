"""How a plugin declares that a setting is code, which nobody else's store may choose unasked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ImportString

from robfw.plugin.base import inherited_fields


@dataclass(frozen=True)
class Code:
    """Marks a setting that the plugin imports or evaluates, as in `Annotated[str, robfw.Code()]`.

    Someone else's store can then give it a value only with `--trust`. The plugin's default needs none.

    Parameters
    ----------
    unless
        Says whether a value is safe from anyone, such as the name of a class in the plugin's own library.
        It gets the setting's whole value as the store has it, before any validation, and must not import or
        evaluate it. If it raises, the value needs trust.
    """

    unless: Callable[[Any], bool] | None = None

    def permits(self, value: Any) -> bool:
        try:
            return bool(self.unless and self.unless(value))
        except Exception:
            return False


def code_marks(model: type[BaseModel], setting: str, seen: frozenset[type] = frozenset()) -> list[Code]:
    fields = (field for name, field in inherited_fields(model) if name == setting)
    parts = (part for field in fields for part in (field.annotation, *field.metadata))
    return [mark for part in parts for mark in _marks_within(part, seen | {model})]


def settings_with_code(model: type[BaseModel], settings: Mapping[str, Any]) -> list[str]:
    """Those of these unvalidated settings that need trust."""
    return [
        key
        for key, value in settings.items()
        if not all(each.permits(value) for each in code_marks(model, key))
    ]


def _marks_within(part: Any, seen: frozenset[type]) -> Iterator[Code]:
    part = getattr(part, "__value__", part)  # the alias of a `type` statement
    if isinstance(part, Code):
        yield part
    elif part is ImportString or type(part) is ImportString:  # pydantic imports it while it validates
        yield Code()
    elif isinstance(part, type) and BaseModel in part.__mro__:
        # A nested model's `unless` expects its own setting's value, so it has no say on the whole.
        if part not in seen and any(code_marks(part, key, seen) for key in part.model_fields):  # type: ignore[attr-defined]
            yield Code()
    else:
        for each in get_args(part):
            yield from _marks_within(each, seen)
