"""Splitting text into records, strictly, and finding the separator that does it.

pandas pads a short row, may cut a long one, forgives stray quotes and cannot say which line a row was on. So
where each record is and how many fields it has are settled here, and pandas is given only the checked rows.
"""

import contextlib
import csv
import io
import itertools
import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw_builtin.data.cells import is_numeric

_SAMPLE_BYTES = 1 << 20  # a file's layout is told from the records in about so many,
_SAMPLE_RECORDS = 10, 200  # within these limits
_SEPARATORS = "\t;,| "  # a tie goes to the first, as commas may also be decimal marks
_DECLARED = re.compile(rb'"?sep=([ -~\t])"?\r?\n')  # Excel's own hint
_PREAMBLE = re.compile(rb"(?:[ \t\r]*+(?:#[^\n]*+)?\n)*+")
_BLOCK_BYTES = 1 << 21
_BLOCK_ROWS = 500  # at least, since pandas spends some time on each column of each block


@dataclass(frozen=True)
class Records:
    """A record is a line, or several lines if a quoted cell holds line breaks."""

    content: bytes
    starts: robfw.Ints  # each record's first byte, and then the end of the file
    lines: robfw.Ints  # likewise, its first line's number
    widths: robfw.Ints  # its number of fields, unless it is blank or in the preamble
    preamble: range  # the comments and blank lines at the top
    separator: str
    escape: str | None

    def raw(self, index: int) -> str:
        return self.content[self.starts[index] : self.starts[index + 1]].decode()

    def cells(self, index: int) -> list[str]:
        return self.split(self.raw(index))

    def split(self, text: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(_reader([text], self.separator, escapechar=self.escape))]
        except csv.Error as error:
            raise ValueError(f"{text!r:.60} is not a row of a table: {error}") from None

    def first_bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.content, np.uint8)[self.starts[:-1]]

    def end_in_separator(self, indices: robfw.Ints) -> NDArray[np.bool_]:
        if self.separator == " ":  # spaces at the end of a line are not counted as a field
            return np.zeros(len(indices), bool)
        text, last = np.frombuffer(self.content, np.uint8), self.starts[indices + 1] - 2
        return np.asarray(text[last - (text[last] == ord("\r"))] == ord(self.separator))

    def blocks(self, indices: robfw.Ints) -> Iterator[tuple[slice, bytes]]:
        """The text of these records, a few megabytes at a time, each with its part of `indices`."""
        size = max(_BLOCK_ROWS, _BLOCK_BYTES * len(self.widths) // len(self.content))
        for first in range(0, len(indices), size):
            block = indices[first : first + size]
            gaps = np.flatnonzero(np.diff(block) > 1)
            firsts, lasts = block[np.append(0, gaps + 1)], block[np.append(gaps, -1)]
            spans = zip(self.starts[firsts].tolist(), self.starts[lasts + 1].tolist(), strict=True)
            yield slice(first, first + len(block)), b"".join(self.content[start:end] for start, end in spans)


def split_records(content: bytes, separator: str | None) -> Records:
    declared = _DECLARED.match(content)
    top = _PREAMBLE.match(content, declared.end() if declared else 0)
    assert top is not None
    skipped = content.count(b"\n", 0, top.end())
    if top.end() == len(content):  # then # begins the rows, as it does a colour's code
        skipped = int(bool(declared))
    preamble = range(bool(declared), skipped)
    separator = separator or (declared[1].decode() if declared else _find_separator(content, skipped))
    if not re.fullmatch(r"[\x01-\x7f]", separator) or separator in '"\r\n':
        raise ValueError(f"{separator!r} cannot be the separator, which is one character such as ; or a tab")

    escape = None
    try:
        lines, widths = _measure(content, skipped, separator, escape)
    except ValueError as error:
        if b'\\"' not in content:
            raise
        try:  # R's write.table puts a backslash before a quote in a cell, where others double it
            lines, widths = _measure(content, skipped, separator, escape := "\\")
        except ValueError:
            raise error from None
    starts = _line_starts(content)
    starts = starts if len(lines) == len(starts) else starts[lines - 1]
    return Records(content, starts, lines, widths, preamble, separator, escape)


def sample_size(content: bytes) -> int:
    return int(np.clip(content.count(b"\n", 0, _SAMPLE_BYTES), *_SAMPLE_RECORDS))


def _line_starts(content: bytes) -> robfw.Ints:
    text = np.frombuffer(content, np.uint8)
    offsets = range(0, len(text), _BLOCK_BYTES)
    ends = [np.flatnonzero(text[at : at + _BLOCK_BYTES] == ord("\n")) + at + 1 for at in offsets]
    return np.concatenate([[0], *ends])


def _measure(content: bytes, skipped: int, separator: str, escape: str | None) -> tuple[Any, Any]:
    """Each record's first line, followed by the line after the last, and each record's number of fields."""
    if separator != " ":
        # Unless a quote holds a separator or a line break, counting them is exact, and five times as quick.
        marks = content.translate(None, bytes(set(range(256)) - set(f'{separator}"\n'.encode())))
        if b'"' not in (marks := marks.replace(b'""', b"")):
            widths = np.diff(_line_starts(marks)).astype(np.int32)
            return np.arange(1, len(widths) + 2, dtype=np.int32), widths

    def reader() -> Any:
        lines = itertools.chain([""] * skipped, _lines(content, skipped))
        return _reader(lines, separator, escapechar=escape, strict=True)

    try:
        widths = np.fromiter(map(len, records := reader()), np.int32)
        if records.line_num == len(widths):
            return np.arange(1, len(widths) + 2, dtype=np.int32), widths
    except csv.Error:
        pass  # counting lines is slow, so it is left until a cell spans several or one must be named
    lines, records = [1], reader()
    try:
        for _ in records:
            lines.append(records.line_num + 1)
    except csv.Error as error:
        if '"' not in next(_lines(content, lines[-1] - 1)):
            raise ValueError(f"line {lines[-1]} is not a row of a table: {error}") from None
        raise unclosed_quote(lines[-1]) from None
    return np.array(lines, np.int32), widths


def unclosed_quote(line: int) -> ValueError:
    return ValueError(
        f"line {line} opens a quote that is not closed at the end of its cell. Close or remove it."
    )


def _lines(content: bytes, skipped: int) -> Iterator[str]:
    return itertools.islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n"), skipped, None)


def _reader(lines: Iterable[str], separator: str, **options: Any) -> Any:
    if separator == " ":
        lines = map(operator.methodcaller("strip", " \r\n"), map(str.expandtabs, lines))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def _find_separator(content: bytes, skipped: int) -> str:
    """The one that splits the header and most of the first rows, and reveals numbers in the most."""

    def support(separator: str) -> tuple[bool, bool, bool, int]:
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):  # the rows above a fault still tell
            stripped = (
                [cell.strip() for cell in row] for row in _reader(_lines(content, skipped), separator)
            )
            rows += itertools.islice(filter(any, stripped), sample_size(content))
        plain = [cells for cells in rows if not cells[0].startswith("#")] or rows
        numeric = [cells for cells in plain if len(cells) > 1 and any(map(is_numeric, cells))]
        if not numeric or 2 * sum(len(cells) > 1 for cells in plain) < len(plain):
            return False, False, separator == ",", 0
        above = rows[: rows.index(numeric[0])]
        splits_header = not above or any(len(cells) > 1 for cells in above)
        return True, splits_header, separator != " ", len(numeric)  # any text may hold spaces

    return max(_SEPARATORS, key=support)
