"""The scales of MCD, LTS and MM in small Normal samples, and the share of those clean rows that they flag.

With --fit, it refits the constants of classical/subsets/correction.py, on shapes other than those it reports.
"""

import itertools
import math
import sys
from typing import Any

import numpy as np
from scipy import optimize

import robfw
from robfw_builtin.estimators.classical.losses import consistency
from robfw_builtin.estimators.classical.subsets.correction import CORRECTIONS, Correction

_REPORTED = (25, 2), (50, 4), (100, 4), (100, 10), (400, 6), (1500, 6)
_MISFIT = 0.015  # of the log scale; it keeps the most precise simulations from ruling the fit


def simulated(
    name: str, n: int, p: int, count: int, rng: np.random.Generator, **settings: Any
) -> tuple[robfw.Floats, list[robfw.Fit]]:
    """The scale of each fit, which for a scatter is the geometric mean over its axes, and the fits."""
    estimator = robfw.estimator(name, **settings)
    fits = [estimator.fit(rng.standard_normal((n, p))) for _ in range(count)]
    if name == "mcd":
        return np.exp([np.linalg.slogdet(fit.parameters["scatters"][0])[1] / (2 * p) for fit in fits]), fits
    return np.array([fit.parameters["scale"] for fit in fits]), fits


def report(rng: np.random.Generator) -> None:
    print("| rows x columns | raw `mcd` | `mcd` | raw `lts` | `lts` | `mm_regression` |\n" + "|---" * 6 + "|")
    methods = [(name, {"reweight": each}) for name in ("mcd", "lts") for each in (False, True)]
    for n, p in _REPORTED:
        cells = []
        for name, settings in [*methods, ("mm_regression", {})]:
            scales, fits = simulated(name, n, p, max(40, 10_000 // n), rng, **settings)
            cells.append(f"{scales.mean():.2f}, {np.mean([fit.labels < 0 for fit in fits]):.1%}")
        print(f"| {n} x {p} | {' | '.join(cells)} |", flush=True)


def refit(name: str, stage: str, rng: np.random.Generator) -> Correction:
    law, cases = CORRECTIONS[name, stage], []
    for p, alpha in itertools.product((1, 2, 3, 5, 8, 13, 20), (0.5, 0.25, 0.1)):
        for n in 2 * p + 3, 3 * p + 6, 5 * p + 12, 10 * p + 40, 30 * p + 150:
            scales, fits = simulated(
                name, n, p, min(max(10, 12_000 // (n * p)), 300), rng, alpha=alpha, reweight=stage != "raw"
            )
            kept = int(fits[0].extras["kept"])
            shape = consistency(kept / n, p if name == "mcd" else 1), kept, p
            error = math.hypot(scales.std() / scales.mean() / math.sqrt(len(scales)), _MISFIT)
            cases.append((shape, law.factor(*shape) / scales.mean() ** 2, error))

    def misfits(constants: robfw.Floats) -> list[float]:
        other = Correction(*constants)
        return [math.log(other.factor(*shape) / needed) / 2 / error for shape, needed, error in cases]

    return Correction(*optimize.least_squares(misfits, law, bounds=(0, [2, 2, 0.999, 2])).x.round(3).tolist())


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    if "--fit" in sys.argv:
        for key in CORRECTIONS:  # each raw law first, since it decides which rows reweighting takes
            CORRECTIONS[key] = refit(*key, generator)
            print(key, CORRECTIONS[key], flush=True)
    else:
        report(generator)
