"""Plugins that misbehave cost their own trials only."""

import signal
import sys

import pytest

import robfw
from robfw.runner.process import WorkerProcess
from robfw.runner.watchdog import Watchdog

FAULTY = """
import ctypes, os, re, sys, time, warnings
import numpy as np
import robfw

class Faulty(robfw.Estimator):
    name = "faulty"
    fault: str = "none"

    def fit(self, x, rng):
        print("chatter")
        time.sleep(0.02 if self.fault == "slow" else 0)
        if x[0, 0] > 0 and not os.environ.get("MENDED"):
            match self.fault:
                case "raise": raise RuntimeError("no luck")
                case "exit": sys.exit(3)
                case "vanish": os._exit(7)
                case "segfault": ctypes.string_at(0)
                case "hang": re.match("(a+)+b", "a" * 99)  # in C, holding the GIL
                case "nonsense": return [1, 2]
                case "short": return robfw.Fit(labels=[0])
                case "warn": warnings.warn("take care")
        return robfw.Fit(labels=np.zeros(len(x)), objective=x[0, 0])

class First(robfw.Measure):
    name = "first"

    def evaluate(self, trial):
        return {"x": trial.fit.objective}

class Wordy(robfw.Measure):
    name = "wordy"

    def evaluate(self, trial):
        return {"x": "text"}

class Fussy(robfw.Measure):
    name = "fussy"
    quiet: bool = False

    def evaluate(self, trial):
        return {"x": trial.fit.objective, "ratio": np.float64(1) / self.quiet}

class Total(robfw.AggregateMeasure):
    name = "total"

    def collect(self, trial):
        return {"x": np.array([trial.fit.objective])}

    def combine(self, rows):
        return {"total": sum(row["x"][0] for row in rows)}

@robfw.hookimpl
def robfw_estimators():
    return [Faulty]

@robfw.hookimpl
def robfw_measures():
    return [First, Wordy, Fussy, Total]
"""


def study(faults, measures=("first",), replicates=4, header=""):
    return f"""
        {header}
        seed = 1
        replicates = {replicates}
        plugins = ["faulty.py"]
        data = [{{use = "normal", n = 3}}]
        estimator = [{{use = "faulty", vary.fault = {list(faults)}}}]
        measure = [{", ".join(f'{{use = "{name}"}}' for name in measures)}]
    """


@pytest.fixture(autouse=True)
def plugin(project):
    project.write("faulty.py", FAULTY)


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.fresh_workers)])
def test_each_fault_costs_its_own_trials_and_failures_says_why(project, jobs):
    causes = {
        "raise": ("error", "estimator faulty: RuntimeError: no luck"),
        "exit": ("error", "SystemExit: 3"),
        "nonsense": ("error", "must return a robfw.Fit, not list"),
        "short": ("error", "1 labels for 3 rows"),
        "vanish": ("crash", "exited with 7"),
        "segfault": ("crash", "signal 11"),
        "hang": ("timeout", "timeout = 1 seconds"),
    }
    results = project.run(study(["none", *causes], header="timeout = 1"), jobs=jobs)
    values = "select replicate, value from results where estimator = ? order by 1"
    sound = project.rows(values, "faulty(fault=none)")
    hit = [replicate for replicate, value in sound if value > 0]
    assert len(sound) == 4 > len(hit) > 0
    assert results.failed == len(hit) * len(causes)

    for fault, (status, message) in causes.items():
        name = f"faulty(fault={fault})"
        assert project.rows(values, name) == [row for row in sound if row[0] not in hit]
        failures = project.rows(
            "select replicate, status, message, traceback from failures where estimator = ?", name
        )
        assert [row[:2] for row in failures] == [(replicate, status) for replicate in hit]
        assert message in failures[0][2]
        assert fault not in ("raise", "segfault", "hang") or "faulty.py" in failures[0][3]
        counts = project.rows("select n, replicates, failed from summary where estimator = ?", name)
        assert counts == [(3, 4 - len(hit), len(hit))]


def test_a_faulty_measure_spares_the_others_and_warnings_are_kept(project, command):
    project.run(study(["warn"], ["wordy", "first"]))
    assert project.rows("select measure, quantity, replicates, failed from summary order by 1") == [
        ("first", "x", 4, 0),
        ("wordy", None, 0, 4),
    ]
    assert project.rows("select distinct message from failures") == [
        ("measure wordy: InputError: quantity 'x' must be a number, not str",)
    ]
    assert project.rows("select distinct message from warnings") == [("UserWarning: take care",)]
    assert "such as: UserWarning: take care" in command("run", "study.toml")[2]


def test_a_warning_stays_in_the_view_for_as_long_as_a_result_that_it_concerns(project):
    warned = "select message, replicate from warnings order by 1, 2"
    text = study(["warn"], ["fussy", "first"])
    project.run(text)
    hit = project.rows("select replicate from results where measure = 'first' and value > 0 order by 1")
    of_fits = [("UserWarning: take care", replicate) for (replicate,) in hit]
    of_measure = [("RuntimeWarning: divide by zero encountered in scalar divide", each) for each in range(4)]
    assert hit and project.rows(warned) == of_measure + of_fits

    for only, expected in ("fussy", of_measure + of_fits), ("first", of_fits):
        assert project.run(study(["warn"], [only])).computed == 0
        assert project.rows(warned) == expected
    project.run(text.replace('"fussy"', '"fussy", quiet = true'))
    assert robfw.Results(project.store).prune() == 4
    assert project.rows(warned) == of_fits


