"""Dates and parts of dates that were saved as numbers, and would pass for a measurement.

The name alone will not do, since "days to due date", "date weight" and "drinks per day" are measurements.
So the values must suit it too.
"""

import re
from collections.abc import Iterable

import numpy as np

from robfw import Floats
from robfw_builtin.data.ids import words_of

_DATE_NAMES = {"date", "datetime", "dob", "timestamp"}
_DATE_RANGES = (
    (10_000, 73_051),  # a spreadsheet's count of days, from 1927 to 2100
    (19_000_101, 21_000_101),  # as 20240115
)

# Each part's names, and the ranges that its values can have. A plural, as in "days", is a duration.
_YEARS = ((1700, 2100), (190_001, 210_012))  # as 2024, or with the month as 202401
_PARTS = (
    ({"year", "yr", "yyyy", "jahr", "année", "año"}, _YEARS),
    ({"quarter", "qtr"}, ((1, 4),)),
    ({"month", "mon", "mo", "mnth", "monat", "mois", "mes"}, ((0, 12), _YEARS[1])),
    ({"week", "wk", "weekofyear"}, ((0, 53),)),
    ({"day", "mday", "dayofmonth", "tag", "jour", "día"}, ((1, 31),)),
    ({"weekday", "wday", "dow", "dayofweek"}, ((0, 7),)),
    ({"doy", "yday", "dayofyear", "julian", "julday"}, ((0, 366),)),
    ({"hour", "hourofday"}, ((0, 24),)),
    ({"minute"}, ((0, 59),)),
)
_SHORT_YEARS = (50, 99)  # as 73 for 1973. Lower ones may as well count the years of a study.
_COMPOUND = re.compile(r"\b(day|week|hour) (year|month|week|day)\b")  # what is left of "day of the week"
_FILLERS = {"of", "the", "no", "nr", "num", "number", "calendar", "date"}
# With one of these beside it, a part is the unit of a measurement.
_MEASURES = {"per", "a", "each", "in", "to", "since", "until", "age", "duration", "length", "stay", "tenure"}
_MEASURES |= {"count", "total", "mean", "avg", "max", "min", "lag", "delay", "gestation", "gestational"}
_PLURAL = re.compile(r".*[^isu]s")  # as in "drinks_day", but not "diagnosis_month"
_LEAST_REACH = 0.25  # of a part's range, by the median: dates fill it, and counts crowd at its low end


def as_date(name: str, values: Iterable[float | None]) -> str | None:
    """Whether the column is a date or part of one, in words."""
    words, numbers = words_of(name), np.array([each for each in values if each is not None])
    if not len(numbers):
        return None
    if not _DATE_NAMES.isdisjoint(words) and any(_lie_in(numbers, *each) for each in _DATE_RANGES):
        return "a date"
    return "part of a date" if np.all(numbers == np.floor(numbers)) and _is_part(words, numbers) else None


def _is_part(words: list[str], numbers: Floats) -> bool:
    kept = _COMPOUND.sub(r"\1of\2", " ".join(each for each in words if each not in _FILLERS)).split()
    for names, ranges in _PARTS:
        if names.isdisjoint(kept):
            continue
        others = [each for each in kept if each not in names]
        if not others:
            short_years = [_SHORT_YEARS] if ranges == _YEARS else []
            return any(_lie_in(numbers, *each) for each in [*ranges, *short_years])
        is_count = any(map(_PLURAL.fullmatch, others))
        for first, last in ranges if _MEASURES.isdisjoint(others) else ():
            is_filled = np.median(numbers) >= first + _LEAST_REACH * (last - first)
            if _lie_in(numbers, first, last) and ((first, last) in _YEARS or (is_filled and not is_count)):
                return True
    return False


def _lie_in(numbers: Floats, first: int, last: int) -> bool:
    return bool(np.all((first <= numbers) & (numbers <= last)))
