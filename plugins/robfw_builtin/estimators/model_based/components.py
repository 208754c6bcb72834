"""Reading a fit: its components' distances and densities at given rows, and its outliers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.limits import FAR


def mahalanobis(x: Floats, fit: robfw.Fit) -> Floats:
    """(k, n): each row's distance from each component."""
    assert fit.centers is not None and fit.scatters is not None
    # Columns may differ widely in their units.
    units = np.sqrt(np.diagonal(fit.scatters, axis1=1, axis2=2))[:, None]
    roots = np.linalg.cholesky(fit.scatters / units / units.mT)
    with np.errstate(over="ignore"):
        standard = np.linalg.solve(roots, ((x - fit.centers[:, None]) / units).mT)
        return np.asarray(np.hypot.reduce(standard, axis=1, initial=0.0))


def widest_component(fit: robfw.Fit) -> int:
    assert fit.scatters is not None
    return int(np.linalg.slogdet(fit.scatters)[1].argmax())


def fitted_families(family: Family, fit: robfw.Fit) -> list[Family]:
    """Each component's density, with the tails that were estimated for it."""
    p, extras = family.columns, fit.extras
    if family.name == "contaminated":
        return [
            Family(family.name, extras[f"bad_share[{j}]"], p, extras[f"inflation[{j}]"]) for j in range(fit.k)
        ]
    return [Family(family.name, extras.get(f"df[{j}]", family.shape), p) for j in range(fit.k)]


def log_densities(x: Floats, fit: robfw.Fit, family: Family) -> Floats:
    """(n, k): each component's, times its weight."""
    assert fit.scatters is not None and fit.weights is not None
    with np.errstate(over="ignore", divide="ignore"):
        tops = np.log(fit.weights) - np.linalg.slogdet(fit.scatters)[1] / 2
        pairs = zip(fitted_families(family, fit), mahalanobis(x, fit), strict=True)
        return np.asarray(tops + np.column_stack([each.log_peak - each.rho(far) for each, far in pairs]))


def amended(fit: robfw.Fit, extras: Mapping[str, float | None]) -> robfw.Fit:
    """With further extras."""
    if not extras:
        return fit
    parts: dict[str, Any] = vars(fit) | {"extras": {**fit.extras, **extras}}
    return robfw.Fit(**parts)


def outlying(x: Floats, labels: Ints, fit: robfw.Fit, family: Family, quantile: float) -> np.ndarray:
    """Rows beyond the contour that would hold this share of their label's component if it were Normal.

    For a contaminated Normal, that Normal has its median distance, since a small clean cluster can be fitted
    with a narrow good part. The bad part must also be the likelier.
    """
    normal, flagged = Family("normal", 0.0, family.columns), np.zeros(len(x), dtype=bool)
    edge = normal.radius_holding(quantile)
    for j, (each, distances) in enumerate(
        zip(fitted_families(family, fit), mahalanobis(x, fit), strict=True)
    ):
        own = distances[labels == j].clip(max=FAR)
        if family.name == "contaminated":
            good, bad = each.good_and_bad(own)
            widening = each.radius_holding(0.5) / normal.radius_holding(0.5)
            flagged[labels == j] = (own > edge * widening) & (bad > good)
        else:
            flagged[labels == j] = own > edge
    return flagged
