"""Telling, from a file's first records, which are titles, comments, the header and rows."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robfw_builtin.data.cells import as_any_number, is_missing, is_numeric
from robfw_builtin.data.records import Records, sample_size

_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z][A-Z/0]+[!?])")
_MISTYPED = re.compile(r"\W*(\d|inf(inity)?$)", re.IGNORECASE)
_NAME_DIGITS = 4  # the most that a year, an age or a dose has, and numbers like those may name columns


class Record(NamedTuple):
    position: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    names: list[str] | None  # None if there is no header. A column with no name has the name "".
    first: int  # the record from which on every one is a row, a blank or a comment
    sample: list[list[str]]  # the first rows
    width: int  # the fields that a row may fill
    numeric: list[int]  # the columns in which the sample has mostly numbers
    is_coded: bool  # whether rows begin with #, as colours and ticket numbers do
    is_ambiguous: bool  # whether the first row could as well be the header

    def is_like_row(self, cells: list[str], columns: list[int]) -> bool:
        """Whether the cells are as many as a row's, and have numbers or missing values in these columns."""
        found = [cells[index] for index in columns] if len(cells) >= self.width else []
        return any(found) and all(is_numeric(cell) or is_missing(cell) for cell in found)

    def is_comment(self, records: Records, position: int) -> bool:
        raw, cells = records.raw(position).lstrip(" "), records.cells(position)
        if not raw.startswith("#") or _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return False
        is_spaced = re.match(r"#+\s", raw) is not None
        is_like_row = any(self.is_like_row(cells, [index]) for index in self.numeric if index)
        if self.is_coded:
            return is_spaced and not is_like_row
        if is_like_row and not (is_spaced and 0 in self.numeric):
            raise ValueError(
                f"line {records.lines[position]} begins with #, and could be a row or a comment. "
                "Put its first cell in quotes if it is a row, or else delete it."
            )
        return True


def find_layout(records: Records, header: bool | None) -> Layout:
    head, is_coded = _head(records)
    start = _below_titles(records, head)
    top, rows = head[start], head[start + 1 :]
    names: list[str] | None = top.cells
    first, is_ambiguous = top.position + 1, False
    commented = None if header is False else _commented_header(records, top, numbers_too=bool(header))
    has_values = any(map(is_numeric, top.cells)) or all(map(is_missing, top.cells))
    if header is False or has_values or (commented and _may_be_row(top)):
        is_data = _is_typical(top.cells, rows)
        if commented and (is_data or not _counts_up(top.cells)):
            if header and not is_data:
                either = " or ".join(f"line {records.lines[each.position]}" for each in (commented, top))
                raise ValueError(f"the header could be {either}. Remove the # of the first, or that line.")
            first, names, rows = commented.position + 1, commented.cells, head[start:]
        elif not header:
            first, names, rows = top.position if start else records.preamble.start, None, head[start:]
            is_ambiguous = header is None and not (is_data and _is_precise(top.cells, records.separator))
    if not rows:
        raise ValueError("the file has a header and no rows")

    if names is not None and _has_row_names(records, names, rows):
        names = ["", *names]
    sample = [row.cells for row in rows]
    columns = enumerate(itertools.zip_longest(*sample, fillvalue=""))
    numeric = [index for index, cells in columns if _is_mostly_numeric(cells)]
    width = _commonest([len(cells) for cells in sample]) if names is None else len(names)
    return Layout(names, first, sample, width, [i for i in numeric if i < width], is_coded, is_ambiguous)


def _head(records: Records) -> tuple[list[Record], bool]:
    """The first records but for blanks and comments, and whether the rows begin with #."""
    every = (
        Record(index, records.cells(index)) for index in range(records.preamble.stop, len(records.widths))
    )
    head = list(
        itertools.islice((record for record in every if any(record.cells)), sample_size(records.content))
    )
    if not head:
        raise ValueError("the file is empty")
    marked = [record for record in head if records.raw(record.position).lstrip(" ").startswith("#")]
    codes = [record for record in marked if re.match(r"#\w", record.cells[0])]
    is_coded = 2 * sum(any(map(is_numeric, record.cells)) for record in codes) >= len(head)
    comments = {record.position for record in marked if not (is_coded and record in codes)}
    if is_coded and len(head[0].cells) == len(codes[-1].cells):
        comments.discard(head[0].position)  # the header of the codes' column may well be "#"
    return [record for record in head if record.position not in comments] or head, is_coded


