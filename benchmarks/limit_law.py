"""The accuracy and time of `asymptotic_variance`, on the paper's example and on closed forms."""

import itertools
import time
from typing import Any

from scipy import stats

import robfw

_ENTRIES = (
    "estimand[center[1,0]]",
    "estimand[radius]",
    "asymptotic[center[0,0]; center[0,0]]",
    "asymptotic[center[0,0]; center[1,0]]",
    "asymptotic[center[0,1]; center[0,1]]",
    "asymptotic[center[0,1]; center[1,1]]",
    "asymptotic[center[0,0]; radius]",
    "asymptotic[radius; radius]",
)


def limit(means: list[Any], name: str, **settings: Any) -> dict[str, float]:
    estimator = robfw.estimator(name, **settings)
    estimator.prepare()
    combination = robfw.Combination(
        data=robfw.data_source("normal", n=100, means=means),
        contamination=robfw.contamination("none"),
        estimator=estimator,
    )
    measure: Any = robfw.measure("asymptotic_variance")
    started = time.process_time()
    found: dict[str, float] = measure.evaluate(combination)
    seconds = time.process_time() - started
    print(f"{name} {settings}: {seconds:.1f} s, numerical error {found['numerical_error']:.3%}")
    return found


def main() -> None:
    for power in 2, 1:
        found = limit([[-1.5, 0], [1.5, 0]], "trimmed_kmeans", k=2, alpha=0.2, power=power)
        print(*(f"    {name:40}{found[name]:8.4f}" for name in _ENTRIES), sep="\n")
    for p in 1, 2, 5, 10:
        found = limit([[0] * p], "trimmed_kmeans", k=1, alpha=0.5)
        exact = 1 / stats.chi2.cdf(stats.chi2.median(p), p + 2)
        gap = max(abs(found[f"asymptotic[center[0,{d}]; center[0,{d}]]"] / exact - 1) for d in range(p))
        print(f"    {p} columns: closed form {exact:.4f}, greatest gap {gap:.4%}")
    for p, alpha in itertools.product((2, 5, 10), (0.5, 0.25)):
        found, entry = limit([[0] * p], "tclust", k=1, alpha=alpha), "scatter[0,0,0]"
        exact = stats.chi2.cdf(stats.chi2.ppf(1 - alpha, p), p + 2)
        diagonal = 2 * found[f"estimand[{entry}]"] ** 2 / found[f"asymptotic[{entry}; {entry}]"]
        location = p / found["center_variance"]
        print(f"    {p} columns: location {location:.6f} against {exact:.6f}, diagonal entry {diagonal:.4f}")
    found = limit([0, 3], "mixture", k=2)
    for name in "weight[0]", "center[0,0]", "scatter[0,0,0]":
        print(f"    {name:40}{found[f'asymptotic[{name}; {name}]']:8.4f}")
    for df in 1, 3:
        print(f"    {limit([0], 'mixture', k=1, family='t', df=df)['center_variance']:.4f}")


if __name__ == "__main__":
    main()