def test_failures_stand_until_retried_and_the_aggregate_then_follows(project, monkeypatch):
    def totals():
        (expected,), *_ = project.rows("select sum(value) from results where measure = 'first'")
        ((total, *counts),) = project.rows(
            "select mean, replicates, failed from summary where measure = 'total'"
        )
        assert total == pytest.approx(expected)
        return counts

    failed = project.run(study(["raise"], ["first", "total"])).failed
    assert totals() == [4 - failed, failed]
    monkeypatch.setenv("MENDED", "1")
    assert project.run().computed == 0
    assert project.run(retry_failed=True).computed == failed > 0
    assert totals() == [4, 0]
    assert project.run(study(["raise"], ["first", "total"], replicates=6)).computed == 2
    assert totals() == [6, 0]


def test_a_run_with_failures_exits_0_and_keeps_plugin_chatter_off_its_output(project):
    project.write("study.toml", study(["raise"]))
    process = project.start("run", "study.toml")
    output, messages = process.communicate()
    assert process.returncode == 0
    assert "failed" in output and "chatter" not in output
    assert "RuntimeError: no luck" in messages


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_of_one_job_exits_130_and_leaves_the_summary_current(project):
    project.write("study.toml", study(["slow"], replicates=5000))
    with project.start("run", "study.toml", "--jobs", "1") as process:
        for _ in range(60):
            process.stderr.readline()
        process.send_signal(signal.SIGINT)
        messages = process.stderr.read()  # it ends only once every worker has gone
    assert process.returncode == 130
    assert "Traceback" not in messages
    ((summarised,),) = project.rows("select replicates from summary")
    assert project.rows("select count(*) from results") == [(summarised,)]
    assert project.rows("select * from failures") == []


def test_a_crash_in_the_reference_fit_costs_only_that_replicate(project):
    project.write("faulty.py", FAULTY.replace("zeros(len(x))", "arange(3)"))
    project.run(study(["vanish"], ["first"]))
    crashed = project.rows("select replicate from failures")
    assert (0,) in crashed and len(crashed) < 4
    project.run(study(["vanish"], ["estimates"]))
    assert project.rows("select replicate from failures") == crashed


SETTING_UP = """
    def prepare(self):
        with open(os.environ["SETUP_LOG"], "a") as log:
            log.write(f"{self.fault}\\n")
        match self.fault:
            case "stuck": re.match("(a+)+b", "a" * 99)
            case "compiling":
                with robfw.untimed():
                    time.sleep(1.5)

    def fit(self, x, rng):
        if self.fault == "fork":
            if not os.fork():
                sys.exit(5)
            return robfw.Fit(labels=np.zeros(len(x)), objective=os.waitstatus_to_exitcode(os.wait()[1]))"""


@pytest.fixture
def setups(project, monkeypatch):
    """The file that lists each call of `prepare`."""
    project.write("faulty.py", FAULTY.replace("    def fit(self, x, rng):", SETTING_UP))
    monkeypatch.setenv("SETUP_LOG", str(project.folder / "setups"))
    return project.folder / "setups"


def test_a_forked_child_that_exits_does_not_become_a_second_worker(project, setups):
    project.run(study(["fork"], header="timeout = 60"))
    assert project.rows("select value from results") == [(5,)] * 4


def test_a_worker_ended_from_outside_and_again_while_it_starts_costs_no_trial(project, monkeypatch):
    """A batch system sends SIGTERM and then SIGKILL, which may find the next worker still starting."""
    signalling = """
def signalled_once(number):
    if not os.path.exists(str(number)):
        open(str(number), "w").close()
        os.kill(os.getpid(), number)

if os.path.exists("15"):
    signalled_once(9)
"""
    monkeypatch.chdir(project.folder)
    project.write("faulty.py", FAULTY.replace('print("chatter")', "signalled_once(15)") + signalling)
    results = project.run(study(["none"]))
    assert (results.computed, results.failed, (project.folder / "9").exists()) == (4, 0, True)


def test_a_hang_in_prepare_is_waited_out_once_and_costs_only_its_own_trials(project, setups, monkeypatch):
    def shorten(worker, plugin):
        """From this plugin on, since a slow machine could miss a short limit while a worker starts."""
        if plugin and "faulty" in plugin:
            worker._setup_watchdog.close()
            worker._setup_watchdog = Watchdog(1, worker._end_overdue)
        vars(worker)["_preparing"] = plugin

    preparing = property(lambda worker: vars(worker)["_preparing"], shorten)
    monkeypatch.setattr(WorkerProcess, "preparing", preparing, raising=False)
    project.run(study(["stuck", "compiling"], header="timeout = 60"))
    assert setups.read_text().count("stuck") == 1
    assert project.rows("select estimator, replicates from summary where not failed") == [
        ("faulty(fault=compiling)", 4)
    ]
    failures = project.rows("select status, message, traceback from failures")
    assert len(failures) == 4
    for status, message, traceback in failures:
        assert (status, "estimator faulty: prepare took longer" in message) == ("timeout", True)
        assert "in prepare" in traceback


def test_a_hang_at_import_is_refused_with_its_place(project, monkeypatch):
    monkeypatch.setattr("robfw.isolation.setup_time._LEAST_SECONDS", 0)
    project.write("faulty.py", f"import re\nre.match('(a+)+b', 'a' * 99)\n{FAULTY}")
    with pytest.raises(robfw.InputError, match=r"longer than the 1 seconds .*faulty\.py., line 2"):
        project.run(study(["none"], header="timeout = 0.1"))
    assert not project.store.exists()
