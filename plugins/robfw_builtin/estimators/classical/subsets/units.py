"""Each column's origin and unit, which are chosen so that no row loses a digit.

The origin is the entry nearest to 0, since a mean or a median could round the other rows. But where that
entry is a gross outlier, as a code for "missing" among dates is, the origin is a median. The unit is a power
of 2 near the lower quartile of the distinct sizes, so that no point mass can set it.
"""

import math

from robfw import Floats
from robfw_builtin.numerics.compiled import helper, kernel

GROSS = 1000.0
"""An entry over its column's median size: far beyond any tail, and well short of rounding."""

_MAX_ENTRY = 1e140  # in the units, so that sums of squares stay in range
_MIN_UNIT = 1e-300  # its reciprocal must be finite
_ORIGIN_SHARE = 1 / 16  # a datum is rounded once, whereas a workspace's `rounding` allows for many operations
_PROBE_MARGIN = 8.0  # the factor by which the probes' median may be off


@helper
def _sort_sizes(probes: Floats, origin: float, sizes: Floats) -> None:
    """The sorted distances of sorted values from the origin. The greatest is always at one of the ends."""
    low, high = 0, len(probes) - 1
    while low <= high:
        below, above = origin - probes[low], probes[high] - origin
        sizes[high - low] = below if below > above else above
        low, high = (low + 1, high) if below > above else (low, high - 1)


@helper
def _are_far_from_0(sizes: Floats) -> bool:
    """Whether over half of these sorted sizes differ by little, but do not all tie."""
    half, are_far = len(sizes) // 2, False
    for i in range(len(sizes) - half):
        if sizes[i + half] == sizes[i]:
            return False
        are_far |= GROSS * (sizes[i + half] - sizes[i]) < sizes[i]
    return are_far


@kernel
def standardise(
    columns: Floats, n: int, probes: Floats, origin_sizes: Floats, found: Floats, sizes: Floats
) -> tuple[bool, bool]:
    """Put the n rows of `columns` in standard units, given a sorted sample of each column as its `probes`.

    A first column with no probes becomes the intercept's, and without one every origin is 0. The rows of
    `found` get the origins, the units, and 1 for a column that may have a gross entry. `sizes` is scratch, as
    long as the probes. Returns whether any probes tie, and whether any entry may be gross.
    """
    first, count = len(columns) - len(probes), len(sizes)
    has_ties = may_be_gross = False
    for i in range(n * first):
        columns[0, i] = 1.0
    for d in range(len(probes)):
        column = columns[first + d]
        origin, largest = column[0] * first, 0.0
        for i in range(n):
            size = abs(column[i])
            if size < abs(origin):
                origin = column[i]
            if size > largest:
                largest = size
        _sort_sizes(probes[d], origin, sizes)
        if first and _are_far_from_0(sizes):
            origin = probes[d, count // 2]
            _sort_sizes(probes[d], origin, sizes)

        zeros, rises = int(sizes[0] == 0), 0
        for i in range(1, count):
            zeros += sizes[i] == 0
            rises += sizes[i] > sizes[i - 1]
        typical, passed = largest, 0
        for i in range(1, count):
            passed += sizes[i] > sizes[i - 1]
            if passed > rises // 4:
                typical = sizes[i]
                break
        typical = typical if typical > largest / _MAX_ENTRY else largest / _MAX_ENTRY
        unit = math.ldexp(1.0, math.frexp(typical + _MIN_UNIT)[1])
        for i in range(n):
            column[i] = (column[i] - origin) * (1 / unit)

        is_spread = largest > GROSS / _PROBE_MARGIN * sizes[(zeros + count - 1) // 2]
        found[0, d], found[1, d], found[2, d] = origin, unit, is_spread
        origin_sizes[first + d] = _ORIGIN_SHARE * abs(origin) / unit
        has_ties |= rises < count - 1
        may_be_gross |= is_spread
    return has_ties, may_be_gross
