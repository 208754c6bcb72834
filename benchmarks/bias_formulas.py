"""Maximum biases at the standard Normal, from the formulas for each case. They share no code with robfw."""

import math
from collections.abc import Callable

import numpy as np
from scipy import integrate, optimize, stats

_NORMAL = stats.norm()
_QUARTILE = float(_NORMAL.ppf(0.75))


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-12))


def median(share: float) -> float:
    """Huber (1964)."""
    return float(_NORMAL.ppf(0.5 / (1 - share))) if share < 0.5 else math.inf


def trimmed_mean(share: float, trim: float) -> float:
    """The far mass is trimmed with the top, so a skewed slice of the Normal is averaged."""
    if share > trim:
        return math.inf
    low, high = _NORMAL.pdf(_NORMAL.ppf(np.minimum(np.array([trim, 1 - trim]) / (1 - share), 1)))
    return float((1 - share) * (low - high) / (1 - 2 * trim))


def huber(share: float, corner: float = 1.345) -> float:
    """With the scale known. The far mass pulls with the corner, and the Normal pulls back."""

    def excess(level: float) -> float:
        return float(_NORMAL.pdf(level) - level * _NORMAL.sf(level))

    def pull(bias: float) -> float:
        return share * corner + (1 - share) * (excess(bias - corner) - excess(bias + corner) - corner)

    return _root(pull, 0, 20)


def exploded_mad(share: float) -> float:
    """Under one far mass, which moves the median too. It is 1 at the Normal."""
    center = median(share)
    held = 0.5 / (1 - share)
    return _root(lambda s: _NORMAL.cdf(center + s) - _NORMAL.cdf(center - s) - held, 0, 20) / _QUARTILE


def huber_with_mad(share: float, corner: float = 1.345) -> float:
    return huber(share, corner * exploded_mad(share))


def mad(share: float) -> float:
    """The greater log ratio, of explosion and of implosion under a mass at the centre."""
    imploded = _NORMAL.ppf(0.5 + (0.5 - share) / (1 - share) / 2) / _QUARTILE
    return max(math.log(exploded_mad(share)), -math.log(imploded))


def interquartile_range(share: float) -> float:
    """Its log ratio, over every split between far masses on the two sides."""
    left = np.linspace(0, share, 1001)
    lower, upper = (_NORMAL.ppf((level - left) / (1 - share)) for level in (0.25, 0.75))
    imploded = _NORMAL.ppf(0.5 + (0.5 - share) / (1 - share) / 2) / _QUARTILE
    return max(math.log((upper - lower).max() / (2 * _QUARTILE)), -math.log(imploded))


def _tilt(exploded: float, imploded: float) -> float:
    """Martin, Yohai and Zamar (1989): a slope b through the mass widens residuals by root(1 + b^2)."""
    return math.sqrt((exploded / imploded) ** 2 - 1)


def s_slope(share: float, corner: float = 1.547645) -> float:
    """For the biweight with a breakdown point of a half, with no intercept."""

    def scale(mean_loss: float) -> float:
        def gap(s: float) -> float:
            inside = integrate.quad(lambda u: (1 - (u / s) ** 2) ** 3 * _NORMAL.pdf(u), -s, s)[0]
            return float(1 - inside - mean_loss)

        return _root(gap, 1e-3, 100) / corner

    return _tilt(scale((0.5 - share) / (1 - share)), scale(0.5 / (1 - share)))


def lts_slope(share: float, alpha: float = 0.5) -> float:
    """For raw LTS with no intercept."""

    def trimmed_root(kept: float) -> float:
        return math.sqrt(stats.chi2.cdf(stats.chi2.ppf(kept / (1 - share), 1), 3))

    return _tilt(trimmed_root(1 - alpha), trimmed_root(1 - alpha - share))


def median_of_ratios(share: float) -> float:
    """The median of y / x, whose error is Cauchy."""
    return math.tan(math.pi * (0.5 / (1 - share) - 0.5))


def mcd_center(share: float) -> float:
    """For the raw MCD in one column with half trimmed: the mass and a slice of the Normal, on fine grids."""
    kept = (0.5 - share) / (1 - share)
    start = np.linspace(1e-6, 1 - kept - 1e-6, 4001)[:, None]
    low, high = _NORMAL.ppf(start), _NORMAL.ppf(start + kept)
    first = (1 - share) * (_NORMAL.pdf(low) - _NORMAL.pdf(high))
    second = (1 - share) * (kept + low * _NORMAL.pdf(low) - high * _NORMAL.pdf(high))
    without = 2 * (1 - share) * stats.chi2.cdf(stats.chi2.ppf(0.5 / (1 - share), 1), 3)

    def best(place: float) -> tuple[float, float]:
        means = 2 * (first + share * place)
        variances = 2 * (second + share * place**2) - means**2
        return float(variances.min()), float(means.flat[variances.argmin()])

    return best(_root(lambda place: best(place)[0] - without, 0, 10))[1]
