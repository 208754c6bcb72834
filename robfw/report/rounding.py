"""A mean, shown to the precision that its standard error allows."""

import math


def with_error(mean: float, mcse: float | None) -> str:
    """Such as 0.9120 (0.0043): the error has two digits, and the mean ends at the same place."""
    if not mcse or not math.isfinite(mcse) or mcse < 1e-14 * abs(mean):
        plain = f"{mean:.0f}" if mean.is_integer() and abs(mean) < 1e9 else f"{mean:.4g}"
        return plain if mcse is None else f"{plain} ({mcse:.2g})"
    place = math.floor(math.log10(float(f"{mcse:.2g}"))) - 1
    if -7 <= place <= 0 and abs(mean) < 1e12:
        return f"{mean:z.{-place}f} ({mcse:.{-place}f})"
    digits = max(math.floor(math.log10(max(abs(mean), mcse))) - place, 1)
    return f"{mean:.{digits}e} ({mcse:.1e})"


def figure_text(mean: float | None, mcse: float | None, failed: int, missing: int, missing_means: str) -> str:
    """The same, with whatever replicates the mean leaves out."""
    parts = [] if mean is None else [with_error(mean, mcse)]
    parts += [f"{failed} failed"] if failed else []
    parts += [f"{missing} {missing_means}"] if missing else []
    return ", ".join(parts)
