"""How often the default search reaches the best known objective on real data, and how fast beside R.

Every set is standardised and fitted with k from 2 to 8, on one core. Arguments choose among the methods, and
"tuning" or "held-out" among the sets. With "record", long searches are made instead. Whatever beats
best_known.json is written to it.
"""

import json
import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from threadpoolctl import threadpool_limits

import robfw
from peers import HERE, time_each_k_in_r
from real_sets import HELD_OUT, TUNING, standardised
from robfw_builtin.settings import kept_count

KS, PEER_SEEDS, ALPHA = range(2, 9), 3, 0.1
RECORD_EFFORT, RECORD_SEED = 7, 1000
BEST_KNOWN = HERE / "best_known.json"


class Method(NamedTuple):
    estimator: str
    settings: dict[str, Any]
    peer: str | None
    sign: int  # 1 if the objective is maximised
    tolerance: float  # EM only approaches its maximum
    seeds: int


METHODS = {
    "trimmed_kmeans": Method("trimmed_kmeans", {"alpha": ALPHA}, "tkmeans", -1, 1e-9, 10),
    "tclust": Method("tclust", {"alpha": ALPHA}, "tclust", 1, 1e-6, 5),
    "mixture": Method("mixture", {}, None, 1, 2e-3, 3),
    "full": Method("mixture", {"covariance": "full"}, "Mclust", 1, 2e-3, 3),
}


class Run(NamedTuple):
    k: int
    is_best: bool
    has_recurred: bool  # four times, which the manual calls good evidence
    is_behind_peer: bool
    seconds: float
    peer_seconds: float


def best_known(name: str, data: str, k: int, found: float) -> float:
    """With what has just been found."""
    sign = METHODS[name].sign
    with FileLock(HERE / ".sets" / "best_known.lock"):
        table = json.loads(BEST_KNOWN.read_text())
        known = table.setdefault(name, {}).setdefault(data, {})
        if sign * (found - known.get(str(k), -sign * np.inf)) > METHODS[name].tolerance:
            known[str(k)] = found
            BEST_KNOWN.write_text(json.dumps(table, indent=1, sort_keys=True) + "\n")
    return float(known[str(k)])


def record(name: str, data: str) -> None:
    method = METHODS[name]
    for k in KS:
        estimator = robfw.estimator(method.estimator, k=k, effort=RECORD_EFFORT, **method.settings)
        best_known(name, data, k, estimator.fit(standardised(data), RECORD_SEED).objective or 0.0)


def runs_on(name: str, data: str) -> list[Run]:
    method, x, runs = METHODS[name], standardised(data), []
    kept = kept_count(len(x), method.settings.get("alpha", 0.0))
    peer = time_each_k_in_r(method.peer, x, KS, PEER_SEEDS, kept) if method.peer else {}
    for k in KS:
        estimator, fits, times = robfw.estimator(method.estimator, k=k, **method.settings), [], []
        for seed in range(method.seeds):
            started = time.perf_counter()
            fits.append(estimator.fit(x, seed))
            times.append(time.perf_counter() - started)
        values = method.sign * np.array([fit.objective for fit in fits])
        best = method.sign * best_known(name, data, k, method.sign * values.max())
        theirs = method.sign * np.median(peer[k].objectives) if peer else np.nan
        runs += [
            Run(
                k,
                value >= best - method.tolerance,
                fit.extras["times_reached"] >= 4,
                value < theirs - method.tolerance,
                float(np.median(times)),
                peer[k].seconds if peer else np.nan,
            )
            for value, fit in zip(values, fits, strict=True)
        ]
    return runs


def summary(runs: list[Run]) -> str:
    k, is_best, has_recurred, is_behind, seconds, peer_seconds = map(np.array, zip(*runs, strict=True))
    ratios = peer_seconds / seconds
    return (
        f"best in {is_best.sum()} of {len(runs)} runs, "
        f"by k {[round(100 * is_best[k == each].mean()) for each in KS]}%; "
        f"in {is_best[has_recurred].sum()} of the {has_recurred.sum()} that recurred; "
        f"behind the peer in {is_behind.sum()}; "
        f"ms {1e3 * np.median(seconds):.1f}, at most {1e3 * seconds.max():.0f}; "
        f"times as fast {np.percentile(ratios, [0, 50, 100]).round(1).tolist()}, "
        f"by k {[round(float(np.median(ratios[k == each])), 1) for each in KS]}"
    )


def main(arguments: list[str]) -> None:
    halves = {"tuning": TUNING, "held-out": HELD_OUT}
    for name in [each for each in METHODS if each in arguments] or METHODS:
        robfw.estimator(METHODS[name].estimator, k=2).prepare()
        for half in [each for each in halves if each in arguments] or halves:
            runs = []
            for data in halves[half]:
                if "record" in arguments:
                    record(name, data)
                else:
                    runs += (own := runs_on(name, data))
                    print(f"  {data}: {summary(own)}", flush=True)
            print(f"{name}, {half}: {summary(runs) if runs else 'recorded'}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # of too few rows for a large k
        main(sys.argv[1:])
