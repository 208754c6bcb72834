"""Variances by refits against exact ones, with each estimating function hidden.

    python benchmarks/refits.py [--seeds 1] [--first-seed 1] [--max-rows 16384] [WORD ...]

Only the cases whose names have one of the words are run. Those from R need RSCRIPT.
"""

import argparse
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import robfw

estimator, source = robfw.estimator, robfw.data_source
CLEAN = robfw.contamination("none")


class OnlyFit(robfw.Estimator):
    name = "only_fit"

    inner: robfw.Estimator

    @property
    def problem(self) -> str | robfw.Problem:  # type: ignore[override]
        return self.inner.problem

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        return self.inner.fit(x, rng)


def least_median_of_squares(x: robfw.Floats) -> float:
    """In one column it is the middle of the shortest half."""
    x, half = np.sort(x), len(x) // 2
    first = (x[half:] - x[: len(x) - half]).argmin()
    return float(x[first] + x[first + half]) / 2


def cases() -> Iterator[tuple[str, robfw.DataSource, Any, robfw.Contamination, float | None]]:
    """The data, the estimator, the contamination, and the variance if no estimating function gives it."""
    normal = {p: source("normal", n=100, means=[[1.0] * p]) for p in (1, 2, 3)}
    linear = {p: source("linear_model", n=100, slopes=[2, -1][: p - 1], scale=0.5) for p in (2, 3)}
    for name in "mean", "median", "trimmed_mean", "m_location", "mcd":
        for p in 1, 2, 3:
            yield f"{name} {p}", normal[p], estimator(name), CLEAN, None
    for name in "least_squares", "m_regression", "lts", "s_regression", "mm_regression":
        for p in 2, 3:
            yield f"{name} {p}", linear[p], estimator(name), CLEAN, None
    for p in 1, 2, 3:
        data = source("normal", n=100, means=[[-2.0] + [0] * (p - 1), [2.0] + [0] * (p - 1)])
        yield f"trimmed_kmeans {p}", data, estimator("trimmed_kmeans", k=2, alpha=0.1), CLEAN, None
    yield "raw_mcd 2", normal[2], estimator("mcd", alpha=0.25, reweight=False), CLEAN, None
    yield "raw_lts 2", linear[2], estimator("lts", alpha=0.25, reweight=False), CLEAN, None

    for amount in {"fraction": 0.2}, {"probability": 0.2}, {"count": 5}:
        bad = robfw.contamination("point_mass", at=10, **amount)
        for name in "mean", "m_location":
            yield f"contaminated {name} {next(iter(amount))}", normal[1], estimator(name), bad, None
    noise = robfw.contamination("uniform_noise", low=-6, high=9, probability=0.1)
    yield "contaminated m_regression", linear[2], estimator("m_regression"), noise, None
    for df, name, p in (5, "mean", 1), (3, "m_location", 2), (1, "median", 2):
        yield (
            f"heavy {name} t{df}",
            source("student_t", n=100, means=[[0] * p], df=df),
            estimator(name),
            CLEAN,
            None,
        )
    for df, name in (5, "least_squares"), (3, "m_regression"):
        yield f"heavy {name} t{df}", linear[3].replace(df=df), estimator(name), CLEAN, None
    yield (
        "logistic",
        source("logistic_model", n=100, intercept=0, slopes=[1]),
        estimator("logistic"),
        CLEAN,
        None,
    )
    yield "pca", source("spiked_model", n=100, columns=2, eigenvalues=[4]), estimator("pca"), CLEAN, None

    line = source("linear_model", n=100)
    yield "known lad", line, lambda: estimator("statsmodels", model="QuantReg"), CLEAN, math.pi / 2
    qn = {"function": "statsmodels.robust.scale:qn_scale"}
    yield "known qn", normal[1], lambda: estimator("python", **qn), CLEAN, 0.5 / 0.8227
    yield "known lmrob", line, lambda: estimator("r", function="robustbase::lmrob"), CLEAN, 1 / 0.95
    yield "none lms", normal[1], estimator(least_median_of_squares), CLEAN, math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--max-rows", type=int, default=16_384)
    options, covered = parser.parse_args(), list[bool]()
    print(f"{'case':34} {'total':>7} {'worst':>7} {'stated':>7} {'covered':>8} {'seconds':>8}")
    for name, data, method, bad, known in cases():
        if options.words and not any(word in name for word in options.words):
            continue
        method = method if isinstance(method, robfw.Estimator) else method()
        method.prepare()
        factors: dict[str, Any] = {"data": data, "contamination": bad}
        exact: dict[str, Any] = {"center_variance": known}
        if known is None:
            exact = robfw.measure("asymptotic_variance").evaluate(
                robfw.Combination(**factors, estimator=method)
            )
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            combination = robfw.Combination(**factors, estimator=OnlyFit(inner=method), seed=seed)
            started = time.process_time()
            try:
                found = robfw.measure("asymptotic_variance", refits=True, max_rows=options.max_rows).evaluate(
                    combination
                )
            except robfw.NotApplicable as reason:
                print(f"{name:34} {reason}", flush=True)
                continue
            seconds = time.process_time() - started
            names = [key[len("estimand[") : -1] for key in found if key.startswith("estimand[")]
            keys = [key for each in names if exact.get(key := f"asymptotic[{each}; {each}]", 0) > 1e-9]
            total = found["center_variance"] / exact["center_variance"] - 1
            worst = max((found[key] / exact[key] - 1 for key in keys), key=abs, default=total)
            inside = [abs(found[key] - exact[key]) <= found[key.replace("[", "_error[", 1)] for key in keys]
            covered += (inside := inside or [abs(total) <= found["numerical_error"]])
            print(
                f"{name:34} {total:+7.1%} {worst:+7.1%} {found['numerical_error']:7.1%} "
                f"{sum(inside):>5}/{len(inside):<2} {seconds:8.0f}",
                flush=True,
            )
    print(f"The stated error covers {sum(covered)} of {len(covered)} variances.")


if __name__ == "__main__":
    main()
