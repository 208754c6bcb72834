import shutil

import numpy as np
import pytest

import robfw
from framework import test_faults
from support.long_study import STUDY, set_up
from support.project import Project

FIRST_FAILURE = "select min(trial) from failures where estimator like ?"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A store whose experiment file, plugins and data are gone."""
    project = set_up(Project(tmp_path_factory.mktemp("bare")))
    project.run(STUDY.replace("400", "50"))
    for path in project.folder.glob("*"):
        if path != project.store:
            path.write_text("overwritten\n" * 99) if path.suffix == ".py" else path.unlink()
    return project


@pytest.fixture
def stored(bare, project):
    shutil.copy(bare.store, project.store)
    return project


def test_replays_give_the_stored_values_from_the_store_alone(stored):
    results = robfw.Results(stored.store)
    before = stored.store.read_bytes()
    trials = stored.rows("select distinct trial from results where coalesce(replicate, 7) = 7")
    assert len(trials) > 6
    for (trial,) in trials:
        replay = results.replay(trial)
        values = stored.rows("select measure, quantity, value, value from results where trial = ?", trial)
        assert sorted(replay.rows().rows) == sorted(values)
        assert all(each.as_stored for each in replay.measures.values())
    assert stored.store.read_bytes() == before


def test_a_failure_is_replayed_with_its_traceback_and_its_sample(stored, command):
    ((trial,),) = stored.rows(FIRST_FAILURE, "%")
    status, _, messages = command("replay", trial, "--sample", "sample.csv")
    assert status == 1
    assert messages.count("Traceback") == 1 and 'raise ValueError("no luck")' in messages
    saved = np.genfromtxt(stored.folder / "sample.csv", delimiter=",", names=True)
    results = robfw.Results(stored.store)
    np.testing.assert_array_equal(saved["x0"], results.trial(trial).sample.x[:, 0])
    assert isinstance(results.replay(trial).measures["objective"].error, ValueError)
    assert command("replay", trial, "--sample", "results.sqlite")[0] == 2
    assert stored.count()


def test_the_debugger_opens_at_the_error_or_else_in_the_fit(stored):
    ((failed,),) = stored.rows(FIRST_FAILURE, "%")
    ((sound,),) = stored.rows("select min(trial) from results where replicate is not null")
    replays = [stored.start("replay", trial, "--debug", stdin=-1) for trial in (failed, sound)]
    for process, status in zip(replays, (1, 0), strict=True):
        output, _ = process.communicate("p 'in', self.name, x.ndim\ncontinue\n")
        assert ("('in', 'mean', 2)" in output, process.returncode) == (True, status)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["17"], "names no trial"),
        (["0123456789ab-1"], "there is no trial"),
        (["--measure", "totl"], "'total'"),
    ],
)
def test_a_trial_that_is_not_there_is_bad_input(stored, command, arguments, cause):
    trial = stored.rows(FIRST_FAILURE, "%")[0] if len(arguments) > 1 else ()
    status, _, message = command("replay", *trial, *arguments)
    assert (status, cause in message) == (2, True)


def test_a_crash_and_a_hang_show_where_they_happen_and_a_fix_can_be_tried(project, command):
    project.write("faulty.py", test_faults.FAULTY)
    project.run(test_faults.study(["segfault", "hang"], replicates=1, header="timeout = 0.3"), jobs=2)
    trials = [project.rows(FIRST_FAILURE, f"%{fault}%")[0][0] for fault in ("segfault", "hang")]
    replays = [project.start("replay", trial, "--sample", f"{trial}.csv") for trial in trials]
    for trial, process, words in zip(trials, replays, ("Segmentation fault", "Timeout"), strict=True):
        _, messages = process.communicate()
        assert process.returncode and words in messages and 'faulty.py", line' in messages
        assert (project.folder / f"{trial}.csv").exists()

    project.write("faulty.py", test_faults.FAULTY.replace("x[0, 0] > 0", "False"))
    status, _, messages = command("replay", trials[0], "--edited")
    assert status == 0
    assert "the code of estimator faulty(fault=segfault) changed" in messages and "NOT as stored" in messages
