"""What every kind of plugin shares: a name, typed settings and an identity."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from robfw.identity.classes import code_fingerprint
from robfw.identity.code import digest
from robfw.machine.paths import portable_name
from robfw.plugin.file import File


class Plugin(BaseModel):
    """A frozen bundle of settings, with the methods of its kind."""

    __slots__ = ("__made_with__",)  # no copy, comparison or hash looks at a slot

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    plugin_kind: ClassVar[str]
    name: ClassVar[str]

    files_are_data: ClassVar[bool] = False
    """True if the plugin never runs or unpickles a file that a setting names, so that anyone's is safe."""

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_setting(cls, value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, np.ndarray | np.generic) and annotation is not np.ndarray:
            value = value.tolist()
        checked = handler(value)
        if isinstance(value, bool) and not isinstance(checked, bool):
            raise ValueError("must not be true or false")
        return checked

    @model_validator(mode="wrap")
    @classmethod  # or a stored class would name it by its module
    def _note_attributes(cls, given: Any, make: Callable[[Any], Self]) -> Self:
        """So that a run can tell an attribute that was set later from a default that always differs."""
        if (made := make(given)) is not given:
            object.__setattr__(made, "__made_with__", vars(made) | (made.__pydantic_private__ or {}))
        return made

    def replace(self, **settings: Any) -> Self:
        """A validated copy with these settings changed."""
        return type(self)(**({key: getattr(self, key) for key in self.model_fields_set} | settings))

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        """The settings that `robfw check` tries. A plugin with required settings gives some here."""
        return [{}]

    def prepare(self) -> None:
        """Do slow set-up, such as compiling. A worker calls it before the clock of any trial starts."""

    def fingerprint(self) -> str:
        """Text that changes whenever stored results should be recomputed. By default, a hash of the code."""
        return code_fingerprint(type(self))

    def offered(self) -> dict[str, Any]:
        """What `link` may follow: the settings, and any public property."""
        cls = type(self)
        properties = [
            key
            for key in dir(cls)
            if not hasattr(Plugin, key) and key[0] != "_" and _is_attribute(getattr(cls, key, None))
        ]
        return {key: getattr(self, key) for key in [*cls.model_fields, *properties]}


def _is_attribute(member: object) -> bool:
    return isinstance(member, property | functools.cached_property | int | float)


def inherited_fields(model: type[BaseModel]) -> Iterator[tuple[str, FieldInfo]]:
    """Each setting as each class declares it, from the base down. So a new default hides no earlier mark."""
    for base in reversed(model.__mro__):
        yield from vars(base).get("__pydantic_fields__", {}).items()


def shown_settings(plugin: Plugin, folder: Path = Path()) -> dict[str, Any]:
    """Every resolved setting as JSON, with files by their path from the experiment's `folder`."""

    def show(file: File | Path) -> str:
        return _name(Path(file.path) if isinstance(file, File) else file, folder)

    return {key: _plain(getattr(plugin, key), show) for key in type(plugin).model_fields}


def identity_settings(plugin: Plugin, folder: Path) -> dict[str, Any]:
    """Every resolved setting as JSON, with files by content, and other paths as from `folder`."""

    def show(file: File | Path) -> Any:
        if isinstance(file, Path) and file.is_file():
            with file.open("rb") as opened:
                return {"sha256": hashlib.file_digest(opened, "sha256").hexdigest()}
        return {"sha256": file.digest} if isinstance(file, File) else _name(file, folder)

    return {key: _plain(getattr(plugin, key), show) for key in type(plugin).model_fields}


def _name(path: Path, folder: Path) -> str:
    return portable_name(path, folder) if path.is_absolute() else path.as_posix()


def stream_key(plugin: Plugin, *, common: bool = False) -> str:
    """What a plugin's random stream depends on: its name and its settings that differ from the defaults.

    So a plugin can gain a setting, or a file can move, and the same numbers are drawn. With `common` random
    numbers, no setting counts.
    """
    changed = {}
    for key in () if common else plugin.model_fields_set:
        field = type(plugin).model_fields[key]
        value = _plain(getattr(plugin, key), lambda file: None)
        default = field.get_default(call_default_factory=True, validated_data=dict(plugin))
        if value is not None and (field.is_required() or value != _plain(default, lambda file: None)):
            changed[key] = value
    return digest(plugin.plugin_kind, plugin.name, changed)


def _plain(value: Any, show_file: Callable[[File | Path], Any]) -> Any:
    if isinstance(value, File | Path):
        return show_file(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)  # JSON has no infinity
    if isinstance(value, Mapping | BaseModel):
        return {str(key): _plain(item, show_file) for key, item in dict(value).items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item, show_file) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    return to_jsonable_python(value)
