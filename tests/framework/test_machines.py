"""What a user's machine does to a command: files that move or are read-only, full disks, and Windows."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import robfw
from robfw.store import connect
from robfw.store.removal import delete_results
from support.long_study import have_ended, hung_processes, running, set_up, wait_until
from support.project import Project

STUDY = """
name = "other"
plugins = ["plugins.py"]
data = [{use = "normal", n = 5, label = "\u03c3 \u6570\u636e"}]
estimator = [{use = "mean"}]
measure = [{use = "objective"}]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = set_up(Project(tmp_path_factory.mktemp("finished")))
    robfw.run(project.write("other.toml", STUDY), project.folder / "other.sqlite", jobs=1, quiet=True)
    return project.folder


@pytest.fixture
def study(project, finished):
    """The long study, and beside it the finished store of another."""
    shutil.copytree(finished, project.folder, dirs_exist_ok=True)
    return project


def robfw_command(project, *arguments, before=(), **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*before, sys.executable, "-m", "robfw", *arguments]
    return subprocess.run(command, cwd=project.folder, **pipes | options)


def logs(project):
    return [*project.folder.glob("*-wal"), *project.folder.glob("*-shm")]


def messages(project):
    return (project.folder / "messages").read_text()


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_store_put_in_place_of_a_runs_own_is_left_as_it_is(study, put):
    other = study.folder / "other.sqlite"
    content = other.read_bytes()
    with running(study) as process:
        wait_until(study.count)
        workers = hung_processes(study)
        put(other, study.store)
        process.join(60)
        assert process.exitcode == 2 and wait_until(lambda: have_ended(workers))
    assert "while robfw was writing" in messages(study) and "is stored" not in messages(study)
    assert study.store.read_bytes() == content and not logs(study)
    assert study.rows("select distinct experiment from results") == [("other",)]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_run_stops_when_its_store_is_deleted_and_a_moved_store_is_whole(study, is_moved):
    moved = study.folder / "moved.sqlite"
    with running(study) as process:
        stored = wait_until(study.count)
        study.store.rename(moved) if is_moved else study.store.unlink()
        process.join(60)
        assert process.exitcode == 2
    assert "was deleted or moved" in messages(study) and not study.store.exists() and not logs(study)
    if is_moved:
        study.store = moved
        assert len(study.contents()["results"]) >= stored


def test_an_earlier_copy_of_the_same_run_is_left_as_it_is(study):
    copy = study.folder / "copy.sqlite"
    with running(study, pause=0.02) as process:
        wait_until(study.count)
        with contextlib.closing(sqlite3.connect(study.store)) as reader:
            reader.execute("vacuum into ?", [str(copy)])
        size = study.store.stat().st_size
        wait_until(lambda: study.store.stat().st_size > max(size, copy.stat().st_size))
        hung_processes(study)
        shutil.copyfile(copy, study.store)
        process.join(60)
        assert process.exitcode == 2
    assert study.store.read_bytes() == copy.read_bytes() and not logs(study)


def test_a_users_own_writes_and_checkpoints_do_not_stop_a_run(study, undisturbed):
    with running(study, pause=0.002) as process:
        wait_until(study.count)
        with contextlib.closing(sqlite3.connect(study.store, timeout=60, isolation_level=None)) as own:
            own.execute("create table notes as select zeroblob(100000)")
            own.execute("pragma wal_checkpoint(truncate)")
            own.execute("drop table notes")
            own.execute("pragma wal_checkpoint(truncate)")
        process.join()
        assert process.exitcode == 0
    assert study.contents() == undisturbed


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_store_replaced_while_a_deletion_awaits_its_answer_loses_nothing(study, put):
    study.run(STUDY.replace('"other"', '"first"'))
    other = study.folder / "other.sqlite"
    content = other.read_bytes()
    with pytest.raises(robfw.InputError, match="while robfw was writing"):
        delete_results(study.store, "first", lambda _: put(other, study.store) or True, removing=True)
    assert study.store.read_bytes() == content and not logs(study)


