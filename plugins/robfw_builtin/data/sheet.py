"""Finding the table in a CSV file as people save it: its separator, header and rows."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass

_SEPARATORS = "\t;,|"  # a tie goes to the first, as commas may also be decimal marks
_SAMPLED_ROWS = 200
_NUMERIC = re.compile(r"[+\-\u2212]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "?"}

Record = tuple[int, list[str]]  # the line's number, and its cells


@dataclass(frozen=True)
class Sheet:
    """A table of text. A column with no name, such as R's row names, has the name ""."""

    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    separator: str


def read_sheet(text: str, separator: str | None, header: bool | None) -> Sheet:
    if declared := re.match(r'"?sep=(.)"?[\r\n]', text):  # Excel's own hint
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    chosen = separator or max(_SEPARATORS, key=lambda each: _support(text, each))
    if not separator and not _support(text, chosen)[0]:
        chosen = ","
    records = _records(re.sub(r'(?m)^""(?=\r?$)', "NA", text), chosen)  # a lone column's missing value
    if not records:
        raise ValueError("the file is empty")

    records = _without_titles(records)
    if header is None and _is_numeric(records[0][1]):
        raise ValueError(
            f"line {records[0][0]} holds numbers where the columns' names should be. "
            "Set header = false if it is data, or header = true if those are the names."
        )
    if header is False:
        names = [str(number) for number in range(1, max(len(cells) for _, cells in records) + 1)]
    else:
        (_, names), *records = records
    if not records:
        raise ValueError("the file has a header and no rows")
    if _has_row_names(names, records, certain=chosen != "," or f'"{records[0][1][0]}",' in text):
        names = ["", *names]

    width = len(names)
    for line, cells in records:
        if any(cells[width:]):
            hint = ' If the commas are decimal marks, set separator = ";".' if chosen == "," else ""
            raise ValueError(f"line {line} has {len(cells)} fields, and the header has {width}.{hint}")
    columns = [[cells[index] if index < len(cells) else "" for _, cells in records] for index in range(width)]
    used = [index for index in range(width) if (names[index] and header is not False) or any(columns[index])]
    return Sheet([names[i] for i in used], [columns[i] for i in used], [line for line, _ in records], chosen)


def _records(text: str, separator: str, limit: int | None = None) -> list[Record]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    stripped = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    try:
        return list(itertools.islice((record for record in stripped if any(record[1])), limit))
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} is not CSV: {error}") from None


def _support(text: str, separator: str) -> tuple[bool, int]:
    """Whether the separator splits most of the first rows alike, and how many numbers that reveals."""
    try:
        rows = [cells for _, cells in _records(text, separator, _SAMPLED_ROWS)]
    except ValueError:
        return False, 0
    split = [cells for cells in rows if len(cells) > 1]
    has_number = sum(any(_NUMERIC.fullmatch(cell) for cell in cells) for cells in split)
    return has_number > 0 and 2 * len(split) >= len(rows), has_number


def _is_numeric(cells: list[str]) -> bool:
    """Whether a row has a number in it, and so looks like data."""
    return any(_NUMERIC.fullmatch(cell) for cell in cells)


def _without_titles(records: list[Record]) -> list[Record]:
    """Drop the lines above the header: those with no number that fill fewer cells than it does."""

    def filled(record: Record) -> int:
        return sum(map(bool, record[1]))

    above = list(itertools.takewhile(lambda record: not _is_numeric(record[1]), records))
    if not above or len(above) == len(records):
        return records
    # The header is the first row that is about as full as the data. A later one could be a row of NAs.
    usual = Counter(map(filled, records[len(above) :][:_SAMPLED_ROWS])).most_common(1)[0][0]
    named = [
        index for index, (_, cells) in enumerate(above) if not {each.lower() for each in cells} <= MISSING
    ]
    if not named:
        return records
    fullest = max(filled(above[index]) for index in named)
    candidates = [index for index in named if filled(above[index]) >= min(usual, fullest)]
    if usual == 1:  # a title fills as many cells as the header, so only a blank line sets it apart
        candidates = [i for i in candidates if not i or above[i][0] > above[i - 1][0] + 1][-1:] or [0]
    return records[candidates[0] :]


def _has_row_names(names: list[str], records: list[Record], *, certain: bool) -> bool:
    """R's write.table leaves the row names' column out of the header."""
    if not all(len(cells) == len(names) + 1 and cells[-1] for _, cells in records):
        return False
    firsts = [cells[0] for _, cells in records]
    if len(set(firsts)) < len(firsts):
        return False
    # Decimal commas look the same, unless the row names are text, or count from 1 in quotes.
    counts_up = firsts == [str(number) for number in range(1, len(firsts) + 1)]
    return not any(map(_NUMERIC.fullmatch, firsts)) or (counts_up and certain)
