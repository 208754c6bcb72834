"""The adversary against the textbook's breakdown counts by replacement, on random problems.

Usage: textbook_counts.py [PROBLEMS [FIRST_SEED [BUDGET]]]. Without a budget, the measure has its defaults.
"""

import sys
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

import robfw

ESTIMATORS = ("median", "mcd", "lts", "m_regression", "mcd", "lts")
MOST_ROWS, MOST_COLUMNS = 200, 6


class Outcome(NamedTuple):
    case: str
    textbook: int
    found: float | None
    cause: str | None


def random_data(rng: np.random.Generator, n: int, columns: int, *, regression: bool) -> robfw.DataSource:
    """A linear model, or correlated Normal or t rows, off the origin and in unlike units."""
    if regression and rng.random() < 0.5:
        slopes, scale = 3 * rng.standard_normal(columns - 1), 10 ** rng.uniform(-1, 1)
        return robfw.data_source("linear_model", n=n, intercept=5, slopes=slopes, scale=scale)
    units = 10 ** rng.uniform(-2, 2, columns)
    root = units[:, None] * rng.standard_normal((columns, 2 * columns))
    means, scatter = [(5 * units * rng.standard_normal(columns)).tolist()], root @ root.T
    if rng.random() < 0.5:
        return robfw.data_source("normal", n=n, means=means, covariances=scatter)
    return robfw.data_source("student_t", n=n, means=means, scatters=scatter, df=3)


def random_outcome(seed: int, budget: int | None = None, most_rows: int = MOST_ROWS) -> Outcome:
    rng, name = np.random.default_rng(seed), ESTIMATORS[seed % len(ESTIMATORS)]
    regression = name in ("lts", "m_regression")
    p = int(rng.integers(1, min(MOST_COLUMNS, most_rows // 5) + 1))
    n = round(np.exp(rng.uniform(np.log(2 * p + 6), np.log(most_rows))))
    settings: dict[str, object] = {"intercept": rng.random() < 0.7} if regression else {}
    if name in ("mcd", "lts"):
        settings |= {"alpha": rng.choice([0.5, 0.5, 0.5, 0.4, 0.25, 0.1]), "reweight": rng.random() < 0.7}
    if name == "m_regression":
        settings["loss"] = rng.choice(["huber", "biweight"])
    data = random_data(rng, n, p + regression, regression=regression)
    trial = robfw.Combination(
        data=data,
        contamination=robfw.contamination("outliers", mode="replace"),
        estimator=robfw.estimator(name, **settings),
        seed=seed,
    ).trial()
    h, q = int(trial.clean_fit.extras.get("kept", 0)), p + bool(settings.get("intercept"))
    counts = {"median": (n + 1) // 2, "mcd": min(n - h + 1, h - p), "lts": min(n - h + 1, h - q + 1)}
    result = robfw.measure("worst_case_breakdown", budget=budget).evaluate(trial)
    shown = ", ".join(f"{key}={value}" for key, value in settings.items())
    case = f"{name}({shown}) on {data.name}, n={n}, p={p}"
    return Outcome(case, counts.get(name, 1), result.values["count"], result.details.get("cause"))


def main(problems: int = 60, first: int = 0, budget: int | None = None) -> None:
    tried, exact = Counter[str](), Counter[str]()
    for seed in range(first, first + problems):
        started = time.process_time()
        case, textbook, found, cause = random_outcome(seed, budget)
        verdict = "" if found == textbook else f" NOT {textbook}"
        print(
            f"{seed} {case}: {found}{verdict} ({cause}) in {time.process_time() - started:.1f} s", flush=True
        )
        tried[name := ESTIMATORS[seed % len(ESTIMATORS)]] += 1
        exact[name] += found == textbook
    print(", ".join(f"{name} {exact[name]} of {count}" for name, count in tried.items()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