def test_a_read_only_store_is_queried_and_refused_with_no_file_left_behind(study):
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root may write to any file")
    store, run = study.folder / "other.sqlite", ("run", "other.toml", "--store", "other.sqlite")
    store.chmod(0o444)
    query = robfw_command(study, "query", "select count(*) from runs", "--store", store.name, before=as_user)
    assert query.stdout.split()[-1] == b"1" and not logs(study)
    assert b"is read-only" in robfw_command(study, *run, before=as_user).stderr and not logs(study)
    store.chmod(0o644)
    assert robfw_command(study, *run, before=as_user).returncode == 0


def test_a_store_that_changes_under_a_reader_who_cannot_lock_it_gives_no_answer(study, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    store = study.folder / "other.sqlite"
    with pytest.raises(robfw.InputError, match="while it was being read"), connect.reading(store):
        os.utime(store, (0, 0))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("sql", ["select 1", "select hex(zeroblob(100000))"])
def test_output_to_a_full_disk_gives_one_message(study, sql):
    with Path("/dev/full").open("wb") as full:
        ended = robfw_command(study, "query", sql, "--store", "other.sqlite", stdout=full)
    assert (ended.returncode, ended.stderr) == (
        1,
        b"robfw: cannot write the output: No space left on device\n",
    )


def test_output_to_a_reader_that_has_gone_is_no_error_message(study):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert robfw_command(study, "query", "select 1", "--store", "other.sqlite", stdout=pipe).stderr == b""


def test_redirected_output_is_utf_8_whatever_the_code_page(study):
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    rows = robfw_command(study, "query", "select data from results", "--store", "other.sqlite", **options)
    assert "\u03c3 \u6570\u636e" in rows.stdout.decode()
    assert "\u6570\u636e" in robfw_command(study, "run", "\u6570\u636e.toml", **options).stderr.decode()


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\server\share\a b.sqlite", "file:////server/share/a%20b.sqlite"),
        (r"D:\#1.db", "file:///D:/%231.db"),
    ],
)
def test_windows_paths_become_uris_with_no_host(monkeypatch, path, uri):
    monkeypatch.setattr(sqlite3, "connect", lambda given, **_: given)
    assert connect.open_database(PureWindowsPath(path), "mode=ro") == f"{uri}?mode=ro"


def test_sqlite_opens_a_path_with_two_leading_slashes_and_marks_of_a_uri(study):
    store = (study.folder / "other.sqlite").rename(study.folder / "50% ?#\u00e9.sqlite")
    assert len(robfw.Results(f"/{store}").query("select * from runs")) == 1


def test_an_old_sqlite_is_refused_before_any_file_is_made(project, command, monkeypatch):
    set_up(project)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    status, _, message = command("run", "study.toml")
    assert status == 2 and "needs SQLite 3.30 or later, and this Python has 3.26.0" in message
    assert not list(project.folder.glob("results.*"))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[" * 5000 + "]" * 5000, "nested more than 50 deep"),
        ("[" * 300 + "]" * 300, "nested more than 50 deep"),
        ("{a = " * 5000 + "1" + "}" * 5000, "nested more than 50 deep"),
        ("{" + "a." * 900 + "a = 1}", "nested more than 50 deep"),
        ("9" * 5000, "more than 300 digits"),
        ("[-" + "9" * 400 + "]", "more than 300 digits"),
        ("0x" + "f" * 5000, "more than 300 digits"),
    ],
    ids=lambda text: f"{text[:6]}-{len(text)}",
)
def test_an_experiment_past_the_limits_gets_one_message(project, command, value, cause):
    set_up(project).write("study.toml", STUDY.replace("n = 5", f"n = 5, means = {value}"))
    status, _, message = command("run", "study.toml")
    assert status == 2 and cause in message and message.count("\n") == 1


def test_a_parameter_too_large_for_sqlite_is_named(study):
    with pytest.raises(robfw.InputError, match="too large"):
        robfw.Results(study.folder / "other.sqlite").query("select ?", [10**30])
