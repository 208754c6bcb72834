"""Dates that were saved as numbers, and would pass for a measurement."""

from collections.abc import Iterable

from robfw_builtin.data.ids import words_of

_NAMES = {"date", "datetime", "dob", "timestamp"}
_RANGES = (
    (10_000, 73_051),  # a spreadsheet's count of days, from 1927 to 2100
    (19_000_101, 21_000_101),  # as 20240115
)


def is_date(name: str, values: Iterable[float | None]) -> bool:
    """The name alone will not do, since "days to due date" and "date weight" are measurements."""
    if _NAMES.isdisjoint(words_of(name)):
        return False
    numbers = [each for each in values if each is not None]
    return any(all(first <= each <= last for each in numbers) for first, last in _RANGES)
