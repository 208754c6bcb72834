"""A hash of a class that has no source file of its own: of its code, and of all that the code refers to.

It is the same when a cell or script is run again, and when lines around the class change.
"""

import functools
import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from robfw.plugin.base import Plugin
from robfw.plugin.code import module_fingerprint

_BOOKKEEPING = (
    "_abc_",
    "__pydantic_",
    "__class_vars__",
    "__private_",
    "__abstractmethods__",
    "__signature__",
)
_PLACES = (
    "__dict__",
    "__weakref__",
    "__module__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "__annotations__",
)


def class_fingerprint(cls: type[Plugin]) -> str:
    _Describer(described := io.BytesIO()).dump(cls)
    return hashlib.sha256(described.getvalue()).hexdigest()[:32]


def is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    return (
        functools.reduce(
            lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), module
        )
        is value
    )


class _Describer(pickle.Pickler):
    """Pickle walks the data. Code is replaced by a description that leaves out where and when it was made."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self._met: dict[Any, int] = {}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str):
            return value.encode(errors="surrogatepass")  # equal strings may or may not be one object
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType):
            return value.__name__, _own_code(value.__name__)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, type | FunctionType):
            return self._describe(value)
        if callable(value) or isinstance(
            value, classmethod
        ):  # compiled by Numba, cached, or otherwise wrapped
            inner = getattr(value, "__wrapped__", None)
            return [type(value).__name__, inner] if isinstance(inner, FunctionType) else None
        return None

    def _describe(self, value: Any) -> Any:
        if value in self._met:
            return self._met[value]
        self._met[value] = len(self._met)
        module = value.__module__
        if is_importable(value) or module == "builtins":
            is_base = (
                isinstance(value, type) and issubclass(value, Plugin) and module.partition(".")[0] != "robfw"
            )
            return module, value.__qualname__, module_fingerprint(module) if is_base else _own_code(module)
        if isinstance(value, FunctionType):
            used = {
                name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__
            }
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
        members = {
            name: member
            for name, member in vars(value).items()
            if not name.startswith(_BOOKKEEPING) and name not in _PLACES and not _is_generated(name, member)
        }
        if issubclass(value, BaseModel):  # the settings' values count elsewhere
            members["private"] = {name: each.default for name, each in value.__private_attributes__.items()}
        return value.__bases__, members


def _is_generated(name: str, member: Any) -> bool:
    """What Python and its libraries record about a class under special names, other than methods."""
    return (name.startswith("__") and not isinstance(member, FunctionType)) or type(
        member
    ).__name__ == "member_descriptor"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _own_code(module: str) -> str:
    """A module's hash if it is the user's, and nothing for an installed library."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if (
        not file
        or module.partition(".")[0] == "robfw"
        or {"site-packages", "dist-packages"} & set(Path(file).parts)
    ):
        return ""
    return "" if Path(file).is_relative_to(sysconfig.get_path("stdlib")) else module_fingerprint(module)
