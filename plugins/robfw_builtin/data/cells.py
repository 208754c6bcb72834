"""What the text of a cell means: a number, a missing value or a class."""

import re
import unicodedata
from collections import Counter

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


def class_labels(cells: list[str]) -> robfw.Ints:
    """Classes numbered from 0 in sorted order, by value if all are numbers. The class -1 stays -1."""
    spelt, counts = {}, Counter[str]()
    for cell, count in Counter(cells).items():
        spelt[cell] = unicodedata.normalize("NFKC", cell.replace(MINUS, "-"))
        counts[spelt[cell]] += count
    _refuse_slips(counts)
    values = {cell: as_any_number(name) for cell, name in spelt.items()}
    keys = spelt if None in values.values() else values
    classes = sorted(set(keys.values()) - {-1.0, "-1"})  # type: ignore[type-var]
    numbering = {key: number for number, key in enumerate(classes)}
    labels = {cell: numbering.get(key, -1) for cell, key in keys.items()}
    return np.fromiter(map(labels.__getitem__, cells), np.int64, len(cells))


def _refuse_slips(counts: Counter[str]) -> None:
    """A class of one row that is another class but for case or a stray mark is most likely a typing slip."""
    spellings: dict[str, str] = {}
    for cell, count in counts.most_common():
        usual = spellings.setdefault("".join(filter(str.isprintable, cell)).casefold().rstrip(" .,;"), cell)
        if usual != cell and count == 1:
            raise FileError(
                f"one row has the class {cell!r} and others {usual!r}. Spell them alike, or apart."
            )
