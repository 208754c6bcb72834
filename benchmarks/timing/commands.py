"""Every measure and command, whole studies beside SimDesign, and first compiles, each in a new process."""

import contextlib
import json
import math
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from peers import HERE, rscript
from timing.row import Row, environment
from timing.tables import linear_rows, noisy_clusters

TIMEOUT = 600  # seconds, after which a command counts with the time that it has had


class Job(NamedTuple):
    """Commands are robfw's arguments, or else Python's if they begin with -c."""

    kind: str
    what: str
    data: str
    shape: str
    command: str
    files: dict[str, Callable[[], str]] = {}  # noqa: RUF012 (never changed)
    before: tuple[str, ...] = ()
    in_simdesign: str = ""  # the arguments of simdesign.R
    until_verdict: bool = False  # and so only until the first output


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def study(**keys: Any) -> dict[str, Callable[[], str]]:
    return {"study.toml": lambda: "\n".join(f"{key} = {_toml(each)}" for key, each in keys.items())}


def _csv(draw: Callable[..., Any], *numbers: int) -> dict[str, Callable[[], str]]:
    def text() -> str:
        x = draw(np.random.default_rng(numbers), *numbers)
        rows = [[f"v{d}" for d in range(x.shape[1] - 1)] + ["y"], *x.tolist()]
        return "".join(",".join(map(str, row)) + "\n" for row in rows)

    return {"rows.csv": text}


def _use(name: str, **settings: Any) -> list[dict[str, Any]]:
    return [{"use": name, **settings}]


RUN = "run study.toml --jobs 1"


def measures(n: int, columns: int) -> Iterator[Job]:
    """Each at a size that a study would use, with one replicate where a replicate is a search."""
    clusters = _use("normal", n=n, means=[[0] * columns, [6] * columns])
    location = _use("normal", n=n, means=[[0] * columns])
    line = _use("linear_model", n=n, slopes=[1] * columns)
    trimmed, mm = _use("trimmed_kmeans", k=2, alpha=0.1), _use("mm_regression")
    far, none = _use("outliers", fraction=0.05, distance=20), _use("none")
    for measure, replicates, data, scheme, estimator in [
        (_use("estimates"), 2000, line, none, mm),
        (_use("intervals"), 2000, line, none, mm),
        (_use("monte_carlo_variance"), 2000, line, none, mm),
        (_use("accuracy"), 2000, clusters, far, trimmed),
        (_use("displacement"), 1000, clusters, far, trimmed),
        (_use("cluster_similarity"), 1000, clusters, far, trimmed),
        (_use("stability"), 10, clusters, none, trimmed),
        (_use("tolerance_coverage"), 100, clusters, none, trimmed),
        (_use("sensitivity_curve"), 10, location, none, _use("m_location")),
        (_use("breakdown_point"), 10, line, _use("leverage_points"), mm),
        (
            _use("breakdown_threshold", setting="distance", between=[1, 1000]),
            *(10, clusters, _use("outliers", count=1), _use("kmeans", k=2)),
        ),
        (_use("breakdown_bound"), 1, clusters, none, trimmed),
        (_use("worst_case_breakdown"), 1, line, none, _use("lts")),
        (_use("deletion_breakdown", parameter="slope[0]"), 10, line, none, _use("least_squares")),
        (_use("asymptotic_variance"), 1, clusters, none, trimmed),
        (_use("asymptotic_variance", refits=True), 1, line, none, _use("m_regression")),
        (_use("influence"), 1, line, none, mm),
        (_use("max_bias"), 1, location, none, _use("mcd")),
    ]:
        files = study(
            replicates=replicates, data=data, contamination=scheme, estimator=estimator, measure=measure
        )
        by = " by refits" * ("refits" in measure[0])
        case = f"{estimator[0]['use']}{by}, {replicates} of {n} x {columns}"
        yield Job("measure", measure[0]["use"], case, "usual", RUN, files)


def wide_limits(*cases: tuple[str, int]) -> Iterator[Job]:
    for name, columns in cases:
        data = _use("normal", n=1000, means=[[0] * columns])
        files = study(data=data, estimator=_use(name), measure=_use("asymptotic_variance"))
        yield Job("measure", "asymptotic_variance", f"{name}, {columns} columns", "wide", RUN, files)


def audits(usual: tuple[int, int, int], *cliffs: tuple[int, int, int]) -> Iterator[Job]:
    command, name = "audit rows.csv --jobs 1", "{} x {}, k = {}".format
    yield Job("command", "audit", name(*usual), "usual", command, _csv(noisy_clusters, *usual))
    for case in usual, *cliffs:
        shape, files = "usual" if case == usual else "wide", _csv(noisy_clusters, *case)
        yield Job("command", "audit", f"verdict, {name(*case)}", shape, command, files, until_verdict=True)
    n, columns, _ = usual
    files, command = _csv(linear_rows, n, columns), f"{command} --formula 'y ~ .'"
    yield Job("command", "audit", f"regression, {n} x {columns}", "usual", command, files)


def on_a_store(replicates: int) -> Iterator[Job]:
    files = study(
        replicates=replicates,
        data=_use("linear_model", vary={"n": [30, 60]}),
        contamination=_use("vertical_outliers", shift=10, vary={"fraction": [0.05, 0.1, 0.2]}),
        estimator=_use("least_squares") + _use("m_regression"),
        measure=_use("accuracy") + _use("estimates"),
    )
    data = f"{12 * replicates} trials"
    yield Job("command", "run", data, "usual", RUN, files)
    for command in [
        RUN,
        "query 'select * from summary'",
        "table slope_squared_error",
        "figure slope_squared_error --against data.n --output figure.pdf",
        "report",
        "replay TRIAL",
        "experiments",
        "merge results.sqlite --store all.sqlite",
        "prune --yes",
        "remove study --yes",
    ]:
        yield Job("command", command.split()[0], f"{data}, stored", "usual", command, files, (RUN,))


