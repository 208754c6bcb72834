"""The adversary against the paper's counts, and between the bounds and the standard schemes."""

import time

import numpy as np

import robfw
from brackets import random_bracket
from mixture_oracle import brute_force

SEEDS, PROBLEMS, SHORT_BUDGET = 5, 60, 300


def bic_lead_of_one_component(x: robfw.Floats, min_scale: float, starts: int = 3000, most: int = 5) -> float:
    """By brute force: half the BIC of one Normal, less that of the best mixture of two to `most`."""
    merits = [
        brute_force(x, {"k": k, "min_scale": min_scale}, starts) - 1.5 * k * np.log(len(x))
        for k in range(1, most + 1)
    ]
    return float(merits[0] - max(merits[1:]))


def against_the_paper() -> None:
    for name, sizes in ("A", [25, 25]), ("C", [45, 5]):
        for seed in range(SEEDS):
            trial = robfw.Combination(
                data=robfw.data_source("normal_quantiles", means=[0, 5], sizes=sizes),
                contamination=robfw.contamination("none"),
                estimator=robfw.estimator("mixture", min_scale=0.025),
                seed=seed,
            ).trial()
            measure = robfw.measure("worst_case_breakdown")
            assert isinstance(measure, robfw.Measure)
            started = time.process_time()
            result = measure.evaluate(trial)
            seconds = time.process_time() - started
            assert isinstance(result, robfw.Result)
            points = np.sort(result.details["witness"][:, 0])
            lead = bic_lead_of_one_component(np.append(trial.clean.x, points), 0.025)
            print(f"{name}: {len(points)} points in {seconds:.0f} s, lead {lead:.3f}: {points.round(2)}")


def on_random_problems() -> None:
    brackets = np.array([random_bracket(seed, SHORT_BUDGET) for seed in range(PROBLEMS)])
    lower, adversary, standard, upper = brackets.T
    print(f"of {PROBLEMS} random problems, with a budget of {SHORT_BUDGET}, the adversary needs")
    print(f"  fewer points than the best standard scheme in {np.sum(adversary < standard)}")
    print(f"  more in {np.sum(adversary > standard)}")
    print(f"  fewer than the lower bound in {np.sum(adversary < lower)} of {np.sum(lower > 0)}")
    print(f"  more than the upper bound in {np.sum(adversary > upper)} of {np.sum(upper < np.inf)}")


if __name__ == "__main__":
    on_random_problems()
    against_the_paper()
