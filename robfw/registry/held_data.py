"""Telling a notebook's constants, which a store may keep, from its data, which it must not.

Nothing shows which part of a table a class will use. So whatever is not plainly a constant counts as data.
"""

import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from robfw.identity.objects import members_of
from robfw.registry.unpacking import lasting

_MOST_ITEMS = 16  # of one constant, as in a 4 x 4 covariance or a few options
_LONGEST_TEXT = 200  # a name or a path, and no table
_CODE = type, FunctionType, property, functools.cached_property, np.ufunc
_WRAPPERS = ("builtins", "functools", "numba")  # whose decorators keep nothing but the function


def is_constant(value: Any) -> bool:
    """A few numbers or options. Text in a list or a dict may be names, and makes it data."""
    try:
        items = list(itertools.islice(_items(value, is_listed=False), _MOST_ITEMS + 1))
    except Exception:  # such as an object that holds itself
        return False
    return len(items) <= _MOST_ITEMS and all(items)


def variables_of(definition: type | FunctionType, state: tuple[Any, Any]) -> Iterator[Any]:
    """The values that go with a class or function, given the state that cloudpickle has found for it."""
    members, slots = state
    if isinstance(definition, type):
        ours = [base for base in definition.__mro__ if lasting(base.__module__, base.__name__) is base]
        for name, member in members_of(definition).items():
            if not any(hasattr(base, name) for base in ours):  # those only declare, as `headline` does
                yield member
        if issubclass(definition, BaseModel):
            yield from (members.get("__pydantic_parent_namespace__") or {}).values()
            declared: list[Any] = [
                *definition.model_fields.values(),
                *definition.__private_attributes__.values(),
            ]
            yield from (part for each in declared for part in (each.default, each.default_factory))
    elif not definition.__globals__.get("__name__", "").startswith("pydantic."):  # its closures hold schemas
        for named in members, slots["__globals__"], definition.__kwdefaults__ or {}:
            yield from named.values()
        yield from definition.__defaults__ or ()
        yield from (cell.cell_contents for cell in definition.__closure__ or () if not _is_empty(cell))


def _is_empty(cell: CellType) -> bool:
    return cell == CellType()  # an empty cell equals only another, and no content is compared


def _items(value: Any, *, is_listed: bool) -> Iterator[bool]:
    """For each number or text within the value, whether a constant may hold it. Code is examined apart."""
    if value is None or isinstance(value, _CODE):
        return
    if isinstance(value, ModuleType):  # one that cannot be imported is pickled with all that it holds
        yield sys.modules.get(value.__name__) is value
    elif isinstance(value, int | float | complex | np.number | np.bool_ | PurePath):
        yield True
    elif isinstance(value, str):
        yield not is_listed and len(value) <= _LONGEST_TEXT and "\n" not in value
    elif type(value) is np.ndarray:
        yield from itertools.repeat(value.dtype.kind in "biufc", value.size)
    elif isinstance(value, bytes | np.ndarray):
        yield False
    else:
        is_listed |= isinstance(value, list | tuple | set | frozenset | dict)
        for part in _parts(value):
            yield from _items(part, is_listed=is_listed)


def _parts(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple, set, frozenset):
        return value  # type: ignore[no-any-return]
    if type(value) is dict:
        return itertools.chain.from_iterable(value.items())
    if isinstance(value, BaseModel):
        return (dict(value) | (value.__pydantic_private__ or {})).values()
    if type(value).__module__.partition(".")[0] in _WRAPPERS and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    reduced = value.__reduce_ex__(4)  # what pickle would keep of it
    if isinstance(reduced, str):  # only its name
        return []
    _, arguments, *rest = reduced
    if rest and type(rest[0]) is dict and rest[0].keys() == getattr(value, "__dict__", {}).keys():
        rest[:1] = rest[0].values()  # the keys only name attributes
    return [*arguments, *(list(each) if isinstance(each, Iterator) else each for each in rest)]
