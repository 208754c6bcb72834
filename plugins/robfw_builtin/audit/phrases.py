"""Counts, lists and numbers as a sentence has them."""

import math
import textwrap
from collections.abc import Iterable

import numpy as np

import robfw

METHODS = {"kmeans": "k-means", "trimmed_kmeans": "trimmed k-means", "tclust": "TCLUST"}

_LISTED = 20


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(items: Iterable[object], most: int = _LISTED) -> str:
    words = [robfw.Canvas.text(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def named(noun: str, items: Iterable[object], most: int = _LISTED) -> str:
    """Such as "line 4" or "clusters 0 and 2"."""
    items = list(items)
    return f"{noun}{'s' * (len(items) != 1)} {listing(items, most)}"


def share(value: float) -> str:
    """Never 0% or 100% unless it is."""
    if value in (0, 1) or 0.095 <= value < 0.995:
        return f"{value:.0%}"
    return f"{100 * value:.2g}%" if value < 0.5 else "over 99%"


def measurement(value: float, width: float) -> str:
    """To three digits of the column's spread, however far that is from zero."""
    if not value or not width or math.isinf(value):
        return f"{value:.4g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(width)) + 3
    return f"{float(f'{value:.{min(max(digits, 1), 15)}g}'):.15g}" if abs(value) < 1e15 else f"{value:.3g}"


def three_digits(values: robfw.Floats) -> robfw.Floats:
    """So that a file can state them exactly."""
    return np.array([float(f"{each:.3g}") for each in values])


def capitalised(text: str) -> str:
    return text if text.startswith("k-") else text[:1].upper() + text[1:]


def wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        robfw.Canvas.text(text), 100, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
