"""However a run ends, its finished work is kept and the next run ends with the rows of an undisturbed one."""

import contextlib
import os
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import robfw
from robfw.runner.compute import ComputeResource
from robfw.runner.feed import Feed
from robfw.runner.plan import make_plan
from robfw.runner.schedule import run_tasks
from robfw.runner.task import TaskResult
from robfw.study import Study
from support.long_study import PLUGINS, STUDY, have_ended, hung_processes, running, set_up, wait_until


@pytest.fixture
def study(project):
    return set_up(project)


def resumed(study):
    study.run(jobs=2)
    return study.contents()


def whole_feed(study):
    design = Study(study.file, study.store).design
    feed = Feed(design.experiment, lambda _: ())
    feed.add(make_plan(design, {}).trials)
    return feed


def test_kills_at_random_moments_lose_and_change_nothing(study, undisturbed):
    moments = random.Random(0)
    stored = 0
    for kill in range(10):
        with running(study, pause=0.04) as process:
            if kill % 2:  # the others fall on start-up, when the store is made and the design registered
                wait_until(lambda before=stored: study.count() > before)
            time.sleep(moments.uniform(0, 0.25))
            stored = study.count()
            assert process.is_alive()
        assert study.count() >= stored
        with contextlib.closing(sqlite3.connect(study.store)) as connection:
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert 0 < stored < len(undisturbed["results"])
    assert resumed(study) == undisturbed


@pytest.mark.parametrize(("number", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_leaves_no_worker_behind_even_a_hung_one(study, undisturbed, number, status):
    with running(study, fresh_workers=True) as process:
        wait_until(study.count)
        hung = hung_processes(study)
        family = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.Signals[number])
        process.join()
        assert process.exitcode == status
    wait_until(lambda: have_ended(family + hung))
    assert not list(study.folder.glob("robfw-*"))  # the workers' temporary folders
    messages = (study.folder / "messages").read_text()
    assert "Traceback" not in messages
    assert number == "SIGKILL" or "Finished work is stored" in messages
    assert robfw.Results(study.store).experiments()["state"].tolist() == ["unfinished"]
    assert resumed(study) == undisturbed


def test_workers_signalled_from_outside_record_no_failure(study, undisturbed):
    """A batch system signals every process of a job, and may reach the workers first."""

    def wait_for(rows):
        enough = study.count() + rows
        wait_until(lambda: study.count() > enough or not process.is_alive())
        assert process.exitcode in (None, 0), (study.folder / "messages").read_text()

    with running(study, fresh_workers=True) as process:
        for number in signal.SIGTERM, signal.SIGKILL:
            wait_for(40)
            for child in psutil.Process(process.pid).children() if process.is_alive() else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.send_signal(number)
        wait_for(100)
    assert resumed(study) == undisturbed


def test_a_full_disk_ends_the_run_with_one_message(study, undisturbed):
    with running(study, pause=0.002, file_size=400_000, fresh_workers=True) as process:
        process.join()
        assert process.exitcode == 1
    _, hidden, message = (study.folder / "messages").read_text().splitlines()
    assert "in place of the built-in one" in hidden  # the study has a mean of its own
    assert "disk full" in message and "Finished work is stored" in message
    assert 0 < study.count() < len(undisturbed["results"])
    assert resumed(study) == undisturbed


def test_a_plugin_that_finds_the_disk_full_is_not_recorded_as_failing(study):
    study.write("helper.py", "import errno\ndef middle(x):\n    raise OSError(errno.ENOSPC, 'full')")
    with pytest.raises(robfw.RunError, match="No space left"):
        study.run()
    assert study.rows("select * from failures where message like '%OSError%'") == []


def test_while_a_run_writes_queries_work_and_other_writers_are_refused(study, command):
    with running(study):
        wait_until(lambda: study.count("summary where quantity = 'objective'"))
        hung_processes(study)  # so that the run cannot end first
        for reader in (
            ("query", "means"),
            ("query", "breakdown"),
            ("table", "objective", "--rows", "data", "--columns", "estimator"),
            ("report",),
            ("run", "study.toml", "--dry-run"),
        ):
            status, _, messages = command(*reader)
            assert status == 0, messages
        assert "running" in command("experiments")[1]
        (study.folder / "link.sqlite").symlink_to(study.store)
        for writer in ("run", "study.toml", "--store", "link.sqlite"), ("remove", "study", "--yes"):
            status, _, message = command(*writer)
            assert (status, "another robfw command is writing" in message) == (2, True)
    assert study.rows("select count(*) from runs") == [(1,)]


def test_of_two_runs_that_start_together_each_finishes_or_is_refused(study, undisturbed):
    with running(study, pause=0) as first, running(study, pause=0) as second:
        first.join()
        second.join()
        assert sorted([first.exitcode, second.exitcode]) in ([0, 0], [0, 2])
    assert study.contents() == undisturbed


def test_every_query_during_a_run_sees_whole_trials(study):
    whole = """select count(*), coalesce(sum(quantity = 'draw'), 0) * 2 from results
        where measure = 'objective'"""
    seen = []
    with running(study, pause=0.002) as process:
        wait_until(study.count)
        while process.is_alive():
            seen += study.rows(whole)
            time.sleep(0.02)
        assert process.exitcode == 0
    seen += study.rows(whole)
    assert seen == sorted(seen) and all(values == pairs > 0 for values, pairs in seen)


def test_a_task_that_the_resource_keeps_losing_ends_the_run(study):
    attempts = []

    def run(task):
        attempts.append(task)
        raise ConnectionError

    with ThreadPoolExecutor(1) as executor, pytest.raises(robfw.RunError, match="the workers were lost"):
        list(
            run_tasks(whole_feed(study), ComputeResource(executor, run, lambda: 1, None, (ConnectionError,)))
        )
    assert attempts.count(attempts[0]) == 10


def test_tasks_wait_for_their_results_to_be_taken(study):
    started = []

    def run(task):
        started.append(task)
        return TaskResult(task, [(None, 1.0, [], [])] * len(task.replicates))

    with ThreadPoolExecutor(2) as executor:
        arriving = filter(None, run_tasks(whole_feed(study), ComputeResource(executor, run, lambda: 4, None)))
        next(arriving)
        time.sleep(0.1)
        assert len(started) <= 5
        assert 1 + len(list(arriving)) == len(started) == 200


def test_a_task_that_turns_slow_hands_over_what_it_has_finished(study):
    stalling = 'time.sleep({300: 1.1, 301: 300}.get(trial.replicate, 0))\n        return {"obj'
    study.write("plugins.py", PLUGINS.replace('return {"obj', stalling))
    study.write("study.toml", STUDY.replace("mcse = 0.1", "mcse = 0.1, min_replicates = 400"))
    with running(study, pause=0):
        wait_until(lambda: study.count("results where replicate = 300"))
