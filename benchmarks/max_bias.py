"""The accuracy and time of `max_bias`, against formulas and against a scan of point masses.

Usage: python benchmarks/max_bias.py [SEED]
"""

import functools
import math
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import bias_formulas as formulas
import robfw


class Spread(robfw.Estimator):
    """The MAD or the interquartile range, with no estimating function."""

    name = "spread"
    problem = "location"
    quartiles: bool = False

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        if self.quartiles:
            return robfw.Fit(parameters={"scale": np.ptp(np.quantile(x, [0.25, 0.75], axis=0), axis=0)})
        return robfw.Fit(parameters={"scale": np.median(np.abs(x - np.median(x, axis=0)), axis=0)})


class Case(NamedTuple):
    data: robfw.DataSource
    estimator: robfw.Estimator
    formula: Callable[[float], float]
    shares: tuple[float, ...] = (0.05, 0.1, 0.2)


def cases() -> dict[str, Case]:
    make, partial = robfw.estimator, functools.partial
    normal, line = robfw.data_source("normal", n=100, means=[0]), robfw.data_source("linear_model", n=100)
    five = robfw.data_source("normal", n=100, means=[[0] * 5])
    plane = line.replace(slopes=[1000, -2, 0], scale=0.01)
    s, lts = make("s_regression", intercept=False), make("lts", intercept=False, reweight=False)
    others = 0.01, 0.15, 0.33, 0.45
    return {
        "median": Case(normal, make("median"), formulas.median),
        "Huber, scale known": Case(normal, make("m_location", scale=1), formulas.huber),
        "S slope": Case(line, s, formulas.s_slope),
        "LTS slope": Case(line, lts, formulas.lts_slope),
        "median, other shares": Case(normal, make("median"), formulas.median, (*others, 0.5)),
        "median, 5 columns": Case(five, make("median"), lambda share: formulas.median(share) * math.sqrt(5)),
        "mean": Case(normal, make("mean"), lambda share: math.inf, (0.001, 0.1)),
        "mean trimmed by 0.1": Case(normal, make("trimmed_mean"), partial(formulas.trimmed_mean, trim=0.1)),
        "Huber with the MAD": Case(normal, make("m_location"), formulas.huber_with_mad, others),
        "MAD": Case(normal, Spread(), formulas.mad, others),
        "interquartile range": Case(normal, Spread(quartiles=True), formulas.interquartile_range),
        "raw MCD": Case(normal, make("mcd", reweight=False), formulas.mcd_center, others),
        "S slope, other shares": Case(line, s, formulas.s_slope, others),
        "LTS slope, other shares": Case(line, lts, formulas.lts_slope, others),
        "LTS slope, alpha 0.25": Case(line, lts.replace(alpha=0.25), partial(formulas.lts_slope, alpha=0.25)),
        "S, 3 carriers": Case(plane, s, lambda share: 0.01 * formulas.s_slope(share)),
        "LTS, 3 carriers": Case(plane, lts, lambda share: 0.01 * formulas.lts_slope(share)),
    }


def measured(data: robfw.DataSource, estimator: robfw.Estimator, seed: int = 0, **settings: Any) -> Any:
    none = robfw.contamination("none")
    measure: Any = robfw.measure("max_bias", **settings)
    return measure.evaluate(robfw.Combination(data=data, contamination=none, estimator=estimator, seed=seed))


def scanned(estimator: robfw.Estimator, half_gap: float, share: float) -> float:
    """For two clusters: the greatest shift of a centre by a point mass, on 65,536 symmetric rows.

    The mass moves along rays from one centre, and along the line that parts the clusters.
    """
    right = stats.norm.ppf(stats.qmc.Sobol(2, seed=1).random(2**15)) + np.array([half_gap, 0])
    x = np.vstack([right, right * [-1, 1]])

    def optimum(rows: robfw.Floats, starts: list[robfw.Floats]) -> Any:
        fits: list[Any] = [estimator.refit(rows, robfw.Fit(centers=start)) for start in starts]
        return min(fits, key=lambda fit: fit.objective).centers

    clean = optimum(x, [np.array([[-half_gap, 0], [half_gap, 0]])])

    def shift(point: robfw.Floats) -> float:
        rows = np.vstack([x, np.tile(point, (round(len(x) * share / (1 - share)), 1))])
        pulls = np.array([[0, 0], [0, 0.7], [0.7, 0]])[:, :, None]
        centers = optimum(rows, list(clean + pulls * (point - clean)))
        return float(np.linalg.norm(centers - clean, axis=1).max())

    def peak(origin: robfw.Floats, degrees: float) -> float:
        heading = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
        best = max((shift(origin + radius * heading), radius) for radius in np.arange(0.5, 4.5, 0.5))
        for step in 0.5 ** np.arange(2, 9):
            best = max(best, *((shift(origin + at * heading), at) for at in (best[1] - step, best[1] + step)))
        return best[0]

    return max(peak(np.zeros(2), 90), *(peak(clean[1], degrees) for degrees in range(0, 181, 30)))


def main(seed: int) -> None:
    print(f"{'':26}{'share':>6}{'formula':>10}{'found':>10}{'error':>9}{'gap':>9}{'CPU s':>7}")
    for name, (data, estimator, formula, shares) in cases().items():
        estimator.prepare()
        for share in shares:
            try:
                started, values = time.process_time(), measured(data, estimator, seed, fraction=share).values
            except robfw.NotApplicable as reason:
                print(f"{name:26}{share:6}  skipped: {reason}")
                continue
            seconds, found, exact = time.process_time() - started, values["max_bias"], formula(share)
            gap, error = 0.0 if found == exact else found / exact - 1, values["max_bias_error"] or 0.0
            print(
                f"{name:26}{share:6}{exact:10.4g}{found:10.4g}{error / found:9.2%}{gap:+9.2%}{seconds:7.1f}"
            )

    data = robfw.data_source("normal", n=100, means=[[-2, 0], [2, 0]])
    estimator = robfw.estimator("trimmed_kmeans", k=2, alpha=0.25)
    estimator.prepare()
    started, shares = time.process_time(), tuple(step / 50 for step in range(1, 11))
    curve = {share: measured(data, estimator, seed, fraction=share).values["max_bias"] for share in shares}
    print(f"\ntrimmed 2-means in two columns, ten shares: {time.process_time() - started:.0f} CPU s")
    for share, found in curve.items():
        scan = f", and {scanned(estimator, 2, share):.4f} by a scan" if share in shares[1::4] else ""
        print(f"{share:6}{found:9.4f}{scan}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
