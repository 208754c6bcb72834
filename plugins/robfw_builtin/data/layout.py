"""Telling which records are titles, comments, the header and rows. A file with any other is refused."""

import itertools
import re
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from robfw_builtin.data.cells import as_any_number, is_error, is_missing, is_numeric
from robfw_builtin.data.errors import FileError, Remedy
from robfw_builtin.data.records import COMMENT, UNCLOSED, Records

_MISTYPED = re.compile(r"\W*(\d|inf(inity)?$)", re.IGNORECASE)
_NAME_DIGITS = 4  # the most that a year, an age or a dose has, and numbers like those may name columns
_Head = dict[int, list[str]]  # the cells of the first records, by their positions


class Layout:
    """The columns' `names`, which are [] if the file has none, the `width` of a row and the `rows`."""

    def __init__(self, records: Records, header: bool | None) -> None:
        self._records = records
        every = ((at, records.cells(at)) for at in range(records.preamble, len(records.widths)))
        head = dict(itertools.islice((each for each in every if any(each[1])), records.sample_size))
        if not head:
            raise FileError("the file is empty")
        codes = [len(row) for row in head.values() if re.match(r"#\w", row[0]) and _has_number(row)]
        # Rows may begin with #, as colours and ticket numbers do. Then they are told by their width.
        self._coded_width = mode(codes) if 2 * len(codes) >= len(head) else None
        comments = {at for at, row in head.items() if self._is_marked(at) and len(row) != self._coded_width}
        head = {at: row for at, row in head.items() if at not in comments} or head

        top = _below_titles(records, head)
        self.names, first = _header(records, head, top, header)
        sample = {at: row for at, row in head.items() if at >= first}
        if not sample:
            raise FileError("the file has a header and no rows")
        self.names = [""] * _has_row_names(records, self.names, sample) + self.names
        self.width = len(self.names) or mode(map(len, sample.values()))
        columns = _columns(sample)[: self.width]
        self._numeric = [field for field, cells in enumerate(columns) if _is_mostly_numeric(cells)]
        is_doubtful = header is None and not self.names and not _is_surely_data(records, head, top)
        self.rows = self._checked_rows(top + 1 if is_doubtful else first)
        if is_doubtful:
            raise FileError(
                f"line {records.lines[top]} holds numbers where the columns' names should be.",
                Remedy("Set {} if it is data,", "header", False),
                Remedy("or {} if those are the names. If it is a note, begin it with #.", "header", True),
            )

    def _checked_rows(self, first: int) -> NDArray[np.int32]:
        records, is_spaced = self._records, self._records.separator == " "
        for at in np.flatnonzero(np.diff(records.lines) > 1).tolist():
            # Two stray quotes make one valid cell of all the rows between them.
            lines = map(records.split, records.raw(at).replace('"', "").splitlines())
            if sum(self._is_like_row(each, self._numeric) for each in lines) > (at >= first):
                raise FileError(f"line {records.lines[at]} {UNCLOSED}")
        # A row may end before its notes, but not before a number, nor where spaces could hide a gap.
        least = self.width if is_spaced else max(self._numeric, default=0) + 1
        is_row, is_unusual = records.screen(least, self.width)
        is_row[:first] = False
        for at in np.flatnonzero(is_row & is_unusual).tolist():
            cells = records.cells(at)
            is_gap = self.width == 1 and records.raw(at).startswith('""')  # as pandas writes one
            is_row[at] = (any(cells) or is_gap) and not self._is_comment(at, cells)
            if is_row[at] and (any(cells[self.width :]) or len(cells) < least):
                others = f"{'the header has' if self.names else 'other rows have'} {self.width}"
                count = f"{len(cells)} field{'s' * (len(cells) > 1)}"
                advice = [Remedy("If the commas are decimal marks, set {}.", "separator", ";")]
                advice *= records.separator == "," and len(cells) > least
                raise FileError(f"line {records.lines[at]} has {count}, and {others}.", *advice)
        return np.flatnonzero(is_row).astype(np.int32)

    def _is_marked(self, at: int) -> bool:
        return re.match(COMMENT, self._records.raw(at)) is not None

    def _is_like_row(self, cells: list[str], fields: list[int]) -> bool:
        """Whether the cells are as many as a row's, and have numbers or missing values in these fields."""
        found = [cells[field] for field in fields] if len(cells) >= self.width else []
        return any(found) and all(is_numeric(cell) or is_missing(cell) for cell in found)

    def _is_comment(self, at: int, cells: list[str]) -> bool:
        if not self._is_marked(at):
            return False
        is_spaced = re.match(r"\s*#+\s", self._records.raw(at)) is not None
        is_like_row = any(self._is_like_row(cells, [field]) for field in self._numeric if field)
        if self._coded_width:
            return is_spaced and not is_like_row
        if is_like_row and not (is_spaced and 0 in self._numeric):
            problem = f"line {self._records.lines[at]} begins with #, and could be a row or a comment."
            raise FileError(f"{problem} Put its first cell in quotes if it is a row, or else delete it.")
        return True


