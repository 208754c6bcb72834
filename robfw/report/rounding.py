"""Means, shown to the precision that their standard errors allow."""

import math
import statistics
from collections.abc import Sequence

_MOST_DECIMALS = 7
_MOST_DIGITS = 9  # of a number that is written out in a column of others
_PLAIN_DIGITS = 4  # of a number that has no standard error
_SPARE_DECIMALS = 2  # that a whole table may take on for the sake of its smallest numbers


def with_error(mean: float, mcse: float | None) -> str:
    """Such as 0.9120 (0.0043): the error has two digits, and the mean ends at the same place."""
    if not mcse or not math.isfinite(mcse) or mcse < 1e-14 * abs(mean):
        plain = f"{mean:.0f}" if mean.is_integer() and abs(mean) < 1e9 else f"{mean:.4g}"
        return plain if mcse is None else f"{plain} ({mcse:.2g})"
    place = _place(mcse, 2)
    if -_MOST_DECIMALS <= place <= 0 and abs(mean) < 1e12:
        return f"{mean:z.{-place}f} ({mcse:.{-place}f})"
    digits = max(math.floor(math.log10(max(abs(mean), mcse))) - place, 1)
    return f"{mean:.{digits}e} ({mcse:.1e})"


def evenly(
    numbers: Sequence[tuple[float, float | None]], decimals: int | None, *, is_bounded: bool
) -> list[tuple[str, str]]:
    """Means and their errors as text, all to one number of decimals, which by default suits the median error.

    A number that this would swamp in digits, or round to nothing though it is no rate, gets an exponent.
    """
    is_chosen = decimals is not None
    if decimals is None:
        decimals = _decimals([each for each in numbers if math.isfinite(each[0])], is_bounded)
    texts = []
    for mean, mcse in numbers:
        size = max(abs(mean), mcse or 0)
        digits = decimals + _place(size, 0) if 0 < size < math.inf else 1
        is_lost = digits < 1 and not (is_bounded or is_chosen)
        is_swamped = digits > _MOST_DIGITS and not (mcse and decimals + _place(mcse, 0) <= _PLAIN_DIGITS)
        if is_lost or (is_swamped and not (is_chosen and size < 1e15)):
            text, _, error = with_error(mean, mcse).partition(" ")
            texts.append((text, error.strip("()")))
        else:
            texts.append((f"{mean:z.{decimals}f}", "" if mcse is None else f"{mcse:.{decimals}f}"))
    return texts


def _decimals(numbers: Sequence[tuple[float, float | None]], is_bounded: bool) -> int:
    errors = [mcse for mean, mcse in numbers if mcse and 1e-14 * abs(mean) < mcse < math.inf]
    sizes = [size for mean, mcse in numbers if 0 < (size := max(abs(mean), mcse or 0)) < math.inf]
    if errors:
        place = _place(statistics.median_low(errors), 2)
    elif all(mean.is_integer() for mean, _ in numbers):
        return 0
    else:
        place = _place(statistics.median_low(sizes), _PLAIN_DIGITS)
    if not is_bounded:
        needed = (each for size in sizes if (each := _place(size, 2)) >= place - _SPARE_DECIMALS)
        place = min([place, *needed])
    return min(max(-place, 0), _MOST_DECIMALS)


def _place(number: float, digits: int) -> int:
    """The power of ten at which a positive number ends, when it is rounded to so many digits."""
    return int(f"{number:.{max(digits - 1, 1)}e}".partition("e")[2]) + 1 - digits


def left_out(failed: int, missing: int, total: int, missing_means: str) -> str:
    """Such as "failed in 3 of 20 replicates". It begins with a word, so as not to pass for a value."""
    counts = {word: count for word, count in (("failed", failed), (missing_means, missing)) if count}
    if list(counts.values()) == [total]:
        return next(iter(counts))
    parts = " and ".join(f"{word} in {count:,}" for word, count in counts.items())
    return parts and f"{parts} of {total:,} replicates"
