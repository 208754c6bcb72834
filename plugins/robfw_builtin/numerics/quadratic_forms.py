"""The chance that a quadratic in independent standard Normal variables is positive.

Its moment generating function exp(K(s)) is inverted, as P = Im of the integral of exp(K(s)) / (pi s) ds, from
the saddle point upwards. No terms cancel there, so a tiny chance has as many digits as a large one.
"""

import numpy as np

from robfw import Floats

_BEND = 0.5  # of the contour away from the vertical: under 1, so that a Normal factor still decays along it
_STEP = 0.1  # of the trapezoid rule, whose error is about exp(-2 pi atan(_BEND) / _STEP)
_BLOCK = 16  # nodes at a time
_BLOCKS = 40  # enough for the slowest decay, which is that of one square
_NEGLIGIBLE = 1e-13  # of the peak: the size of a term at which the contour ends
_LOG_RANGE = 28.0  # of the saddle point. One beyond it means that only rounding could make the form positive.
_BISECTIONS = 50  # which narrow that range to rounding


def chance_positive(squares: Floats, linear: Floats, constant: Floats) -> Floats:
    """For each row, P(sum(squares * z**2 + 2 * linear * z) + constant > 0). A form that is 0 gives 1/2."""
    chances = (1 + np.sign(constant)) / 2
    size = np.sqrt((squares**2 + linear**2).sum(axis=1))
    if (random := size > 0).any():
        # The tail beyond the mean is the one whose contour keeps clear of the pole at 0.
        is_likely = (squares.sum(axis=1) + constant > 0)[random]
        unit = np.where(is_likely, -size[random], size[random])[:, None]
        tails = _invert(squares[random] / unit, linear[random] / unit, constant[random, None] / unit)
        chances[random] = np.where(is_likely, 1 - tails, tails)
    return np.asarray(chances.clip(0, 1))


def _exponent(s: np.ndarray, a: Floats, b: Floats, c: Floats) -> np.ndarray:
    """K(s) - log(s), for s of shape (rows, nodes)."""
    rest = 1 - 2 * s[:, :, None] * a[:, None]
    terms = 2 * (s[:, :, None] * b[:, None]) ** 2 / rest - np.log(rest) / 2
    return np.asarray(terms.sum(axis=2) + c * s - np.log(s))


def _saddle(a: Floats, b: Floats, c: Floats) -> tuple[Floats, Floats]:
    """Where the exponent is least between 0 and the first singularity, and the width of the peak there."""
    low = np.full(c.shape, -_LOG_RANGE)
    high = -np.log(np.maximum(2 * a.max(axis=1, keepdims=True), np.exp(-_LOG_RANGE)))
    for _ in range(_BISECTIONS):
        s = np.exp(middle := (low + high) / 2)
        rest = 1 - 2 * s * a
        rising = (a / rest + 2 * b**2 * s * (1 + rest) / rest**2).sum(axis=1, keepdims=True) + c > 1 / s
        low, high = np.where(rising, low, middle), np.where(rising, middle, high)
    curvature = (2 * (a / rest) ** 2 + 4 * b**2 / rest**3).sum(axis=1, keepdims=True) + s**-2
    return s, curvature**-0.5


def _invert(a: Floats, b: Floats, c: Floats) -> Floats:
    """Along a hyperbola. Bent one way the integrand dies out fast, so both are followed until one does."""
    start, width = _saddle(a, b, c)
    peak = _exponent(start, a, b, c)
    heights = (np.exp(np.where(np.log(start) < _LOG_RANGE - 1, peak, -np.inf)) * width)[:, 0]
    chances, sums = np.zeros(len(a)), np.full((2, len(a)), -0.5)  # the first node counts half
    pending = np.flatnonzero(heights > 0)
    for block in range(_BLOCKS):
        u = _STEP * np.arange(block * _BLOCK, (block + 1) * _BLOCK)
        ends = np.empty((2, len(pending)))
        for side, bend in enumerate((-_BEND, _BEND)):
            s = start[pending] + width[pending] * (1j * np.sinh(u) + bend * (np.cosh(u) - 1))
            with np.errstate(all="ignore"):  # the wrong way may overflow
                terms = np.exp(_exponent(s, a[pending], b[pending], c[pending]) - peak[pending])
                terms *= 1j * np.cosh(u) + bend * np.sinh(u)
                sums[side, pending] += terms.imag.sum(axis=1)
            ends[side] = np.where(np.isfinite(sums[side, pending]), np.abs(terms[:, -1]), np.inf)
        chances[pending] = sums[ends.argmin(axis=0), pending] * heights[pending] * _STEP / np.pi
        if not len(pending := pending[ends.min(axis=0) > _NEGLIGIBLE]):
            break
    return chances
