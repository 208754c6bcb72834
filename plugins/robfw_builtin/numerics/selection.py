"""Selecting the smallest of many costs by counting, which vectorises where partitioning cannot."""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import helper

_INFINITY_BITS = 0x7FF0000000000000
_FIRST_STEP = 1 << 49  # about a tenth of the value
_PROBES_WITHOUT_TIES = 12  # are usually enough from a good guess
_PROBES_PER_JUMP = 4  # after those, since a jump to real values costs about as much as so many


@helper
def _count_up_to(bits: Ints, limit: int) -> int:
    count = 0
    for i in range(len(bits)):
        count += bits[i] <= limit
    return count


@helper
def _extremes_between(bits: Ints, low: int, high: int) -> tuple[int, int]:
    """The least and the greatest of the values above `low` and up to `high`."""
    least, greatest = _INFINITY_BITS, 0
    for i in range(len(bits)):
        value = bits[i]
        least = min(least, value if value > low else _INFINITY_BITS)
        greatest = max(greatest, value if value <= high else 0)
    return least, greatest


@helper
def find_cutoff(bits: Ints, wanted: int, guess: int) -> tuple[int, int]:
    """A cutoff with `wanted` values up to it, and how many more than that tie at it.

    `bits` are non-negative floats viewed as integers, which sort alike. Bisecting them takes as few
    steps for costs near 1e200 as near 1, and fewer still from a good `guess`.
    """
    low, high, count_high = -1, _INFINITY_BITS, len(bits)
    probe, step, probes = guess, _FIRST_STEP, 0
    while count_high > wanted and high - low > 1:
        if not low < probe < high:
            probe = low + (high - low) // 2
        count = _count_up_to(bits, probe)
        if count >= wanted:
            high, count_high = probe, count
            probe -= step
        else:
            low = probe
            probe += min(step, _INFINITY_BITS - probe)
        step = min(2 * step, _INFINITY_BITS // 2)
        probes += 1
        if probes >= _PROBES_WITHOUT_TIES and probes % _PROBES_PER_JUMP == 0 and count_high > wanted:
            least, high = _extremes_between(bits, low, high)
            low = least - 1
    return high, count_high - wanted


@helper
def trim(costs: Floats, labels: Ints, kept: int, guess: int) -> int:
    """Give the label -1 to all but the `kept` cheapest rows. Returns the cutoff, as the next guess."""
    bits = costs.view(np.int64)
    if kept == len(bits):
        return guess
    cutoff, surplus = find_cutoff(bits, kept, guess)
    for i in range(len(bits)):
        labels[i] = labels[i] if bits[i] <= cutoff else -1
    i = len(bits)
    while surplus:  # of rows that tie, the last go
        i -= 1
        if bits[i] == cutoff:
            labels[i] = -1
            surplus -= 1
    return cutoff
