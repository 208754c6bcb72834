"""What the text of a cell means: a number, a missing value or a class."""

import re
import unicodedata
from collections import Counter
from itertools import repeat

import numpy as np

import robfw
from robfw_builtin.data.errors import FileError

MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "?"}
MINUS = "\u2212"  # the typographic one
UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no result
ERROR = r"#[^\s,;|a-z#]{2,16}[!?]|#N/[AD]\b|#NV\b|Err:\d{3}"  # a spreadsheet's, in any language: #DIV/0!

_NUMBER = {
    mark: re.compile(rf"[+-]?(\d+({re.escape(mark)}\d*)?|{re.escape(mark)}\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
_NUMERIC = re.compile(rf"[+\-{MINUS}]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_AMOUNT = re.compile(rf"[-+{MINUS}(]?[$€£]?\s?\d[\d\s.,']*[%$€£]?[-)]?")
_DOTTED_DATE = re.compile(r"\d+\.\d+\.\d{4}")


def as_text(value: object) -> str:
    """A typed value as a cell on one line."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return " ".join(str(value).splitlines())


def as_number(cell: str, mark: str) -> float | None:
    plain = cell.replace(MINUS, "-")
    return float(plain.replace(mark, ".")) if _NUMBER[mark].fullmatch(plain) else None


def as_any_number(cell: str) -> float | None:
    """The number, with either decimal mark."""
    return as_number(cell.replace(",", "."), ".")


def is_numeric(cell: str) -> bool:
    """Whether the cell is meant as a number, even one with thousands separators."""
    return _NUMERIC.fullmatch(cell) is not None


def is_amount(cell: str) -> bool:
    """Whether the cell is a number as a spreadsheet may show it, such as 12%, 1,234.5 or (0.25)."""
    return bool(_AMOUNT.fullmatch(cell)) and not _DOTTED_DATE.fullmatch(cell)


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_error(cell: str) -> bool:
    return re.fullmatch(ERROR, cell) is not None


def is_missing_level(cell: str) -> bool:
    """A class or a level may well be called "none" or "-"."""
    return is_missing(cell) and cell.lower() not in ("none", "-")


def class_labels(cells: list[str]) -> robfw.Ints:
    """Classes numbered from 0 in sorted order, by value if all are numbers. The class -1 stays -1."""
    codes, levels = factor_codes(cells)
    if "-1" not in levels:
        return codes
    outliers = levels.index("-1")
    return np.where(codes == outliers, -1, codes - (codes > outliers))


def factor_codes(cells: list[str]) -> tuple[robfw.Ints, list[str]]:
    """Each cell's level from 0, or -1 if it is missing, and the levels: by value if all are numbers."""
    spelt, counts = {}, Counter[str]()
    for cell, count in Counter(cells).items():
        if not is_missing_level(cell):
            spelt[cell] = unicodedata.normalize("NFKC", cell.replace(MINUS, "-"))
            counts[spelt[cell]] += count
    _refuse_slips(counts)
    values = {cell: as_any_number(name) for cell, name in spelt.items()}
    keys = spelt if None in values.values() else values
    levels = sorted(set(keys.values()))  # type: ignore[type-var]
    numbering = {key: number for number, key in enumerate(levels)}
    codes = {cell: numbering[key] for cell, key in keys.items()}
    return np.fromiter(map(codes.get, cells, repeat(-1)), np.int64, len(cells)), list(map(as_text, levels))


def _refuse_slips(counts: Counter[str]) -> None:
    """A class of one row that is another class but for case or a stray mark is most likely a typing slip."""
    spellings: dict[str, str] = {}
    for cell, count in counts.most_common():
        usual = spellings.setdefault("".join(filter(str.isprintable, cell)).casefold().rstrip(" .,;"), cell)
        if usual != cell and count == 1:
            raise FileError(
                f"one row has the class {cell!r} and others {usual!r}. Spell them alike, or apart."
            )
