"""Plugin classes from a notebook or script, which no worker can import, packed into a local module."""

import base64
import functools
import io
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from robfw.machine.paths import portable_name
from robfw.plugin.base import SENT_CLASS, Plugin, SentClass
from robfw.plugin.code import Source
from robfw.plugin.errors import InputError, describe
from robfw.registry.essence import describe_class, is_importable
from robfw.registry.local import LocalCode
from robfw.registry.registry import KINDS

_PACKAGE, _SHOWN_AS = "_robfw_local_packed", "the classes given in Python"
_COMMON_FOLDERS = ("bin", "dev", "etc", "usr")  # a stranger's replay needs these paths as they are


class Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """Loading a class where it was defined would overwrite its methods, so each load makes a new class."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "cache_info") and not is_importable(value):  # pickle would send only its name
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            make, (*arguments, _tracking_id, extra), (members, slots), *rest = reduced
            if getattr(value, "__pydantic_complete__", False):
                # Pydantic keeps all the variables of the function that defined the class, used or not.
                members["__pydantic_parent_namespace__"] = None
            return make, (*arguments, None, extra), (members, slots), *rest
        return reduced


class _Packer(Copier):
    """The pickle goes into the store, so the absolute paths of files are kept beside it, in `paths`."""

    def __init__(self, file: io.BytesIO, paths: dict[str, str]) -> None:
        super().__init__(file)
        self._paths = paths
        self._folder = Path.cwd()
        self._code_files: set[str] = set()

    def persistent_id(self, value: Any) -> tuple[bytes, bool] | None:
        if isinstance(value, CodeType):
            self._code_files.add(value.co_filename)  # a notebook's cell has one that does not exist
        if not (type(value) is str or isinstance(value, Path)) or not os.path.isabs(value):  # noqa: PTH117
            return None
        path = Path(value)
        if value not in self._code_files and not _is_private(value):
            return None
        name = portable_name(path, self._folder)
        self._paths[name] = str(path)
        return os.fsencode(name), isinstance(value, Path)


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: str, paths: Mapping[str, str]) -> None:
        super().__init__(io.BytesIO(base64.b64decode(pickled)))
        self._paths = paths

    def persistent_load(self, reference: tuple[bytes, bool]) -> str | Path:
        name, is_path = reference
        location = self._paths[os.fsdecode(name)]
        return Path(location) if is_path else location


def _is_private(value: str | Path) -> bool:
    """Whether it is the path of something of the user's, which `locate` can give back letter for letter."""
    path = Path(value)
    if (
        str(path) != str(value)
        or ".." in path.parts
        or len(path.parts) < 3
        or path.parts[1] in _COMMON_FOLDERS
    ):
        return False
    return isinstance(value, Path) or os.path.exists(value)  # noqa: PTH110


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def with_classes(local: LocalCode, classes: Sequence[type[Plugin]]) -> LocalCode:
    lines = ["import robfw", "from robfw.registry.packed import unpack"]
    paths: dict[str, str] = {}
    for kind, (hook, _) in KINDS.items():
        packed = ", ".join(_packed(cls, paths) for cls in classes if cls.plugin_kind == kind)
        lines += ["@robfw.hookimpl", f"def {hook}():", f"    return [{packed}]"]
    source = Source("\n".join(lines), f"<{_SHOWN_AS}>", is_package=False)
    return replace(
        local,
        files={**local.files, _SHOWN_AS: f"{_PACKAGE}.classes"},
        folders={**local.folders, _PACKAGE: {"classes": source}},
        paths=paths,
    )


def unpack(
    pickled: str,
    fingerprint: str | None,
    modules: Sequence[str] = (),
    definitions: Sequence[str] = (),
    paths: Mapping[str, str] = {},
) -> type[Plugin]:
    """Stores hold calls of this function, so its name and its parameters' order are part of their format."""
    cls: type[Plugin] = _Unpacker(pickled, paths).load()
    if fingerprint:
        setattr(cls, SENT_CLASS, SentClass(fingerprint, modules, definitions))
    return cls


def _packed(cls: type[Plugin], paths: dict[str, str]) -> str:
    try:
        _Packer(pickled := io.BytesIO(), paths).dump(cls)
        sent = [None] if is_importable(cls) else describe_class(cls)
    except Exception as error:
        raise InputError(
            f"{cls.__name__} uses something that cannot be sent to a worker: {describe(error)}"
        ) from error
    arguments = ", ".join(map(repr, [base64.b64encode(pickled.getvalue()).decode(), *sent]))
    return f"unpack({arguments}, paths=__loader__.paths)"