def _below_titles(records: Records, head: list[Record]) -> int:
    """Where the table begins. A title has no number, and is narrower than the header or set apart from it."""

    def filled(record: Record) -> int:
        return sum(map(bool, record.cells))

    def is_apart(index: int) -> bool:
        return not index or head[index].position > head[index - 1].position + 1

    above = list(itertools.takewhile(lambda record: not any(map(is_numeric, record.cells)), head))
    named = [index for index, record in enumerate(above) if not all(map(is_missing, record.cells))]
    if not named or len(above) == len(head):
        return 0
    usual = _commonest([filled(record) for record in head[len(above) :]])
    fullest = max(filled(above[index]) for index in named)
    commented = _commented_header(records, head[len(above)], numbers_too=False)
    if (commented and fullest < min(usual, filled(commented))) or (
        fullest == 1 and usual > 2 and is_apart(len(above))
    ):
        return len(above)
    # The header is the first line that is about as full as the rows. The next could be a row of NAs.
    first, *later = (index for index in named if filled(above[index]) >= min(usual, fullest))
    return max([first, *(index for index in later if is_apart(index) and not _may_be_row(above[index]))])


def _may_be_row(record: Record) -> bool:
    """Whether a line with no number could still be a row, with values that are missing or mistyped."""
    return any(is_missing(cell) or _MISTYPED.match(cell) for cell in record.cells if cell)


def _commented_header(records: Records, top: Record, *, numbers_too: bool) -> Record | None:
    """The last comment above the rows that has a name for each column, as from `np.savetxt`."""
    for position in reversed(range(records.preamble.start, top.position)):
        text = records.raw(position).strip(" \r\n")
        if not text.startswith("#") and any(records.split(text)):
            break
        bare = text.lstrip("#")
        is_own_name = records.separator != " " and bare.startswith(records.separator)
        for cells in map(records.split, [text, bare[1:]] if is_own_name else [bare]):
            if (
                len(cells) == len(top.cells)
                and any(cells)
                and (numbers_too or not any(map(is_numeric, cells)))
            ):
                return Record(position, cells)
        if re.search(r"\w", text):  # only a rule or an empty comment may stand below the names
            break
    return None


def _is_typical(cells: list[str], rows: list[Record]) -> bool:
    """Whether each cell is of its column's kind, and no further from the values than they are apart."""
    columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
    for cell, column in zip(cells, columns, strict=False):
        values = [value for value in map(as_any_number, column) if value is not None]
        if values:
            value, spread = as_any_number(cell), max(values) - min(values)
            if value is None or not min(values) - spread <= value <= max(values) + spread:
                return False
    return bool(rows)


def _is_precise(cells: list[str], separator: str) -> bool:
    """Whether a number has too many digits to be a name. Between commas it could be a number's decimals."""
    numbers = (cell for cell in cells if is_numeric(cell) and (separator != "," or "." in cell))
    return any(len(re.sub(r"\D", "", cell)) > _NAME_DIGITS for cell in numbers)


def _counts_up(cells: list[str]) -> bool:
    """Whether the numbers could be a run of years."""
    years = [int(cell) for cell in cells if re.fullmatch(rf"[0-9]{{{_NAME_DIGITS}}}", cell)]
    return len(years) == sum(map(is_numeric, cells)) > 1 and bool(np.all(np.diff(years) > 0))


def _has_row_names(records: Records, names: list[str], rows: list[Record]) -> bool:
    """R's write.table leaves the row names' column out of the header."""
    full = [row for row in rows if len(row.cells) == len(names) + 1 and row.cells[-1]]
    firsts = [row.cells[0] for row in rows]
    if 2 * len(full) <= len(rows) or len(set(firsts)) < len(firsts):
        return False
    # Decimal commas or a lost name look the same, unless the row names are text, are quoted or count from 1.
    if all(_quotes_text_only(records.raw(row.position), row.cells) for row in full):
        return True
    if records.separator == ",":
        return not any(map(_MISTYPED.match, firsts))
    return not any(map(is_numeric, firsts)) or firsts == [str(row + 1) for row in range(len(firsts))]


def _quotes_text_only(raw: str, cells: list[str]) -> bool:
    """Whether the first cell is in quotes where a number is not, which marks it as text."""
    return raw.startswith('"') and raw.count('"') < 2 * len(cells)


def _is_mostly_numeric(cells: tuple[str, ...]) -> bool:
    count = sum(map(is_numeric, cells))
    return count > 0 and 2 * count >= len(cells) - sum(map(is_missing, cells))


def _commonest(counts: list[int]) -> int:
    return Counter(counts).most_common(1)[0][0]
