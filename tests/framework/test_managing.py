"""Listing, removing and pruning."""

import contextlib
import io
import shutil
import sqlite3

import pytest

import robfw
from support.long_study import STUDY, set_up
from support.project import Project

FIXED = STUDY.partition("precision")[0].replace(', {use = "scaled", path = "x.txt"}', "")
FIRST = 'name = "first"' + FIXED.replace("400", "30")
SECOND = 'name = "second"' + FIXED.replace("400", "30").replace("[0, 9]", "[9, 5]")
PROGRESS = ["experiment", "state", "combinations", "trials", "done", "stale"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Two experiments with one level in common. The first once had another level, and more replicates."""
    project = set_up(Project(tmp_path_factory.mktemp("shared")))
    for text in FIRST.replace("[0, 9]", "[0, 1]").replace("30", "40"), FIRST, SECOND:
        project.run(text)
    with contextlib.closing(sqlite3.connect(project.store)) as connection:
        connection.executescript(
            "create table notes (text); insert into notes (rowid, text) values (7, 'keep');"
            "create view mine as select * from summary"
        )
    return project


@pytest.fixture
def stored(shared, project):
    shutil.copytree(shared.folder, project.folder, dirs_exist_ok=True)
    return project


def progress(project):
    return robfw.Results(project.store).experiments()[PROGRESS].to_numpy().tolist()


def test_the_list_has_each_experiments_progress(stored, command):
    # Stale: two measures of 40 trials of the dropped level and 10 of the kept one, and both levels' totals.
    assert progress(stored) == [["first", "finished", 2, 60, 60, 102], ["second", "finished", 2, 60, 60, 0]]
    ((failed,),) = stored.rows("select count(distinct trial) from failures where experiment = 'first'")
    assert f"first,finished,2,60,60,{failed},102," in command("experiments", "--format", "csv")[1]


@pytest.mark.parametrize("arguments", [["prune"], ["remove", "first"]])
def test_nothing_is_deleted_without_consent(stored, command, monkeypatch, arguments):
    before = stored.store.read_bytes()
    status, _, message = command(*arguments)
    assert (status, "--yes" in message) == (2, True)
    assert "This would delete" in command(*arguments, "--dry-run", "--yes")[1]
    assert "Did you mean 'first'" in command(arguments[0], "frist", "--yes")[2]
    assert command(*arguments, "--yes", "--store", "other.sqlite")[0] == 2

    keyboard = io.StringIO("\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    assert command(*arguments)[0] == 1
    assert stored.store.read_bytes() == before


def test_pruning_deletes_the_stale_and_changes_no_view(stored, command):
    before = stored.contents()
    assert robfw.Results(stored.store).prune("second") == 0
    assert "Deleted 102 stale results" in command("prune", "--yes")[2]
    assert stored.contents() == before
    assert [row[-1] for row in progress(stored)] == [0, 0]
    assert stored.run(FIRST.replace("30", "40")).computed == 20


def test_removing_spares_what_another_experiment_uses_and_what_users_made(stored, command):
    kept = {view: [row for row in rows if "'second'" in row] for view, rows in stored.contents().items()}
    assert "163 results" in command("remove", "first", "--yes")[2]
    assert stored.contents() == kept
    assert stored.run(SECOND).computed == 0
    assert stored.rows("select * from mine") == stored.rows("select * from summary")

    robfw.Results(stored.store).remove("second")
    assert progress(stored) == []
    tables = stored.rows("select name from sqlite_master where type = 'table' and name like 'robfw%'")
    assert {name for (name,) in tables if stored.count(name)} == {
        "robfw_quantities",
        "robfw_quantity_parts",
        "robfw_queries",
        "robfw_views",
    }
    assert stored.rows("select rowid, text from notes") == [(7, "keep")]


def test_a_view_that_a_user_has_put_in_the_place_of_ours_is_not_overwritten(stored, command):
    with contextlib.closing(sqlite3.connect(stored.store)) as connection:
        connection.executescript("drop view warnings; create view warnings as select 1")
    status, _, message = command("run", "study.toml")
    assert (status, "a view named 'warnings'" in message) == (2, True)
    assert stored.rows("select * from warnings") == [(1,)]


def test_another_file_with_the_same_name_is_refused_and_a_moved_one_is_not(project, command):
    for site in "ab":
        set_up(Project(project.folder / site)).write("study.toml", FIXED.replace("400", "2"))
    project.write("b/x.csv", "x\n5\n6\n")  # the same text, and other data
    assert command("run", "a/study.toml", "--jobs", "1")[0] == 0
    before = project.store.read_bytes()
    for options in [], ["--dry-run"]:
        status, _, message = command("run", "b/study.toml", *options)
        assert (status, "a/study.toml" in message, 'name = "..."' in message) == (2, True, True)
    assert project.store.read_bytes() == before

    (project.folder / "a").rename(project.folder / "c")
    project.write("b/study.toml", FIXED.replace("[0, 9]", "[3]"))
    assert "is from another file" in command("run", "b/study.toml")[2]  # since it has nothing in common
    project.write("c/study.toml", FIXED.replace("400", "3"))
    assert "Computed 2 trials of 6" in command("run", "c/study.toml", "--jobs", "1")[2]
    assert project.rows("select path from runs") == [("a/study.toml",), ("c/study.toml",)]
