"""A store of every format so far stays whole, and its results stay valid. `frozen/freeze.py` makes them."""

import contextlib
import itertools
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import robfw
from robfw.registry.registry import KINDS, Registry
from robfw.report.gallery import galleries
from robfw.store.connect import writing
from robfw.store.migrate import upgrade
from robfw.store.query import run_query
from robfw.store.schema import FORMAT
from robfw_builtin import hooks

FROZEN = Path(__file__).parent / "frozen"
# A stale level has two measures of twelve trials, and two of the whole.
STALE_RESULTS = {"format_1": 26, "format_2": 52, "format_3": 52}


def only(name):
    return pytest.mark.parametrize("frozen", [FROZEN / f"{name}.sqlite"], ids=[name])


@pytest.fixture(params=sorted(FROZEN.glob("format_*.sqlite")), ids=lambda path: path.stem)
def frozen(request):
    return request.param


@pytest.fixture
def thawed(frozen, project):
    """A copy of the store, beside the files that it was made from."""
    shutil.copyfile(frozen, project.store)
    for name, text in json.loads(frozen.with_suffix(".files.json").read_text()).items():
        project.write(name, "").write_bytes(text.encode())
    return project


def assert_rows_as_frozen(project, frozen):
    expected = {}
    for view, row in map(json.loads, frozen.with_suffix(".jsonl").read_text().splitlines()):
        expected.setdefault(view, []).append(row)
    assert len(expected) >= 8
    with contextlib.closing(sqlite3.connect(project.store)) as connection:
        for view, rows in expected.items():
            earlier = "where run <= 2" if view == "runs" else ""
            found = connection.execute(f"select {', '.join(rows[0])} from {view} {earlier}").fetchall()
            assert sorted(found, key=repr) == sorted((tuple(row.values()) for row in rows), key=repr), view


def test_the_current_format_is_frozen():
    assert (FROZEN / f"format_{FORMAT}.sqlite").exists(), "run: python tests/framework/frozen/freeze.py"


def test_a_run_finds_nothing_to_compute_and_changes_no_row(thawed, frozen):
    assert_rows_as_frozen(thawed, frozen)
    assert thawed.run().computed == 0
    assert_rows_as_frozen(thawed, frozen)
    assert robfw.Results(thawed.store).prune() == STALE_RESULTS[frozen.stem]
    assert_rows_as_frozen(thawed, frozen)


def test_later_built_ins_of_the_same_names_change_nothing(thawed, frozen, monkeypatch):
    levels = thawed.rows("select distinct kind, plugin from robfw_levels where kind <> 'contamination'")
    for kind, name in levels:
        like = {"data": hooks.Normal, "estimator": hooks.KMeans, "measure": hooks.BreakdownPoint}[kind]
        namesake = type("Namesake", (like,), {"name": name, "__module__": __name__})
        offer = robfw.hookimpl(lambda namesake=namesake: [namesake])
        monkeypatch.setattr(hooks, KINDS[kind][0], offer)
    assert thawed.rows("select role from measure_declarations where role <> 'own'") == []
    assert thawed.run().computed == 0
    assert_rows_as_frozen(thawed, frozen)
    test_trials_replay_as_stored(thawed)


def test_a_fresh_run_draws_the_same_numbers(thawed, frozen):
    # A fresh store begins with a plugin's first revision, and a later one gives its trials other names.
    trial = "trial" if frozen.stem == "format_1" else "estimator || coalesce(replicate, '')"
    everything = f"select {trial}, measure, quantity, value, details from results order by 1, 2, 3"
    before = thawed.rows(everything)
    thawed.store.unlink()
    assert thawed.run().computed == 24
    assert thawed.rows(everything) == before


def test_trials_replay_as_stored(thawed):
    for (trial,) in thawed.rows("select min(trial) from failures union select min(trial) from results"):
        measures = robfw.Results(thawed.store).replay(trial, trust=True).measures
        assert [each.as_stored for each in measures.values()] == [True, True]


