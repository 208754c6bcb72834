"""A killed run's log goes into its own store and into no backup, and its lock ends with it."""

import contextlib
import errno
import fcntl
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

import robfw
from robfw.store.connect import writing
from robfw.store.lock import is_locked, locked
from support.long_study import STUDY, hung_processes, running, set_up, wait_until
from support.project import Project

SHORT = STUDY.partition("precision")[0].replace("400", "2")
VIEWS = "select experiment, count(*), total(value) from results group by 1"


def connect(path, options="mode=rw"):
    return contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, isolation_level=None))


@contextlib.contextmanager
def long_query(store):
    """It keeps later commits in the log. Being read-only, it leaves them there when it ends."""
    with connect(store, "mode=ro") as reader:
        reader.execute("begin")
        reader.execute("select count(*) from robfw_runs").fetchall()
        yield


def add_experiment(project, name, store=None):
    file = project.write(f"{name}.toml", SHORT)
    robfw.run(file, store or project.store, jobs=1, quiet=True)


def log_of(project):
    return project.folder / "results.sqlite-wal"


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A run that was killed with commits in its log, and backups to put in its store's place."""
    project = set_up(Project(tmp_path_factory.mktemp("killed")))
    backups = project.folder / "backups"
    backups.mkdir()
    add_experiment(project, "other", backups / "other")
    add_experiment(project, "first")
    shutil.copy(project.store, backups / "earlier")
    shutil.copy(project.store, backups / "diverged")
    add_experiment(project, "second", backups / "diverged")
    with contextlib.ExitStack() as queries, running(project):
        wait_until(lambda: project.count("results where experiment = 'study'"))
        # Those queries may have held back the whole log so far, which would then continue "earlier" itself.
        wait_until(lambda: not log_of(project).stat().st_size)
        with connect(project.store) as store, connect(backups / "during", "mode=rwc") as copy:
            store.backup(copy)
        queries.enter_context(long_query(project.store))
        with connect(project.store) as store:
            store.execute("vacuum into ?", [str(backups / "vacuumed")])
        before = project.count()
        project.committed = wait_until(lambda: (count := project.count()) > before and count)
    assert log_of(project).stat().st_size
    return project


