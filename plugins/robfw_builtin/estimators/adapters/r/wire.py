"""Vectors and lists in R's binary format, which R reads and writes far faster than any of our own.

It is version 2 of `serialize`, as the manual R Internals describes it under "Serialization Formats".
"""

import io
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

_HEADER = b"X\n" + struct.pack(">3i", 2, 0x030600, 0x020300)  # the versions of the format, writer and reader
_SYMBOL, _PAIR, _TEXT, _LOGICAL, _INTEGER, _DOUBLE, _CHARACTER, _LIST = 1, 2, 9, 10, 13, 14, 16, 19
_NULL, _REFERENCE = 254, 255
_HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8, _IS_ASCII = 1 << 9, 1 << 10, 1 << 15, 1 << 18


def encode(value: Any) -> bytes:
    """Lists of one kind become vectors, lists of rows a matrix, and dicts and other lists R's lists."""
    return b"".join([_HEADER, *_parts(value)])


def decode(content: bytes) -> Any:
    """Numbers come as arrays with NaN for NA, texts as a list, and lists with names as dicts."""
    return _Reader(content).value()


def _parts(value: Any) -> Iterator[bytes]:
    if value is None:
        yield _integers(_NULL)
    elif isinstance(value, bool):
        yield _integers(_LOGICAL, 1, value)
    elif isinstance(value, int | float):
        yield struct.pack(">2id", _DOUBLE, 1, float(value))
    elif isinstance(value, str):
        yield _texts([value])
    elif isinstance(value, np.ndarray):
        kind, stored = (_LOGICAL, ">i4") if value.dtype == bool else (_DOUBLE, ">f8")
        yield _integers(kind | _HAS_ATTRIBUTES * (value.ndim > 1), value.size)
        yield value.astype(stored).tobytes("F")
        if value.ndim > 1:
            yield _attribute("dim", _integers(_INTEGER, value.ndim, *value.shape))
    elif isinstance(value, Mapping):
        yield _integers(_LIST | _HAS_ATTRIBUTES, len(value))
        yield from (part for each in value.values() for part in _parts(each))
        yield _attribute("names", _texts(list(value)))
    elif not isinstance(value, list | tuple):
        raise ValueError(f"only numbers, text, lists and tables can go to R, and not {value!r:.60}")
    elif _holds(value, bool) or _holds(value, int, float):
        yield from _parts(np.array(value, dtype=bool if _holds(value, bool) else float))
    elif value and all(isinstance(each, str) for each in value):
        yield _texts(value)
    else:
        yield _integers(_LIST, len(value))
        yield from (part for each in value for part in _parts(each))


def _holds(items: Any, *kinds: type) -> bool:
    """Whether it is a list of these kinds alone, or a list of equally long such lists."""
    is_matrix = all(isinstance(row, list | tuple) and len(row) == len(items[0]) for row in items)
    entries = [each for row in items for each in row] if is_matrix else items
    return bool(entries) and all(type(each) in kinds for each in entries)


def _integers(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}i", *numbers)


def _attribute(name: str, value: bytes) -> bytes:
    return _integers(_PAIR | _HAS_TAG, _SYMBOL) + _text(name) + value + _integers(_NULL)


def _texts(texts: Sequence[str]) -> bytes:
    return _integers(_CHARACTER, len(texts)) + b"".join(map(_text, texts))


def _text(text: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise ValueError(f"R cannot take {text!r:.60} as text")
    content = text.encode(errors="surrogateescape")
    return _integers(_TEXT | (_IS_ASCII if text.isascii() else _IS_UTF8), len(content)) + content


class _Reader:
    """Reads what `simplified` in wire.R leaves of a value."""

    def __init__(self, content: bytes) -> None:
        self._stream = io.BytesIO(content)
        self._stream.seek(len(_HEADER))
        self._symbols: list[str] = []  # each is written once, and then referred to by its number

    def value(self) -> Any:
        flags = self._integer()
        kind = flags & 0xFF
        if kind == _NULL:
            return None
        if kind == _REFERENCE:
            return self._symbols[(flags >> 8) - 1]
        if kind == _SYMBOL:
            self._symbols.append(self.value())
            return self._symbols[-1]
        if kind == _PAIR:
            return {self.value(): self.value()} | (self.value() or {})
        length = self._integer()
        if kind == _TEXT:
            return self._stream.read(length).decode(errors="replace") if length >= 0 else "NA"
        if kind == _INTEGER:
            return [self._integer() for _ in range(length)]
        if kind == _DOUBLE:
            numbers = np.frombuffer(self._stream.read(8 * length), ">f8").astype(float)
            numbers[np.isnan(numbers)] = np.nan  # NA is a NaN that makes NumPy warn
            return numbers.reshape(self._attributes(flags).get("dim", length), order="F")
        entries = [self.value() for _ in range(length)]
        names = self._attributes(flags).get("names")
        return entries if names is None else dict(zip(names, entries, strict=True))

    def _attributes(self, flags: int) -> dict[str, Any]:
        return self.value() if flags & _HAS_ATTRIBUTES else {}

    def _integer(self) -> int:
        return int(struct.unpack(">i", self._stream.read(4))[0])