def test_an_upgraded_store_has_the_tables_of_a_new_one(frozen, tmp_path):
    def layout(store):
        with writing(store) as connection:
            upgrade(connection)
            ours = "select sql from sqlite_master where tbl_name like 'robfw%' and sql not null"
            statements = connection.exec_driver_sql(ours).scalars()
            return sorted(re.findall(r"\w+|\S", sql) for sql in statements)

    copy = shutil.copyfile(frozen, tmp_path / "frozen.sqlite")
    assert layout(tmp_path / "new.sqlite") == layout(copy)


def test_reading_an_older_store_leaves_it_as_it_is(thawed, frozen, command):
    ((trial,),) = thawed.rows("select min(trial) from results")
    for reader in (
        ("report",),
        ("experiments",),
        ("run", "study.toml", "--dry-run"),
        ("replay", trial, "--trust"),
    ):
        status, _, messages = command(*reader)
        assert (status, "the code of" in messages) == (0, False), messages
    assert thawed.store.read_bytes() == frozen.read_bytes()


def test_an_upgrade_that_is_killed_halfway_changes_nothing(thawed, frozen):
    killed = """
import os, pathlib, sys
from robfw.store.connect import writing
from robfw.store.migrate import upgrade
with writing(pathlib.Path(sys.argv[1])) as connection:
    connection.exec_driver_sql("PRAGMA cache_size = 1")  # so that the changes reach the disk
    upgrade(connection)
    os._exit(9)
"""
    layout = "select user_version, (select group_concat(name) from sqlite_master) from pragma_user_version"
    before = thawed.rows(layout)
    assert subprocess.run([sys.executable, "-c", killed, thawed.store]).returncode == 9
    assert thawed.rows(layout) == before
    assert_rows_as_frozen(thawed, frozen)


def test_an_older_store_takes_new_results_and_can_be_pruned_first(thawed, frozen):
    assert robfw.Results(thawed.store).prune() == STALE_RESULTS[frozen.stem]
    assert thawed.run(thawed.file.read_text().replace("[0, 1]", "[0, 1, 3]")).computed == 12
    assert thawed.rows("pragma user_version") == [(FORMAT,)]


@only("format_1")
def test_users_views_keep_names_that_robfw_has_since_taken(thawed):
    with contextlib.closing(sqlite3.connect(thawed.store)) as connection:
        connection.executescript("create view paired as select 1; create table timings as select 2")
    both = "select * from paired, timings"
    assert thawed.rows(both) == [(1, 2)]
    thawed.run()
    assert thawed.rows(both) == [(1, 2)]


@only("format_2")
def test_an_earlier_revision_is_taken_up_when_its_input_returns(thawed):
    thawed.write("a.offset", "0")
    assert thawed.run(thawed.file.read_text().replace("[0, 1]", "[0, 2]")).computed == 0
    thawed.write("b.offset", "0")
    assert thawed.run().computed == 24


@only("format_3")
def test_the_stored_probes_still_match_and_an_earlier_variant_is_taken_up(thawed, command, monkeypatch):
    monkeypatch.setattr("robfw.identity.probes.differences", lambda *_: [])  # this may be another machine
    messages = command("run", "study.toml", "--jobs", "1")[2]
    assert "Computed 0 trials" in messages and "unconfirmed" not in messages
    assert thawed.count("robfw_variants") == 1
    (thawed.folder / "wide").unlink()
    thawed.write("a.offset", "0")
    assert thawed.run(thawed.file.read_text().replace("[0, 1]", "[0, 2]")).computed == 0