@pytest.fixture
def remains(killed, project):
    """As `cp -r` copies them, with new times."""
    scratch = shutil.ignore_patterns("robfw-*")  # its workers may still be removing theirs
    shutil.copytree(
        killed.folder, project.folder, ignore=scratch, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    return project


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
@pytest.mark.parametrize("name", ["other", "earlier", "diverged", "during", "vacuumed"])
def test_a_backup_is_left_as_it_is(remains, name, put):
    backup, log = remains.folder / "backups" / name, log_of(remains).read_bytes()
    content = backup.read_bytes()
    with connect(backup, "immutable=1") as connection:
        expected = connection.execute(VIEWS).fetchall()
    put(backup, remains.store)
    assert remains.rows(VIEWS) == expected
    assert remains.store.read_bytes() == content and not log_of(remains).exists()
    assert (remains.folder / "results.sqlite-wal.orphaned").read_bytes() == log


@pytest.mark.parametrize(
    "arguments",
    [
        ("experiments",),
        ("table", "objective", "--measure", "objective"),
        ("replay", "0123456789ab-1"),
        ("prune", "--dry-run"),
        ("run", "study.toml", "--dry-run"),
    ],
)
def test_no_command_applies_the_log(remains, command, arguments):
    shutil.copyfile(backup := remains.folder / "backups/earlier", remains.store)
    command(*arguments)
    assert remains.store.read_bytes() == backup.read_bytes() and not log_of(remains).exists()


def test_a_file_that_is_no_store_is_not_made_one(remains, command):
    remains.store.write_text(text := "a,b\n1,2\n" * 999)
    assert "not a robfw store" in command("query", "means")[2]
    assert remains.store.read_text() == text


def test_the_runs_own_store_has_all_that_was_committed_and_carries_on(killed, remains, undisturbed):
    assert remains.count() >= killed.committed
    robfw.Results(remains.store).remove("first")
    remains.run(jobs=2)
    assert remains.contents() == undisturbed


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_checkpoint_that_was_cut_short_is_completed(killed, remains, share):
    """A checkpoint writes pages in ascending order."""
    before, log = remains.store.read_bytes(), log_of(remains).read_bytes()
    expected = remains.rows(VIEWS)
    after = remains.store.read_bytes()
    written = 4096 * (1 + int(share * len(after) / 4096))
    remains.store.write_bytes(after[:written] + before[written:])
    log_of(remains).write_bytes(log)
    assert remains.rows(VIEWS) == expected and remains.store.read_bytes() == after


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_backup_that_equals_the_file_is_told_from_the_file_itself(project, is_restored):
    def stops_between_commits():
        os.kill(process.pid, signal.SIGSTOP)
        time.sleep(0.1)
        if note.exists() and str(log_of(project).stat().st_mtime_ns) in note.read_text():
            return True
        return os.kill(process.pid, signal.SIGCONT)

    note = project.folder / "results.sqlite-held-lock"
    add_experiment(set_up(project), "first")
    content = project.store.read_bytes()
    with long_query(project.store), running(project) as process:
        wait_until(lambda: project.count("results where experiment = 'study'"))
        wait_until(stops_between_commits)
    assert log_of(project).stat().st_size and project.store.read_bytes() == content
    if is_restored:
        project.store.write_bytes(content)
    assert project.count("runs") == (1 if is_restored else 2)


def test_the_log_of_a_users_own_killed_client_is_applied(remains):
    remains.count()
    with long_query(remains.store), connect(remains.store) as own:
        own.executescript("create table notes (a); insert into notes values (1)")
    assert log_of(remains).stat().st_size and remains.rows("select a from notes") == [(1,)]


def test_between_commits_a_kill_leaves_nothing_for_a_plain_client_to_apply(remains):
    backup = remains.folder / "backups/other"
    before = remains.count()
    with running(remains):
        with long_query(remains.store):  # the log is emptied once it ends
            wait_until(lambda: remains.count() > before)
            hung_processes(remains)
        wait_until(lambda: remains.count() == (time.sleep(0.5) or remains.count()))
        wait_until(lambda: not log_of(remains).stat().st_size)
    shutil.copyfile(backup, remains.store)
    remains.contents()
    assert remains.store.read_bytes() == backup.read_bytes()


@pytest.mark.parametrize("start", [None, "vacuumed"])
def test_a_writer_makes_no_rollback_journal_and_empties_its_log_at_each_commit(killed, project, start):
    if start:
        shutil.copyfile(killed.folder / "backups" / start, project.store)
    (project.folder / "results.sqlite-journal").symlink_to("nowhere/to/write")
    with writing(project.store) as connection:
        for name in "ab":
            connection.exec_driver_sql(f"create table {name} (x)")
            connection.commit()
            assert not log_of(project).stat().st_size


def test_with_no_flock_a_live_writer_excludes_others_and_a_killed_one_does_not(project, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    project.write("results.sqlite-lock", "4242\nanother-host\n")  # as robfw 0.2 left it on such a disk
    holder = (
        "import fcntl, pathlib, socket; from robfw.store.lock import locked\n"
        "del fcntl.flock; socket.gethostname = lambda: 'another-host'\n"
        "with locked(pathlib.Path('results.sqlite')): input('held\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder], cwd=project.folder, **pipes) as process:
        assert process.stdout.readline() == b"held\n" and is_locked(project.store)
        with pytest.raises(robfw.InputError, match="another robfw command"), locked(project.store):
            pass
        process.kill()
    assert not is_locked(project.store)
    with locked(project.store):
        assert is_locked(project.store)
        with pytest.raises(robfw.InputError, match="another robfw command"), locked(project.store):
            pass
        asking = (
            "import pathlib, robfw.store.lock as lock; assert lock.is_locked(pathlib.Path('results.sqlite'))"
        )
        subprocess.run([sys.executable, "-c", asking], cwd=project.folder, check=True)
