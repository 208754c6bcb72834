"""Taking a quantity's name apart, so that no SQL has to."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection

from robfw.store import schema
from robfw.store.bulk import insert_tuples

_SUBSCRIPTED = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)
_INDICES = re.compile(r"[0-9]{1,18}(, ?[0-9]{1,18})*")  # more digits would overflow SQLite's integers


def describe_quantities(connection: Connection, quantities: Iterable[Sequence[Any]]) -> None:
    """Store the parts of these quantities, each given by its id and its whole name."""
    insert_tuples(connection, schema.quantity_parts, ((id_, *_parts(name)) for id_, name in quantities))


def _parts(quantity: str) -> tuple[Any, ...]:
    """Of `radius`, `center[0,1]`, `estimand[center[0,1]]` or `asymptotic[center[0,1]; radius]`."""
    name, indices = _indexed(quantity)
    parameter = parameter_name = other = None
    if not indices and (match := _SUBSCRIPTED.fullmatch(quantity)):
        name, (parameter, _, other) = match[1], match[2].partition("; ")
        parameter_name, indices = _indexed(parameter)
    padded = [*indices, *[None] * schema.INDICES][: schema.INDICES]
    return name, *padded, parameter, parameter_name, other or None


def _indexed(text: str) -> tuple[str, list[int]]:
    match = _SUBSCRIPTED.fullmatch(text)
    if match and _INDICES.fullmatch(match[2]):
        return match[1], [int(each) for each in match[2].split(",")]
    return text, []
