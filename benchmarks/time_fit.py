"""Times a fit in Python, as peers.R does in R, and prints "seconds objective kept" for each seed.

Arguments: method, CSV file, number of seeds, settings as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Outcome = Callable[[], tuple[float | None, int]]  # read after the clock has stopped


def fitter(method: str, x: Any, settings: dict[str, Any]) -> Callable[[int], Outcome]:
    if method == "GaussianMixture":
        from sklearn.mixture import GaussianMixture

        def fit_theirs(seed: int) -> Outcome:
            model = GaussianMixture(settings["k"], n_init=10, random_state=seed).fit(x)
            return lambda: (model.score_samples(x).sum(), len(x))

        return fit_theirs

    import robfw

    estimator = robfw.estimator(method, **settings)

    def fit_ours(seed: int) -> Outcome:
        fit = estimator.fit(x, seed)
        return lambda: (fit.objective, int(np.count_nonzero(fit.labels >= 0)))

    return fit_ours


if __name__ == "__main__":
    method, path, seeds, settings = sys.argv[1:]
    fit = fitter(method, np.loadtxt(path, delimiter=",", ndmin=2), json.loads(settings))
    fit(0)
    for seed in range(1, int(seeds) + 1):
        started = time.perf_counter()
        outcome = fit(seed)
        print(time.perf_counter() - started, *outcome())
