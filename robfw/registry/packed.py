"""Plugin classes from a notebook or script, which no worker can import, packed into a local module."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from robfw.identity.code import Source
from robfw.identity.objects import describe_class, is_importable
from robfw.machine.paths import portable_name
from robfw.machine.user import content_key
from robfw.plugin.base import Plugin
from robfw.plugin.errors import InputError, describe
from robfw.plugin.factors import checked, is_checked
from robfw.registry.held_data import is_constant, variables_of
from robfw.registry.local import LocalCode
from robfw.registry.registry import KINDS
from robfw.registry.unpacking import cached, lasting

_PACKAGE, _SHOWN_AS = "_robfw_local_packed", "the classes given in Python"
_COMMON_FOLDERS = ("bin", "dev", "etc", "usr")  # a stranger's replay needs these paths as they are


class Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """Loading a class where it was defined would overwrite its methods, so each load makes a new class."""

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "cache_info") and not is_importable(value):  # pickle would send only its name
            return cached, (value.__wrapped__, value.cache_parameters())
        if is_checked(value):  # or robfw's wrapper would be kept as it is today
            return checked, (value.__wrapped__,)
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
        self.holds_data = False

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type | FunctionType) and isinstance(reduced, tuple) and len(reduced) > 2:
            self.holds_data |= not all(map(is_constant, variables_of(value, reduced[2])))
        return reduced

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


def _is_private(value: str | Path) -> bool:
    """Whether it is the path of something of the user's, which `locate` can give back letter for letter."""
    path = Path(value)
    if str(path) != str(value) or ".." in path.parts or len(path.parts) < 3:
        return False
    is_own = path.parts[1] not in _COMMON_FOLDERS
    return is_own and (isinstance(value, Path) or os.path.exists(value))  # noqa: PTH110


def with_classes(local: LocalCode, classes: Sequence[type[Plugin]]) -> LocalCode:
    lines = ["import robfw"]
    paths: dict[str, str] = {}
    withheld: dict[str, bytes] = {}
    for kind, (hook, _) in KINDS.items():
        packed = ", ".join(_packed(cls, paths, withheld) for cls in classes if cls.plugin_kind == kind)
        lines += ["@robfw.hookimpl", f"def {hook}():", f"    return [{packed}]"]
    source = Source("\n".join(lines), f"<{_SHOWN_AS}>", is_package=False)
    return replace(
        local,
        files={**local.files, _SHOWN_AS: f"{_PACKAGE}.classes"},
        folders={**local.folders, _PACKAGE: {"classes": source}},
        paths=paths,
        withheld=withheld,
    )


def _packed(cls: type[Plugin], paths: dict[str, str], withheld: dict[str, bytes]) -> str:
    """The expression that makes the class. If it uses data, its pickle goes into `withheld` instead."""
    packer = _Packer(file := io.BytesIO(), paths)
    try:
        packer.dump(cls)
        sent = [None] if is_importable(cls) else describe_class(cls)
    except Exception as error:
        raise InputError(
            f"{cls.__name__} uses something that cannot be sent to a worker: {describe(error)}"
        ) from error
    pickled = file.getvalue()
    if not packer.holds_data:
        return _call("unpack", base64.b64encode(pickled).decode(), *sent)
    withheld[key := content_key(pickled)] = pickled
    base = next(each for each in cls.__mro__ if lasting(each.__module__, each.__name__) is each)
    return _call("unpack_withheld", key, (base.__name__, cls.name, list(cls.model_fields)), *sent)


def _call(method: str, *arguments: object) -> str:
    return f"__loader__.{method}({', '.join(map(repr, arguments))})"
