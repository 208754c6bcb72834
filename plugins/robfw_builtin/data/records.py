"""Splitting text into records, strictly, and finding the separator that does it.

pandas pads a short row, may cut a long one, forgives stray quotes and cannot say which line a row was on. So
where each record is and how many fields it has are settled here, and pandas is given only the checked rows.
"""

import contextlib
import csv
import io
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw_builtin.data.cells import ERROR, is_numeric
from robfw_builtin.data.errors import FileError, check_size

COMMENT = rf" *+(?!{ERROR})#"
UNCLOSED = "opens a quote that is not closed at the end of its cell. Close or remove it."
BLOCK_BYTES = 1 << 21  # of text at a time
_SAMPLE_BYTES = 1 << 20  # a file's layout is told from the records in about so many,
_SAMPLE_RECORDS = 10, 200  # within these limits
_OPENING_BYTES = 64  # in which most rows show a character that no blank one has
_SEPARATORS = "\t;,| "  # a tie goes to the first, as commas may also be decimal marks
_DECLARED = re.compile(rb'"?sep=([ -~\t])"?(?=\r?\n)')  # Excel's own hint
_PREAMBLE = re.compile(rf"(?:[ \t\r]*+(?:{COMMENT}.*+)?\n)*+(?=.)".encode())  # none if # begins every row


class Records:
    """A record is a line, or several lines if a quoted cell holds line breaks."""

    def __init__(self, text: bytes, separator: str | None) -> None:
        if b"\r" in text and re.search(rb"\r(?!\n)", text):
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if declared := _DECLARED.match(text):
            text, separator = text[declared.end() :], separator or declared[1].decode()
        self.text = text = text if text.endswith(b"\n") else text + b"\n"
        self.starts = _line_starts(text)  # each record's first byte, and then the end of the file
        self.preamble = top[0].count(b"\n") if (top := _PREAMBLE.match(text)) else 0  # lines of comments
        self.sample_size = int(np.clip(text.count(b"\n", 0, _SAMPLE_BYTES), *_SAMPLE_RECORDS))
        self.separator = separator or max(_SEPARATORS, key=self._support)
        if not re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', self.separator):
            raise FileError(f"the separator should be one character such as ; or a tab, not {separator!r}")
        self.escape: str | None = None
        self.lines, self.widths = self._measure()  # each record's first line, and its number of fields
        check_size(columns=int(self.widths.max()), cells=int(self.widths.sum()))
        if len(self.lines) < len(self.starts):
            self.starts = self.starts[self.lines - 1]

    def raw(self, index: int) -> str:
        return self.text[self.starts[index] : self.starts[index + 1]].decode()

    def cells(self, index: int) -> list[str]:
        return self.split(self.raw(index))

    def split(self, text: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(_reader([text], self.separator, escapechar=self.escape))]
        except csv.Error as error:
            raise FileError(f"{text!r:.60} is not a row of a table: {error}") from None

    def joined(self, top: bytes, indices: NDArray[np.int32]) -> bytes:
        gaps = np.flatnonzero(np.diff(indices) > 1)
        firsts, lasts = indices[np.append(0, gaps + 1)], indices[np.append(gaps, -1)]
        spans = zip(self.starts[firsts].tolist(), self.starts[lasts + 1].tolist(), strict=True)
        return b"".join([top, *(memoryview(self.text)[start:end] for start, end in spans)])

    def screen(self, least: int, most: int) -> tuple[Any, Any]:
        """Which records are not empty, and which may be blank, begin with # or have another width."""
        codes, is_long = np.frombuffer(self.text, np.uint8), self.widths > most
        last = self.starts[1:][is_long] - 2
        is_open = (codes[last - (codes[last] == ord("\r"))] != ord(self.separator)) | (self.separator == " ")
        is_unusual = (self.widths < least) | (self.widths > most + 1)
        is_unusual[is_long] |= is_open  # a row may end in a separator
        is_bare = np.isin(np.arange(256), [ord(self.separator), *b'"\t\r ', *range(128, 256)])
        firsts = codes[self.starts[:-1]]
        bare = np.flatnonzero(is_bare[firsts] | (firsts == ord("#")))
        for offset in range(_OPENING_BYTES):
            opening = codes[self.starts[bare] + offset]
            is_unusual[bare[(opening == ord("\n")) | (opening == ord("#"))]] = True
            bare = bare[is_bare[opening]]
        is_unusual[bare] = True
        return (firsts != ord("\n")) & (firsts != ord("\r")), is_unusual

    def _body(self, size: int | None = None) -> Iterator[str]:
        """The lines, with those of the preamble empty, since a comment may hold a lone quote."""
        lines = io.TextIOWrapper(io.BytesIO(self.text[:size]), "utf-8", "ignore", newline="\n")
        return itertools.chain([""] * self.preamble, itertools.islice(lines, self.preamble, None))

    def _support(self, separator: str) -> tuple[bool, bool, bool, int]:
        """The best one splits the header and most of the first rows, and reveals numbers in the most."""
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):  # the rows above a fault still tell
            split = (list(map(str.strip, row)) for row in _reader(self._body(2 * BLOCK_BYTES), separator))
            rows += itertools.islice(filter(any, split), self.sample_size)
        plain = [cells for cells in rows if not cells[0].startswith("#")] or rows
        numeric = [cells for cells in plain if len(cells) > 1 and any(map(is_numeric, cells))]
        if not numeric or 2 * sum(len(cells) > 1 for cells in plain) < len(plain):
            return False, False, separator == ",", 0
        above = rows[: rows.index(numeric[0])]
        splits_header = not above or any(len(cells) > 1 for cells in above)
        return True, splits_header, separator != " ", len(numeric)  # any text may hold spaces

    def _measure(self) -> tuple[Any, Any]:
        lines = np.arange(1, len(self.starts) + 1, dtype=np.int32)
        if self.separator != " ":
            # Unless a quote holds a separator or a line break, counting them is exact and much quicker.
            marks = self.text.translate(None, bytes(set(range(256)) - set(f'{self.separator}"\n'.encode())))
            if b'"' not in (marks := marks.replace(b'""', b"")):
                width = marks.index(b"\n") + 1
                if marks == marks[:width] * (len(marks) // width):
                    return lines, np.broadcast_to(width, len(lines) - 1)
                return lines, np.diff(_line_starts(marks)).astype(np.int32)
        elif b'"' not in self.text:
            return lines, np.fromiter(map(len, map(bytes.split, io.BytesIO(self.text))), np.int32)
        ends, counts = array("i", [0]), array("i")
        reader = _reader(self._body(), self.separator, escapechar=self.escape, strict=True)
        try:
            for cells in reader:
                counts.append(len(cells))
                ends.append(reader.line_num)
        except csv.Error as error:
            if not self.escape and b'\\"' in self.text:
                self.escape = "\\"  # R's write.table puts it before a quote in a cell
                return self._measure()
            problem = UNCLOSED if '"' in self.raw(ends[-1]) else f"is not a row of a table: {error}"
            raise FileError(f"line {ends[-1] + 1} {problem}") from None
        return np.asarray(ends) + 1, np.asarray(counts)


def _line_starts(text: bytes) -> robfw.Ints:
    codes, starts = np.frombuffer(text, np.uint8), [np.zeros(1, np.int64)]
    for at in range(0, len(text), BLOCK_BYTES):
        starts.append(np.flatnonzero(codes[at : at + BLOCK_BYTES] == ord("\n")) + at + 1)
        check_size(rows=sum(map(len, starts)) - 1)
    return np.concatenate(starts)


def _reader(lines: Iterable[str], separator: str, **options: Any) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)