@only("format_2")
def test_a_signed_run_is_rebuilt_from_its_excerpt_and_needs_trust_only_without_the_key(thawed, monkeypatch):
    ((trial,),) = thawed.rows("select min(trial) from results where replicate = 0")
    (thawed.folder / "x.txt").unlink()
    with pytest.raises(robfw.InputError, match="trust"):
        robfw.Results(thawed.store).trial(trial)
    monkeypatch.setenv("XDG_STATE_HOME", str(thawed.folder / "state"))
    assert (robfw.Results(thawed.store).trial(trial).clean.x // 1).tolist() == [[1], [2], [4]]


@only("format_2")
def test_the_store_alone_knows_its_local_query_titles_and_short_names(frozen, project):
    results = robfw.Results(shutil.copyfile(frozen, project.store))
    assert sorted(results.query("highest").estimator) == ["largest(shift=0)", "largest(shift=1)"]
    table = results.table("objective", rows="contamination.at", columns="estimator").to_latex()
    assert "greatest value" in table.lower() and "far" in table


@pytest.fixture(params=sorted(FROZEN.glob("built_ins_*.sqlite")), ids=lambda path: path.stem)
def release(request):
    """A store that a release made with built-in measures. The view `runs` has its experiment files."""
    return request.param


first_release = pytest.mark.parametrize("release", [FROZEN / "built_ins_1.sqlite"], ids=["built_ins_1"])


@pytest.fixture(params=["read-only", "upgraded"])
def built_ins(request, release, project, monkeypatch):
    shutil.copyfile(release, project.store)
    if request.param == "upgraded":
        robfw.Results(project.store).prune()
    else:
        monkeypatch.setattr("robfw.store.connect._is_read_only", lambda _: True)  # root ignores permissions
    before = project.store.read_bytes()
    yield project
    assert project.store.read_bytes() == before
    assert not list(project.folder.glob("*-wal"))


def test_the_built_in_views_keep_their_rows(built_ins, release):
    lines = release.with_suffix(".jsonl").read_text().splitlines()
    for view, group in itertools.groupby(map(json.loads, lines), lambda line: line[0]):
        rows = [row for _, row in group]
        found = run_query(built_ins.store, f"select {', '.join(rows[0])} from {view}").rows
        assert Counter(found) == Counter(tuple(row.values()) for row in rows), view


@first_release
def test_old_rows_get_their_declarations(built_ins):
    sql = "select distinct measure, role, criterion, cluster, descending from measure_declarations"
    assert sorted(built_ins.rows(sql)) == [
        ("asymptotic_variance", "asymptotic_variance", None, None, 0),
        ("breakdown_bound", "breakdown_bound", "parameter", None, 0),
        ("breakdown_point", "breakdown_search", "parameter", None, 0),
        ("breakdown_threshold", "breakdown_threshold", "parameter", None, 1),
        ("monte_carlo_variance", "monte_carlo_variance", None, None, 0),
        ("second", "breakdown_search", "classification", 1, 0),
        ("worst_case_breakdown", "breakdown_adversary", "parameter", None, 0),
    ]


@first_release
def test_an_old_scheme_with_no_mode_is_filed_under_what_its_results_show(built_ins):
    sql = "select contamination_plugin, mode, min_count from breakdown where experiment = 'stranger'"
    assert sorted(built_ins.rows(sql)) == [("outliers", "add", 21), ("overwrite", "replace", 11)]


def test_an_old_store_has_every_named_query_and_figure(built_ins):
    results = robfw.Results(built_ins.store)
    empty = {name for name in Registry().queries() if results.query(name).empty}
    assert empty.isdisjoint({"brackets", "thresholds", "witnesses", "efficiency", "bias", "theorems"})
    [gallery], drawn = galleries(built_ins.store, "builtin", Registry()), set()
    for draw in gallery.of_plugins.values():  # rendering them, which is slow, does not depend on the store
        draw(canvas := gallery.canvas())
        drawn |= {each.name for each in canvas.drawings}
    assert {"brackets", "witnesses"} <= drawn
    table = results.table("count", experiment="builtin", measure="breakdown_point")
    assert "fewest points" in table.to_latex()  # the installed measure's declaration


@first_release
def test_a_store_from_before_fitting_times_says_so(built_ins):
    with pytest.raises(robfw.InputError, match="no fitting times"):
        robfw.Results(built_ins.store).table("fit_seconds")


def test_the_stored_extract_of_a_csv_file_gives_its_rows(project):
    results = robfw.Results(shutil.copyfile(FROZEN / "built_ins_2.sqlite", project.store))
    ((trial,),) = project.rows("select min(trial) from results where experiment = 'builtin'")
    assert (4 * results.trial(trial).clean.x[:, 0]).tolist() == [*range(6), *range(40, 46)]
