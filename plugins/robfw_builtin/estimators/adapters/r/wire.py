"""Values as bytes, to and from R. wire.R is the other end.

A value is four 32-bit integers (its kind, its length, its number of dimensions and whether it has names),
then the dimensions, the names and the entries. Numbers are doubles, and a text is its length and its UTF-8.
"""

import io
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_NULL, _LOGICAL, _NUMERIC, _CHARACTER, _LIST = range(5)


def encode(value: Any) -> bytes:
    """Lists of one kind become vectors, lists of rows a matrix, and dicts and other lists R's lists."""
    return b"".join(_parts(value))


def decode(content: bytes) -> Any:
    """Numbers and logicals come as float arrays with NaN for NA, texts as a list, named lists as dicts."""
    return _read(io.BytesIO(content))


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, bool | int | float | str):
        value = [value]
    if isinstance(value, list | tuple) and _is_array(value):
        value = np.array(value, dtype=bool if _holds(value, bool) else float)
    if value is None:
        yield _integers(_NULL, 0, 0, 0)
    elif isinstance(value, np.ndarray):
        shape = value.shape if value.ndim > 1 else ()
        yield _integers(_LOGICAL if value.dtype == bool else _NUMERIC, value.size, len(shape), 0, *shape)
        yield value.astype("<f8", copy=False).tobytes("F")
    elif isinstance(value, Mapping):
        yield _integers(_LIST, len(value), 0, 1)
        yield from _texts(value)
        yield from map(encode, value.values())
    elif not isinstance(value, list | tuple):
        raise ValueError(f"only numbers, text, lists and tables can go to R, and not {value!r:.60}")
    elif value and all(isinstance(each, str) for each in value):
        yield _integers(_CHARACTER, len(value), 0, 0)
        yield from _texts(value)
    else:
        yield _integers(_LIST, len(value), 0, 0)
        yield from map(encode, value)


def _is_array(items: Any) -> bool:
    return _holds(items, bool) or _holds(items, int, float)


def _holds(items: Any, *kinds: type) -> bool:
    """Whether it is a list of these kinds alone, or a list of equally long such lists."""
    is_matrix = all(isinstance(row, list | tuple) and len(row) == len(items[0]) for row in items)
    entries = [each for row in items for each in row] if is_matrix else items
    return bool(entries) and all(type(each) in kinds for each in entries)


def _integers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _texts(texts: Iterable[str]) -> Iterator[bytes]:
    for text in texts:
        if not isinstance(text, str) or "\0" in text:
            raise ValueError(f"R cannot take {text!r:.60} as text")
        content = text.encode(errors="surrogateescape")
        yield _integers(len(content)) + content


def _read(stream: io.BytesIO) -> Any:
    def integers(count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}i", stream.read(4 * count))

    def texts(count: int) -> list[str]:
        return [stream.read(*integers(1)).decode(errors="replace") for _ in range(count)]

    kind, length, dimensions, is_named = integers(4)
    shape, names = integers(dimensions), texts(length * is_named)
    if kind == _NULL:
        return None
    if kind == _CHARACTER:
        return texts(length)
    if kind == _LIST:
        entries = [_read(stream) for _ in range(length)]
        return dict(zip(names, entries, strict=True)) if is_named else entries
    return np.frombuffer(stream.read(8 * length), "<f8").reshape(shape or length, order="F")
