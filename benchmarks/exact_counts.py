"""The breakdown counts that theory gives for trimmed k-means, against the experiment and the adversary."""

import math
from typing import Any, NamedTuple

import numpy as np

import robfw

# Problems, the adversary's budget, the mode, the components, and the penalty, whose fits are slower.
TRIALS: list[tuple[int, int, str, int, dict[str, Any]]] = [
    (100, 100, "add", 1, {}),
    (15, 100, "add", 2, {}),
    (15, 100, "replace", 1, {}),
    (15, 100, "replace", 2, {}),
    (3, 30, "add", 1, {"power": 1}),
    (3, 30, "add", 1, {"penalty": "huber"}),
    (3, 30, "add", 1, {"penalty": "student_t"}),
]


class Counts(NamedTuple):
    lower: float
    upper: float
    proved: bool
    experiment: float
    adversary: float
    witness_breaks: bool


def _measured(trial: robfw.Trial, name: str, **settings: Any) -> robfw.Result:
    measure = robfw.measure(name, **settings)
    assert isinstance(measure, robfw.Measure)
    result = measure.evaluate(trial)
    assert isinstance(result, robfw.Result)
    return result


def _trial(data: robfw.DataSource, mode: str, seed: int = 0, **settings: Any) -> robfw.Trial:
    scheme, estimator = (
        robfw.contamination("outliers", mode=mode),
        robfw.estimator("trimmed_kmeans", **settings),
    )
    return robfw.Combination(data=data, contamination=scheme, estimator=estimator, seed=seed).trial()


def witness_breaks(trial: robfw.Trial, bound: robfw.Result, components: int) -> bool:
    """Whether the far groups that `details` describes take so many clusters from the clean rows."""
    count, groups = int(bound.values["upper_count"] or 0), bound.details.get("groups", ())
    places = np.repeat(np.arange(len(groups)), groups).tolist()
    places += range(len(groups), len(groups) + count - len(places))
    clean = trial.clean.x
    if trial.mode == "replace":
        clean = np.delete(clean, bound.details.get("rows", range(count)), axis=0)
    far = np.outer(1e100 * (1 + np.array(places)), np.ones(clean.shape[1]))
    fit = (trial.estimator.more_thorough() or trial.estimator).fit(np.vstack([clean, far]))
    return len(set(fit.labels[: len(clean)].tolist()) - {-1}) <= fit.k - components


def random_counts(
    seed: int, budget: int, mode: str = "add", components: int = 1, rows: int = 100, **penalty: Any
) -> Counts:
    """Seeds cycle through one and two columns, and Normal and t clusters."""
    rng = np.random.default_rng([150, seed])
    k, n = components + int(rng.integers(1, 4)), int(rng.integers(rows // 4, rows))
    shape = {"means": rng.normal(0, 5, (k, 1 + seed % 2)), "weights": rng.dirichlet(np.full(k, 2))}
    data = (
        robfw.data_source("student_t", n=n, df=3, **shape)
        if seed % 3
        else robfw.data_source("normal", n=n, **shape)
    )
    alpha = float(rng.choice([0, 0.05, 0.1, 0.2, 0.3, 0.4]))
    trial = _trial(data, mode, seed, k=k, alpha=alpha, **penalty)
    bound = _measured(trial, "breakdown_bound", components=components)
    searches = {"components": components, "max_count": 2 * n}
    return Counts(
        bound.values["lower_count"] or 0,
        bound.values["upper_count"] or math.inf,
        bound.details["optima"] == "proved",
        _measured(trial, "breakdown_point", **searches).values["count"] or math.inf,
        _measured(trial, "worst_case_breakdown", budget=budget, **searches).values["count"] or math.inf,
        witness_breaks(trial, bound, components),
    )


def main() -> None:
    for name, data, k in [
        ("lagged geyser", robfw.data_source("csv", path="experiments/data/faithful_lagged.csv"), 3),
        ("data C", robfw.data_source("normal_quantiles", means=[0, 5], sizes=[45, 5]), 2),
        ("data A", robfw.data_source("normal_quantiles", means=[0, 5], sizes=25), 2),
    ]:
        for mode in "add", "replace":
            trials = [_trial(data, mode, k=k, alpha=alpha) for alpha in (0.05, 0.1, 0.2, 0.3)]
            bounds = [_measured(trial, "breakdown_bound") for trial in trials]
            cells = ["{lower_count}-{upper_count} {optima}".format(**b.values, **b.details) for b in bounds]
            print(f"{name}, k = {k}, {mode}:", ", ".join(cells), flush=True)

    for problems, budget, mode, components, penalty in TRIALS:
        counts = np.array(
            [random_counts(seed, budget, mode, components, **penalty) for seed in range(problems)]
        )
        lower, upper, proved, experiment, adversary, breaks = counts.T
        print(
            f"{problems} problems, {mode}, {components} component(s), {penalty or 'the square'}: "
            f"{np.sum(lower == upper)} exact, "
            f"mean lower / upper {np.mean(lower / upper):.2f}, {proved.sum():.0f} proved, "
            f"{breaks.sum():.0f} witnesses break; the experiment needs the upper count in "
            f"{np.sum(experiment == upper)} and fewer in {np.sum(experiment < upper)}; the adversary "
            f"fewer in {np.sum(adversary < upper)}; either is below the lower count in "
            f"{np.sum(np.minimum(experiment, adversary) < lower)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
