"""What an audit found: each estimator's clusters, and the rows that belong to none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import robfw
from robfw_builtin.audit.experiment import NAME
from robfw_builtin.estimators.components import mahalanobis
from robfw_builtin.problems.numbering import cluster_numbers

_FALSE_ALARM = 0.01  # the chance of flagging any row of a Normal sample by distance


@dataclass(frozen=True)
class Clustering:
    """One estimator's result, with clusters numbered as in the store."""

    fit: robfw.Fit
    labels: robfw.Ints
    centers: dict[int, robfw.Floats]
    measured: dict[str, float]  # NaN where censored
    failures: list[str]


def clusterings(
    results: robfw.Results, data: robfw.DataSource, estimators: dict[str, dict[str, Any]], seed: int
) -> dict[str, Clustering | str]:
    """Each estimator's clustering, or why it has none. The fits are those of the run, made again."""
    values = results.query("SELECT estimator, quantity, value FROM results WHERE experiment = ?", [NAME])
    failures = results.query("SELECT estimator, measure, message FROM failures WHERE experiment = ?", [NAME])
    found: dict[str, Clustering | str] = {}
    for name, settings in estimators.items():
        trial = robfw.Combination(
            data=data,
            contamination=robfw.contamination("none"),
            estimator=robfw.estimator(name, **settings),
            seed=seed,
        ).trial()
        try:
            fit = trial.clean_fit
        except robfw.PluginError as error:
            found[name] = str(error.__cause__)
            continue
        assert fit.centers is not None
        numbers = cluster_numbers(trial, fit, trial.clean.x)
        own = values[values["estimator"] == name]
        found[name] = Clustering(
            fit,
            np.array([*numbers.values(), -1])[fit.labels],
            {
                number: fit.centers[label]
                for label, number in sorted(numbers.items(), key=lambda pair: pair[1])
            },
            dict(zip(own["quantity"], own["value"].astype(float), strict=True)),
            [f"{measure}: {why}" for each, measure, why in failures.to_numpy() if each == name],
        )
    return found


def outliers(x: robfw.Floats, found: dict[str, Clustering | str], alpha: float) -> robfw.Ints | None:
    """Rows that the mixture calls noise, or that tclust trims and finds far from every cluster.

    Being trimmed is not enough, since a share alpha is trimmed from any data.
    """
    from scipy import special

    mixture, tclust = found["mixture"], found["tclust"]
    if isinstance(mixture, str) and isinstance(tclust, str):
        return None
    flagged = np.zeros(len(x), dtype=bool) if isinstance(mixture, str) else mixture.labels < 0
    if not isinstance(tclust, str):
        (n, p), fit = x.shape, tclust.fit
        shrinkage = special.chdtr(p + 2, special.chdtri(p, alpha)) / (1 - alpha)  # of a trimmed covariance
        distances = mahalanobis(x, fit) * np.sqrt(shrinkage)
        # A new row's distance from an estimated cluster follows Hotelling's law, which allows for small ones.
        sizes = np.maximum(np.bincount(fit.labels[fit.labels >= 0], minlength=fit.k), p + 1)
        limits = special.fdtri(p, sizes - p, 1 - _FALSE_ALARM / n) * p * (sizes + 1) / (sizes - p)
        flagged |= (fit.labels < 0) & (distances > np.sqrt(limits)[:, None]).all(axis=0)
    return np.flatnonzero(flagged)
