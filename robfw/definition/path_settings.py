"""Finding the paths among a plugin's settings, by their types, however deeply they are nested."""

import functools
from collections.abc import Callable, Mapping
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from robfw.plugin.file import File

Convert = Callable[[str, type], str]
"""Given a path and the type that its setting asks for, `File` or a kind of `Path`."""


def map_paths(model: type[BaseModel], settings: Mapping[str, Any], convert: Convert) -> dict[str, Any]:
    """The settings with each path converted. Values of the wrong type are left for validation to refuse."""
    types = path_types(model)
    return {
        key: _mapped(types[key], each, convert) if key in types else each for key, each in settings.items()
    }


@functools.lru_cache(maxsize=256)
def path_types(model: type[BaseModel]) -> dict[str, Any]:
    """The types of those settings that can hold a path."""
    fields = model.model_fields.items()
    return {key: field.annotation for key, field in fields if _holds_path(field.annotation, {model})}


def _holds_path(annotation: Any, seen: set[type]) -> bool:
    annotation = _bare(annotation)
    if _is_a(annotation, BaseModel):
        fields = () if annotation in seen else annotation.model_fields.values()
        return any(_holds_path(field.annotation, seen | {annotation}) for field in fields)
    return _is_a(annotation, (PurePath, File)) or any(
        _holds_path(each, seen) for each in get_args(annotation)
    )


def _mapped(annotation: Any, value: Any, convert: Convert) -> Any:
    annotation = _bare(annotation)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        if isinstance(value, str) and any(_takes_as_text(each, value) for each in parts):
            return value
        attempts = (_mapped(each, value, convert) for each in parts)
        return next((each for each in attempts if each != value), value)
    if isinstance(value, str | PurePath) and _is_a(annotation, (PurePath, File)):
        return convert(str(value), annotation)
    if isinstance(value, dict) and _is_a(annotation, BaseModel):
        return map_paths(annotation, value, convert)
    if isinstance(value, dict) and _is_a(origin, Mapping) and parts:
        return {key: _mapped(parts[-1], each, convert) for key, each in value.items()}
    if isinstance(value, list | tuple) and parts:
        is_fixed = origin is tuple and parts[-1] is not ... and len(parts) == len(value)
        return [_mapped(parts[index * is_fixed], each, convert) for index, each in enumerate(value)]
    return value


def _bare(annotation: Any) -> Any:
    """Without any metadata, and without the alias of a `type` statement."""
    annotation = getattr(annotation, "__value__", annotation)
    return _bare(get_args(annotation)[0]) if get_origin(annotation) is Annotated else annotation


def _is_a(annotation: Any, classes: type | tuple[type, ...]) -> bool:
    return isinstance(annotation, type) and not get_origin(annotation) and issubclass(annotation, classes)


def _takes_as_text(annotation: Any, value: str) -> bool:
    return _bare(annotation) is str or (get_origin(annotation) is Literal and value in get_args(annotation))