def _below_titles(records: Records, head: _Head) -> int:
    """Where the table begins. A title has no number, and is narrower than the header or set apart from it."""
    filled = {at: sum(map(bool, cells)) for at, cells in head.items()}
    numbered = next((at for at in head if _has_number(head[at])), 0)
    named = [at for at in head if at < numbered and not all(map(is_missing, head[at]))]
    if not named:
        return min(head)
    usual, fullest = mode(filled[at] for at in head if at >= numbered), max(filled[at] for at in named)
    commented = sum(map(bool, _commented_header(records, numbered, False)[0]))
    if fullest < min(usual, commented) or (fullest == 1 and usual > 2 and numbered - 1 not in head):
        return numbered
    # The header is the first line that is about as full as the rows. The next could be a row of NAs.
    first, *later = (at for at in named if filled[at] >= min(usual, fullest))
    return max([first, *(at for at in later if at - 1 not in head and not _may_be_row(head[at]))])


def _header(records: Records, head: _Head, top: int, header: bool | None) -> tuple[list[str], int]:
    """The names, and the position from which every record is a row, a blank or a comment."""
    cells, (names, below) = head[top], _commented_header(records, top, bool(header))
    has_values = _has_number(cells) or all(map(is_missing, cells))
    years = [cell for cell in cells if re.fullmatch(rf"\d{{{_NAME_DIGITS}}}", cell)]
    are_years = len(years) == sum(map(is_numeric, cells)) > 1 and years == sorted(set(years))
    if header is not False and names and (has_values or _may_be_row(cells)):
        if _is_typical(head, top) or not (header or are_years):
            return names, below
        if not are_years:
            either = f"line {records.lines[below - 1]} or line {records.lines[top]}"
            raise FileError(f"the header could be {either}. Remove the # of the first, or that line.")
    if header or (header is None and not has_values):
        return cells, top + 1
    return [], 0 if top == min(head) else top


def _commented_header(records: Records, top: int, numbers_too: bool) -> tuple[list[str], int]:
    """The last comment above `top` if it has a name for each column, as from `np.savetxt`, and its end."""
    for at in reversed(range(top)):
        bare = (text := records.raw(at).strip(" \r\n")).lstrip("#")
        is_own_name = records.separator != " " and bare.startswith(records.separator)
        for cells in map(records.split, [text, bare[1:]] if is_own_name else [bare]) if bare != text else ():
            is_names = any(cells) and (numbers_too or not _has_number(cells))
            if is_names and len(cells) == len(records.cells(top)):
                return cells, at + 1
        if re.search(r"\w", text):  # only a rule or an empty comment may stand below the names
            break
    return [], 0


def _is_surely_data(records: Records, head: _Head, top: int) -> bool:
    """Whether a number has too many digits to be a name. Between commas it could be a number's decimals."""
    numbers = (cell for cell in head[top] if is_numeric(cell) and (records.separator != "," or "." in cell))
    return any(len(re.sub(r"\D", "", cell)) > _NAME_DIGITS for cell in numbers) and _is_typical(head, top)


def _is_typical(head: _Head, top: int) -> bool:
    """Whether each cell is of its column's kind, and no further from those below than they are apart."""
    below = _columns({at: cells for at, cells in head.items() if at > top})
    for value, column in zip(map(as_any_number, head[top]), below, strict=False):
        if values := [each for each in map(as_any_number, column) if each is not None]:
            spread = max(values) - min(values)
            if value is None or not min(values) - spread <= value <= max(values) + spread:
                return False
    return bool(below)


def _has_row_names(records: Records, names: list[str], rows: _Head) -> bool:
    """R's write.table leaves the row names' column out of the header."""
    full = [records.raw(at) for at, cells in rows.items() if len(cells) == len(names) + 1 and cells[-1]]
    firsts = [cells[0] for cells in rows.values()]
    if not names or 2 * len(full) <= len(rows) or len(set(firsts)) < len(firsts):
        return False
    # Decimal commas or a lost name look the same, unless the row names are text, are quoted or count from 1.
    if all(raw.startswith('"') and raw.count('"') < 2 * (len(names) + 1) for raw in full):
        return True
    if records.separator == ",":
        return not any(map(_MISTYPED.match, firsts))
    return not _has_number(firsts) or firsts == [str(row + 1) for row in range(len(firsts))]


def _may_be_row(cells: list[str]) -> bool:
    """Whether a line with no number could still be a row, with values that are missing or mistyped."""
    return any(is_missing(cell) or is_error(cell) or _MISTYPED.match(cell) for cell in cells if cell)


def _has_number(cells: list[str]) -> bool:
    return any(map(is_numeric, cells))


def _is_mostly_numeric(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_numeric, cells)) >= max(1, len(cells) - sum(map(is_missing, cells)))


def _columns(rows: _Head) -> list[tuple[str, ...]]:
    return list(itertools.zip_longest(*rows.values(), fillvalue=""))
