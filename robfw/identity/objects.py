"""Hashes of objects in memory, such as a class that has no source file of its own.

A hash is the same when a cell or script is run again, and when comments or lines around the code change.
"""

import dis
import functools
import hashlib
import pickle
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from robfw.identity.classes import SentClass
from robfw.identity.code import digest, module_fingerprint
from robfw.identity.ownership import is_users

_BOOKKEEPING = ("_abc_", "__pydantic_", "__annotate")


def describe_class(cls: type) -> SentClass:
    describer = _Describer(with_globals=True)
    return SentClass(describer.digest(cls), sorted(describer.modules), sorted(describer.definitions))


def value_fingerprint(value: Any) -> str:
    """A hash of the value, and of all that any code in it refers to."""
    describer = _Describer(with_globals=True)
    own = describer.digest(value)
    return digest(
        own, {name: module_fingerprint(name) for name in describer.modules if is_users(sys.modules.get(name))}
    )


def shallow_fingerprint(value: Any, *, is_definition: bool = False) -> str:
    """A hash that leaves out the globals of code. A definition counts by its code, and not by its name."""
    describer = _Describer(with_globals=False)
    if is_definition:
        describer.defined = value.__module__, value.__qualname__
    try:
        return describer.digest(value)
    except Exception:  # such as a lock or an open file
        return type(value).__qualname__


def is_importable(value: Any) -> bool:
    found = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def members_of(definition: type | FunctionType) -> dict[str, Any]:
    """Its attributes, less what Python and its libraries record about it."""
    return {
        name: member
        for name, member in vars(definition).items()
        if not name.startswith(_BOOKKEEPING)
        and type(member).__name__ not in ("member_descriptor", "getset_descriptor")
        and (not name.startswith("__") or isinstance(member, FunctionType) or _wrapped(member))
    }


def definition_name(code: CodeType) -> str:
    """The outermost function or class that the code is part of."""
    return code.co_qualname.partition(".")[0]


class _Describer(pickle.Pickler):
    """Pickle walks the data. Code is replaced by a description that leaves out where and when it was made."""

    def __init__(self, *, with_globals: bool) -> None:
        self.modules: set[str] = set()  # those referred to by name
        self.definitions: set[str] = set()  # those described
        self.defined: tuple[str, str] | None = None
        self._with_globals = with_globals
        self._met: dict[Any, int] = {}
        self._hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self._hash.update), protocol=4)

    def digest(self, value: Any) -> str:
        self.dump(value)
        return self._hash.hexdigest()[:32]

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str):
            return value.encode(errors="surrogatepass")  # equal strings may or may not be one object
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, property):
            return [value.fget, value.fset, value.fdel]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if _is_frameworks_wrapper(value):  # the framework's own code is no part of a result's identity
            return [value.__wrapped__]
        if isinstance(value, type | FunctionType):
            return self._describe(value)
        if isinstance(value, BuiltinFunctionType) and value.__module__:
            self.modules.add(value.__module__)
        if inner := _wrapped(value):  # compiled by Numba, cached, or otherwise wrapped
            if hasattr(value, "__qualname__") and is_importable(value):  # so it may be sent by its name
                self.modules.add(value.__module__)
            return [type(value), inner, _wrapper_state(value)]
        return None

    def _code(self, code: CodeType) -> list[Any]:
        self.definitions.add(definition_name(code))
        steps = []
        for step in dis.get_instructions(code):
            if step.opname == "IMPORT_NAME":
                self.modules.add(step.argval)
            # By value, since a docstring shifts the constants' positions.
            steps.append((step.opname, step.argval if step.opcode in dis.hasconst else step.arg))
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        return [steps, arguments, code.co_names, code.co_varnames, code.co_exceptiontable]

    def _describe(self, value: Any) -> Any:
        if value in self._met:
            return self._met[value]
        self._met[value] = len(self._met)
        name = value.__module__, value.__qualname__
        if name != self.defined and (is_importable(value) or name[0] == "builtins"):
            self.modules.add(name[0])
            return ["robfw", name[1]] if _is_public(value) else list(name)
        members = {} if name == self.defined else members_of(value)  # a definition's are hashed one by one
        if isinstance(value, type):
            return [value.__bases__, members, _declared(value) if issubclass(value, BaseModel) else None]
        names = _names(value.__code__) if self._with_globals else ()
        used = {each: value.__globals__[each] for each in names if each in value.__globals__}
        cells = [_contents(cell) for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used, members]


def _is_public(value: Any) -> bool:
    """Whether `robfw` offers it by name, so that moving it to another module must not change a hash."""
    package = sys.modules["robfw"]  # loaded before any of its rooms
    return value.__qualname__ in package.__all__ and getattr(package, value.__qualname__) is value


def _is_frameworks_wrapper(value: Any) -> bool:
    """Such as the one that checks what an estimator's `fit` is given and returns."""
    is_wrapper = isinstance(value, FunctionType) and hasattr(value, "__wrapped__")
    return is_wrapper and value.__globals__.get("__name__", "").startswith("robfw.")


def _wrapped(value: Any) -> Any:
    is_wrapper = not isinstance(value, type) and (callable(value) or isinstance(value, classmethod))
    inner = getattr(value, "__wrapped__", None) if is_wrapper else None
    return inner if callable(inner) else None


def _wrapper_state(wrapper: Any) -> Any:
    """What it adds to its function. A library's wrapper also holds caches, which must not count."""
    if not is_importable(type(wrapper)) or is_users(sys.modules.get(type(wrapper).__module__)):
        return members_of(wrapper)
    return [repr(getattr(wrapper, options, None)) for options in ("targetoptions", "locals", "otypes")]


def _declared(model: type[BaseModel]) -> list[Any]:
    """Pydantic keeps these away from the class's attributes."""
    fields = [
        (name, each.default, each.default_factory, each.metadata, repr(each.annotation))
        for name, each in model.model_fields.items()
    ]
    private = [
        (name, each.default, each.default_factory) for name, each in model.__private_attributes__.items()
    ]
    return [fields, private]


def _contents(cell: Any) -> Any:
    try:
        return [cell.cell_contents]
    except ValueError:  # its variable has no value yet
        return []


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
