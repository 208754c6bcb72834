"""Which columns name the rows and measure nothing. The `csv` source and the audit share this rule."""

import re
from enum import StrEnum

import numpy as np

import robfw
from robfw_builtin.data.cells import as_any_number, is_missing
from robfw_builtin.data.sheet import Sheet

_THINGS = (
    "(account|animal|case|client|customer|employee|entry|invoice|item|line|member|obs|observation|order"
    "|participant|patient|person|product|record|respondent|row|run|sample|serial|specimen|student|subject|user)"
)
# For a name's words, in lower case. "Acid", "atomic number" and "glycemic index" do not match.
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|idx)( .*)?|(.* )?{_THINGS} ?(id|index|number|num|no|nr|code|key|#)"
    r"|#|index|row|row ?names?|obs|unnamed 0"
)
_DOUBTFUL_NAME = re.compile(r"(.* )?(index|row|obs|no|nr)")
_NUMBERING_NAME = re.compile(r"(.* )?(number|num|code|key)")
_LEAST_ROWS = 10  # fewer whole numbers are often distinct, or consecutive, by chance


class Id(StrEnum):
    ROW_NAMES = "row names"
    CERTAIN = "an id"
    LIKELY = "probably an id"


def find_ids(sheet: Sheet, columns: list[int], numbers: dict[int, robfw.Floats]) -> dict[int, Id]:
    """The ids among these columns, given the values of all but text. A lone one is none, if it has a name."""
    text = np.array([np.inf])
    verdicts = {
        each: id_verdict(sheet.names[each], each, sheet.samples[each], numbers.get(each, text))
        for each in columns
        if len(columns) > 1 or not sheet.names[each]
    }
    return {column: verdict for column, verdict in verdicts.items() if verdict}


def id_verdict(name: str, column: int, sample: list[str], values: robfw.Floats) -> Id | None:
    """From a column's name and place, some of its cells, and all its values, which are NaN where missing."""
    if name and any((as_any_number(cell) or 0) % 1 for cell in sample):  # most measurements' quick way out
        return None
    words = " ".join(words_of(name))
    sampled = [as_any_number(cell) for cell in sample if not is_missing(cell)]
    has_text, numbers = None in sampled, np.array([each for each in sampled if each is not None])
    if not np.isinf(values).any():
        numbers = values[~np.isnan(values)]

    if not name:
        return Id.ROW_NAMES if column == 0 and _are_distinct(numbers) else None
    if not sampled or np.any(numbers != np.floor(numbers)):
        return None
    if _ID_NAME.fullmatch(words):
        return Id.CERTAIN if _are_distinct(numbers) else Id.LIKELY
    if _DOUBTFUL_NAME.fullmatch(words):
        return Id.LIKELY
    if has_text or len(numbers) < _LEAST_ROWS:
        return None
    is_run = np.ptp(numbers) == len(numbers) - 1
    return Id.LIKELY if (is_run or _NUMBERING_NAME.fullmatch(words)) and _are_distinct(numbers) else None


def words_of(name: str) -> list[str]:
    """In lower case, whether spaces, underscores or capitals part them."""
    return [each.lower() for each in re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))]


def _are_distinct(numbers: robfw.Floats) -> bool:
    return bool(np.diff(np.sort(numbers)).all())