def against_simdesign(n: int, columns: int) -> Iterator[Job]:
    """The whole command on both sides, start-up included."""
    replicates, trivial = 10_000, 100_000
    files = study(
        replicates=replicates,
        data=_use("linear_model", n=n, slopes=[1] * (columns - 1)),
        estimator=_use("mm_regression"),
        measure=_use("intervals"),
    )
    data, arguments = f"{replicates} of {n} x {columns}", f"intervals {replicates} {n} {columns - 1}"
    yield Job("study", "MM with intervals", data, "usual", RUN, files, in_simdesign=arguments)
    files = study(
        replicates=trivial,
        plugins=[str(HERE / "trivial.py")],
        data=_use("draws", n=n),
        estimator=_use("mean"),
        measure=_use("objective"),
    )
    yield Job("study", "a mean", f"{trivial} of {n}", "tiny", RUN, files, in_simdesign=f"mean {trivial} {n}")


def first_compiles() -> Iterator[Job]:
    for arguments in [
        *("'mixture'", "'tclust', k=2", "'trimmed_kmeans', k=2", "'trimmed_kmeans', k=2, certify=True"),
        *("'mcd'", "'lts'", "'mm_regression'", "'m_regression'", "'least_squares'", "'logistic'"),
        *("'m_location'", "'median'", "'mean'", "'pca'"),
    ]:
        code = (
            f"import numpy as np, robfw; e = robfw.estimator({arguments}); e.prepare(); "
            "x = np.random.default_rng(0).normal(size=(40, 3)); "
            "x[:, -1] = x[:, -1] > 0 if e.name == 'logistic' else x[:, -1]; e.fit(x)"
        )
        name, *settings = arguments.replace("'", "").split(", ", 1)
        yield Job("compile", name, "".join(settings), "tiny", f"-c {shlex.quote(code)}")


def halves() -> dict[str, list[Job]]:
    return {
        "tuning": [
            *measures(50, 2),
            *wide_limits(("mcd", 10), ("mean", 20)),
            *audits((1000, 2, 3), (600, 100, 3), (3000, 5, 30)),
            *on_a_store(100),
            *against_simdesign(50, 5),
            Job("command", "profile", "median", "usual", "profile median --jobs 1"),
        ],
        "held-out": [
            *measures(80, 3),
            *wide_limits(("mcd", 9), ("mean", 18)),
            *audits((400, 6, 4), (500, 80, 4), (2000, 4, 25)),
            *on_a_store(400),
            *against_simdesign(60, 4),
            Job("command", "profile", "trimmed_mean", "usual", "profile trimmed_mean --jobs 1"),
            Job("command", "plugins", "", "tiny", "plugins"),
            Job("command", "new", "a plugin", "tiny", "new plugin mine"),
            Job("command", "check", "that plugin", "tiny", "check mine.py", before=("new plugin mine",)),
            *first_compiles(),
        ],
    }


def cpu_seconds(
    command: list[str], folder: str, variables: dict[str, str], until_output: bool = False
) -> float:
    """Of a process and its children, or NaN if it fails."""
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        (timer := threading.Timer(TIMEOUT, process.kill)).start()
        if until_output and process.stdout.readline():
            process.kill()
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
    return math.nan if os.waitstatus_to_exitcode(status) > 0 else usage.ru_utime + usage.ru_stime


def seconds(job: Job, checkout: Path | None) -> float:
    """A job that has had to compile a kernel is timed again."""
    plugins = (checkout or HERE.parent) / "plugins"
    kernels, taken = set(plugins.rglob("*.nbc")), _seconds(job, checkout)
    return taken if set(plugins.rglob("*.nbc")) == kernels else _seconds(job, checkout)


def _seconds(job: Job, checkout: Path | None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in job.files.items():
            Path(folder, name).write_text(text())
        variables = environment(checkout) | ({"NUMBA_CACHE_DIR": folder} if job.kind == "compile" else {})
        program = [sys.executable] if job.command.startswith("-c") else [sys.executable, "-m", "robfw"]
        for command in job.before:
            cpu_seconds(program + shlex.split(command), folder, variables)
        command = job.command
        if "TRIAL" in command:
            with contextlib.closing(sqlite3.connect(Path(folder, "results.sqlite"))) as store:
                command = command.replace("TRIAL", store.execute("select trial from results").fetchone()[0])
        return cpu_seconds(program + shlex.split(command), folder, variables, job.until_verdict)


def rows(wanted: Callable[..., bool], baseline: Path | None) -> Iterator[Row]:
    for half, jobs in halves().items():
        for job in jobs:
            if wanted(*job[:4], half):
                row = Row(job.kind, job.what, job.data, job.shape, half, seconds(job, None))
                if job.in_simdesign:
                    program = [
                        rscript("simdesign", "r-simdesign", "r-robustbase"),
                        str(HERE / "timing/simdesign.R"),
                    ]
                    with tempfile.TemporaryDirectory() as folder:
                        theirs = cpu_seconds(program + job.in_simdesign.split(), folder, environment())
                    row = row._replace(peer="SimDesign", peer_seconds=theirs)
                yield row._replace(baseline_seconds=seconds(job, baseline)) if baseline else row
