"""What the built-in problems' examples for `robfw check` share."""

import numpy as np

import robfw


def normal_rows(means: robfw.Floats, columns: int) -> robfw.Floats:
    """A row about each mean, on a binary grid so that a shift by 1e9 changes no digit."""
    noise = np.random.default_rng(0).standard_normal((len(means), columns))
    return np.asarray(np.round((noise + means[:, None]) * 2**20) / 2**20)


def contaminated_factors(
    data: robfw.DataSource, estimator: robfw.Estimator, scheme: robfw.Contamination | None = None
) -> dict[str, dict[str, robfw.Plugin]]:
    """These two under mild contamination, and then under none and under harder ones."""
    mild = scheme or robfw.contamination("point_mass", at=30, count=2)
    gross = robfw.contamination("outliers") if scheme else mild.replace(at=1e100)
    return {
        "usual": {"data": data, "contamination": mild, "estimator": estimator},
        "no contamination": {"contamination": robfw.contamination("none")},
        "outliers at 1e100": {"contamination": gross.replace(count=9)},
        "replaced rows": {"contamination": mild.replace(mode="replace")},
    }
