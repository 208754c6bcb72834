"""exp and log as plain arithmetic. Calls to the C library would keep the loops around them scalar."""

import math

import numpy as np

from robfw_builtin.numerics.compiled import inlined
from robfw_builtin.numerics.lanes import Lanes, power_of_two

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 21 zero bits at its end
# Each series ends where its next term is below the rounding of a float64, and the short one below 1e-13.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_SHORT_ATANH_SERIES = _ATANH_SERIES[3:]
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number, as a float64's exponent, in the last bits
_LEAST_EXPONENT = -700.0  # just above where subnormal numbers begin


@inlined
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0. Below -700 it is exactly 0, so that no slow subnormal number arises."""
    clipped = x if x > _LEAST_EXPONENT else _LEAST_EXPONENT
    rounded = clipped * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
    square, odd, even = rest * rest, _EXP_SERIES[0], _EXP_SERIES[1]
    for term in range(2, len(_EXP_SERIES), 2):  # two short chains of products run side by side
        odd, even = odd * square + _EXP_SERIES[term], even * square + _EXP_SERIES[term + 1]
    value = (odd * rest + even) * np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return float(value) if x > _LEAST_EXPONENT else 0.0


@inlined
def log_one_plus(x: float) -> float:
    """log(1 + x) for finite x >= 0."""
    whole = 1.0 + x
    bits = np.float64(whole).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = x / (2.0 + x) if twos == 0 else (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return float(np.int32(twos) * math.log(2) + ratio * series)


@inlined
def logarithm(x: Lanes) -> Lanes:
    """Of positive, finite lanes, to about 13 decimals."""
    power, twos = power_of_two(x * math.sqrt(2))
    ratio = (x - power) / (x + power)
    series = ratio * 0.0
    for coefficient in _SHORT_ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return twos * math.log(2) + ratio * series
