"""Every estimator beside its peer, on the same table, with default settings on both sides."""

import contextlib
import json
import math
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from peers import HERE, bridge_rscript
from robfw_builtin.settings import kept_count
from timing.row import Row, environment
from timing.tables import BINARY, CLUSTERINGS, REGRESSIONS, SCATTERS, Table, saved

BEST_KNOWN = HERE / "timing/best_known.json"
ALPHA = 0.1
SEEDS = 20
LEAST_SECONDS, MOST_SECONDS = 0.1, 1.0  # on each side of a case. R's clock ticks in milliseconds.
TIMEOUT = 120  # seconds, with any compiling. `ltsReg` never ends on some tables with many dummies.
DEEP_EFFORT = 7
SEARCHES = ("kmeans", "trimmed_kmeans", "tclust", "mixture", "mcd", "lts", "s_regression", "mm_regression")


class Method(NamedTuple):
    what: str
    peer: str
    tables: list[Table]
    settings: dict[str, Any] | None = {}  # noqa: RUF012 (never changed). None for what is no estimator.
    tolerance: float = 1e-7  # within which an objective counts as the best
    kind: str = "fit"


def _adapter(what: str, peer: str, **settings: Any) -> Method:
    """Its peer is the call that it wraps."""
    usual = [each for each in REGRESSIONS if each.shape == "usual"]
    return Method(what, peer, usual, settings, kind="adapter")


_IN_PYTHON = ("GaussianMixture", "HuberRegressor", "RLM", "numpy.median")
_TRIMMED, _EM_TOLERANCE = {"alpha": ALPHA}, 2e-3  # EM only approaches its maximum
_MADE_UP_CLUSTERINGS = [each for each in CLUSTERINGS if each.shape != "real"]
METHODS = [
    Method("kmeans", "kmeans", CLUSTERINGS),
    Method("trimmed_kmeans", "tkmeans", CLUSTERINGS, _TRIMMED),
    Method("tclust", "tclust", CLUSTERINGS, _TRIMMED, 1e-6),
    Method("mixture", "Mclust", CLUSTERINGS, tolerance=_EM_TOLERANCE),
    Method("mean", "colMeans,cov", SCATTERS),
    Method("median", "median,mad", SCATTERS),
    Method("trimmed_mean", "mean(trim),mad", SCATTERS),
    Method("m_location", "huber", SCATTERS),
    Method("mcd", "covMcd", SCATTERS),
    Method("pca", "prcomp", SCATTERS),
    Method("least_squares", "lm.fit", REGRESSIONS),
    Method("m_regression", "rlm", REGRESSIONS),
    Method("lts", "ltsReg", REGRESSIONS),
    Method("s_regression", "lmrob.S", REGRESSIONS),
    Method("mm_regression", "lmrob", REGRESSIONS),
    Method("logistic", "glm.fit", BINARY),
    Method("regress", "summary(lmrob)", REGRESSIONS, None, kind="call"),
    Method("mixture", "GaussianMixture", _MADE_UP_CLUSTERINGS, tolerance=_EM_TOLERANCE, kind="call"),
    _adapter("python", "numpy.median", function="numpy:median", params={"axis": 0}),
    _adapter("sklearn", "HuberRegressor", estimator="sklearn.linear_model.HuberRegressor"),
    _adapter("statsmodels", "RLM", model="RLM"),
    _adapter("r", "lmrob", function="robustbase::lmrob"),
]

Fitter = Callable[..., tuple[float, list[float]]]


@contextlib.contextmanager
def fitter(command: list[str], checkout: Path | None = None) -> Iterator[Fitter]:
    """A process that times one fit after another. See fitter.py. One that hangs is replaced."""
    variables = environment(checkout) | {"RSCRIPT": bridge_rscript()}
    process: subprocess.Popen[str] | None = None

    def ask(*request: object) -> tuple[float, list[float]]:
        nonlocal process
        process = process or stack.enter_context(
            subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        assert process.stdin and process.stdout
        (timer := threading.Timer(TIMEOUT, process.kill)).start()
        print(*request, sep="\t", file=process.stdin, flush=True)
        answer = process.stdout.readline()
        timer.cancel()
        if not answer:
            process = None
        seconds, *objectives = map(float, answer.split() or ["nan"])
        return seconds, objectives

    with contextlib.ExitStack() as stack:
        yield ask


def best_known(case: str, found: list[float], tolerance: float) -> float:
    """The least objective of every run so far. One that has just beaten it is written down."""
    with FileLock(HERE / ".sets" / "best_known.lock"):
        table = json.loads(BEST_KNOWN.read_text())
        least = min((each for each in found if not math.isnan(each)), default=math.inf)
        if least < table.get(case, math.inf) - tolerance / 10:
            table[case] = least
            BEST_KNOWN.write_text(json.dumps(table, indent=0, sort_keys=True) + "\n")
    return float(table.get(case, math.nan))


def _share(objectives: list[float], bar: float) -> float:
    return (
        float(np.mean(np.less_equal(objectives, bar)))
        if not np.isnan([bar, *objectives]).any() and objectives
        else math.nan
    )


def rows(wanted: Callable[..., bool], baseline: Path | None, *, deepen: bool = False) -> Iterator[Row]:
    """With `deepen`, a long search in each case may improve the best known, and nothing is timed."""
    (HERE / ".sets").mkdir(exist_ok=True)
    python = [sys.executable, str(HERE / "timing/fitter.py")]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = stack.enter_context(fitter(python))
        in_r = stack.enter_context(fitter([bridge_rscript(), str(HERE / "timing/fitter.R")]))
        earlier = stack.enter_context(fitter(python, baseline)) if baseline else None
        for method in METHODS:
            for table in method.tables:
                for k in table.ks or (0,):
                    data = f"{table.name}, k = {k}" if len(table.ks) > 1 else table.name
                    names = method.kind, method.what, data, table.shape, table.half
                    if not wanted(*names):
                        continue
                    file, n, p = saved(table, folder).values()
                    request = [file, n, p, k, kept_count(n, ALPHA), SEEDS, LEAST_SECONDS, MOST_SECONDS]
                    settings, case = {"use": method.what} | (method.settings or {}), f"{method.what}: {data}"
                    if deepen:
                        if method.what in SEARCHES and method.kind == "fit":
                            deep = json.dumps(settings | {"effort": DEEP_EFFORT})
                            best_known(case, ours(deep, *request[:-3], 1, 0, 1)[1], method.tolerance)
                        continue
                    call = method.what if method.settings is None else json.dumps(settings)
                    sides = [
                        ours(call, *request),
                        (ours if method.peer in _IN_PYTHON else in_r)(method.peer, *request),
                        earlier(call, *request) if earlier else (math.nan, []),
                    ]
                    times, objectives = zip(*sides, strict=True)
                    found = [each for side in objectives for each in side] * (method.kind == "fit")
                    bar = best_known(case, found, method.tolerance) + method.tolerance
                    shares = [_share(each, bar) for each in objectives]
                    yield Row(*names, times[0], method.peer, *times[1:], *shares)
