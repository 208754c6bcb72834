import contextlib
import gc
import json
import shutil
import sqlite3
import statistics
import subprocess
import sys

import numpy as np
import pytest

import robfw
from robfw.store.summaries import summarise
from support.project import Project

PLUGINS = """
import numpy as np
import robfw

class Labels(robfw.Estimator):
    name = "labels"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x)))

class Odd(robfw.Measure):
    name = "odd"

    def evaluate(self, trial):
        r = trial.replicate
        if r == 5:
            raise robfw.NotApplicable("not this one")
        gappy = np.nan if r % 2 else r
        values = {"x": trial.clean.x[0, 0], "whole": np.int64(r), "vast": 2**70, "gappy": gappy}
        return robfw.Result(values, {"curve": np.array([r, np.inf])})

class Theory(robfw.PopulationMeasure):
    name = "theory"

    def evaluate(self, combination):
        return {"k": combination.data.k}

class Counts(robfw.Measure):
    name = "counts"
    criterion: str = "parameter"
    counts: list[int]

    def evaluate(self, trial):
        count = self.counts[trial.replicate]
        if count < 0:
            raise ValueError
        return {"count": count or None, "point": count / 100 or None, "censored": not count}

@robfw.hookimpl
def robfw_estimators():
    return [Labels]

@robfw.hookimpl
def robfw_measures():
    return [Odd, Theory, Counts]

@robfw.hookimpl
def robfw_views():
    return {"firsts": "SELECT value FROM results WHERE quantity = 'x';"}

@robfw.hookimpl
def robfw_queries():
    return {"how_many": "SELECT count(*) AS rows FROM firsts"}
"""
STUDY = """
replicates = 6
plugins = ["plugins.py"]
data = [{use = "normal", n = 7, means = [0, 5]}]
estimator = [{use = "labels", label = "=a|b_ [red]&'; --"}]
measure = [
    {use = "odd"},
    {use = "theory"},
    {use = "counts", label = "few censored", counts = [9, 0, 3, 5, 0, 4]},
    {use = "counts", label = "half censored", counts = [9, 0, 3, 0, 0, 4]},
    {use = "counts", label = "one failed", counts = [9, -1, 3, 5, 0, 4]},
    {use = "counts", label = "all failed", counts = [-1, -1, -1, -1, -1, -1]},
]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    project.write("plugins.py", PLUGINS)
    project.run(STUDY)
    return project


@pytest.fixture
def stored(finished, project):
    shutil.copytree(finished.folder, project.folder, dirs_exist_ok=True)
    return project


PARTS = (
    "quantity_name index_1 index_2 index_3 quantity_parameter quantity_parameter_name quantity_other "
    "measure_role measure_criterion"
)


def connect(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


@pytest.mark.parametrize(
    ("view", "own"),
    [
        ("results", "measure replicate quantity value details trial " + PARTS),
        ("summary", "measure quantity replicates failed missing mean sd mcse median " + PARTS),
        ("failures", "measure replicate trial status message traceback measure_role measure_criterion"),
        (
            "breakdown",
            "measure criterion replicates censored min_count median_count min_point median_point threshold "
            "lower_count upper_count adversary_count components cluster failed measure_role mode setting "
            "lower_proved upper_proved from_error adversary_from_error rounding_count rounding_threshold",
        ),
    ],
)
def test_views_have_their_columns_in_a_plain_client(finished, view, own):
    factors = ["data", "contamination", "estimator", "measure"]
    last = [f"{factor}_plugin" for factor in factors]
    last += [f"{factor}_{part}" for factor in factors for part in ("label", "params")]
    with connect(finished.store) as connection:
        cursor = connection.execute(f"select * from {view}")
        row, *_ = cursor.fetchall()  # a cursor with rows left would keep the store open, even after `close`
        assert connection.execute("pragma user_version").fetchone() == (3,)
    first = ["experiment", "data", "n", *factors[1:3]]
    assert [each[0] for each in cursor.description] == [*first, *own.split(), *last]
    assert row[:4] == ("study", "normal", 7, "none")
    assert json.loads(row[-7])["means"] == [[0], [5]]


def test_summary_equals_the_statistics_of_results_and_hides_nothing(finished):
    x = [value for (value,) in finished.rows("select value from firsts")]
    rows = finished.rows(
        "select quantity, replicates, missing, mean, sd, mcse, median from summary where measure = 'odd'"
    )
    summary = {quantity: rest for quantity, *rest in rows}
    sd = statistics.stdev(x)
    assert summary["x"] == pytest.approx([5, 1, statistics.mean(x), sd, sd / 5**0.5, statistics.median(x)])
    assert summary["gappy"][:3] == [3, 3, 2]
    assert summary["vast"] == [5, 1, 2.0**70, 0, 0, 2.0**70]
    assert finished.rows("select distinct typeof(value) from results where quantity = 'whole'") == [("real",)]
    assert finished.rows("select status, message from failures where measure = 'odd'") == [
        ("skipped", "not this one")
    ]


def test_summary_statistics_survive_extreme_values():
    assert summarise(np.array([1e300, 3e300]))["sd"] == pytest.approx(2**0.5 * 1e300)
    assert summarise(1e9 + np.array([0.25, 0.5, 0.75]))["sd"] == 0.25
    assert summarise(np.array([1.0, 2.0, np.inf])) == {
        "defined": 3,
        "mean": np.inf,
        "sd": None,
        "mcse": None,
        "median": 2,
    }


def test_a_population_measure_is_stored_once_and_details_are_json(finished):
    assert finished.rows("select replicate, value from results where measure = 'theory'") == [(None, 2)]
    assert finished.rows(
        "select distinct json_extract(details, '$.curve[1]') from results where measure = 'odd'"
    ) == [("Infinity",)]


def test_breakdown_ranks_censored_counts_above_all_others(finished):
    columns = "measure, replicates, censored, failed, min_count, median_count, median_point"
    assert finished.rows(f"select {columns} from breakdown order by 1") == [
        ("all failed", 0, None, 6, None, None, None),
        ("few censored", 6, 2, 0, 3, 7, 0.07),
        ("half censored", 6, 3, 0, 3, None, None),
        ("one failed", 5, 1, 1, 3, 5, 0.05),
    ]


def test_experiments_share_a_store_and_users_objects_survive(stored):
    with connect(stored.store) as connection:
        connection.executescript(
            "create table notes as select 1 as a; create view mine as select * from firsts"
        )
    before = stored.rows("select * from mine")
    assert stored.run(f'name = "second"\n{STUDY}').computed == 0
    assert stored.rows("select distinct experiment from summary order by 1") == [("second",), ("study",)]
    assert (stored.rows("select * from notes"), stored.rows("select * from mine")) == ([(1,)], before * 2)


def test_users_objects_outlive_the_views_that_they_rest_on_being_replaced(stored):
    with connect(stored.store) as connection:
        connection.executescript("""
            create table notes (a); create index notes_by_a on notes (a);
            create trigger notes_kept before delete on notes begin select raise(abort, 'no'); end;
            create view notes_counted as select count(*) from firsts;
            create view notes_broken as select * from dropped_long_ago;
        """)
    users = "select * from sqlite_master where name like 'notes%'"
    before = stored.rows(users)
    stored.write("plugins.py", PLUGINS.replace("quantity = 'x'", "quantity = 'k'"))
    stored.run(retry_failed=True)
    assert len(before) == 5 and stored.rows(users) == before
    assert stored.rows("select * from notes_counted") == [(1,)]


def test_a_reader_does_not_block_a_run(stored):
    with connect(stored.store) as reader:
        reader.execute("begin")
        reader.execute("select * from results").fetchone()
        assert stored.run(f"seed = 1\n{STUDY}").computed == 6


def test_no_command_leaves_the_store_open(stored, command):
    """The last connection to close removes the write-ahead log. None may wait for the garbage collector."""
    stored.write("study.toml", f"seed = 1\n{STUDY}")
    overflowing = "select abs(-9223372036854775807 - (replicate = 3)) from results"
    gc.disable()
    try:
        for *arguments, status in (
            ("run", "study.toml", "--dry-run", 0),
            ("run", "study.toml", 0),
            ("query", "means", 0),
            ("query", overflowing, 2),
            ("experiments", 0),
            ("prune", "--yes", 0),
        ):
            assert command(*arguments)[0] == status
            assert not list(stored.folder.glob("*-wal")), arguments
    finally:
        gc.enable()


def test_the_store_keeps_the_file_and_the_plugin_source(finished):
    ((text, versions),) = finished.rows("select text, versions from runs where finished is not null")
    assert (text, json.loads(versions)["numpy"]) == (STUDY, np.__version__)
    assert finished.rows("select content from robfw_blobs") == [(PLUGINS.encode(),)]


def _other_database(path):
    path.unlink()
    with connect(path) as connection:
        connection.execute("create table patients (name)")


def _newer_store(path):
    with connect(path) as connection:
        connection.execute("pragma user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("a,b\n1,2\n" * 99), "not a robfw store"),
        (lambda path: path.write_text("x"), "not a robfw store"),
        (_other_database, "another program's SQLite database"),
        (_newer_store, "store format 99"),
    ],
)
def test_another_file_is_refused_untouched(stored, command, spoil, cause):
    spoil(stored.store)
    before = {path: path.read_bytes() for path in stored.folder.iterdir()}
    for arguments in (
        ("run", "study.toml"),
        ("query", "select 1"),
        ("report",),
        ("replay", "0123456789ab-1"),
        ("experiments",),
        ("remove", "study", "--yes"),
        ("prune", "--yes"),
    ):
        status, _, message = command(*arguments)
        assert (status, cause in message) == (2, True)
    assert {path: path.read_bytes() for path in stored.folder.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("study.toml", "n = 7", "n = -7"), ("plugins.py", "SELECT value", "SELECT valeu")],
)
def test_bad_input_leaves_the_store_as_it_was(stored, command, name, old, new):
    stored.write(name, (stored.folder / name).read_text().replace(old, new))
    before = stored.store.read_bytes()
    assert command("run", "study.toml")[0] == 2
    assert stored.store.read_bytes() == before


@pytest.mark.parametrize(
    "sql",
    [
        "delete from robfw_values",
        "drop view results",
        "attach 'new.sqlite' as other",
        "vacuum into 'new.sqlite'",
        "pragma user_version = 5",
        "select 1; delete from robfw_values",
    ],
)
def test_queries_change_nothing(stored, command, sql):
    before = {path: path.read_bytes() for path in stored.folder.iterdir()}
    assert command("query", sql)[0] == 2
    assert {path: path.read_bytes() for path in stored.folder.iterdir()} == before


def test_a_query_is_sql_a_file_or_a_name(stored, command):
    stored.write("my query.sql", "\ufeff-- a comment\nselect count(*) as rows from json_each('[1, 2]');\n")
    assert command("query", "my query.sql", "--format", "csv")[1] == "rows\n2\n"
    assert command("query", "select '50%' as \"a:b\"", "--format", "csv")[1] == "a:b\n50%\n"
    for name in "means", "breakdown", "failures":
        assert "study" in command("query", name)[1]
    assert "Did you mean 'summary'" in command("query", "select * from sumary")[2]
    assert "no store at gone.sqlite" in command("query", "select 1", "--store", "gone.sqlite")[2]


def test_a_local_plugins_query_is_kept_with_the_store(stored, command):
    (stored.folder / "plugins.py").unlink()
    assert command("query", "how_many", "--format", "csv")[1] == "rows\n5\n"
    assert robfw.Results(stored.store).query("how_many")["rows"].tolist() == [5]


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("table", "=a|b_ [red]&'; --"),
        ("csv", "'=a|b_ [red]&'; --,-1.5"),
        ("json", '"estimator": "=a|b_ [red]&\'; --", "x": -1.5'),
        ("markdown", r"=a\|b\_ \[red\]&amp;'; --"),
        ("latex", r"=a\textbar{}b\_ {[}red{]}\&'; -{}-"),
    ],
)
def test_labels_stay_text_in_every_format(stored, command, form, shown):
    assert shown in command("query", "select distinct estimator, -1.5 as x from results", "--format", form)[1]


def test_a_users_commits_wait_for_the_disk(project):
    code = (
        "import pathlib, robfw.store.connect as connect\n"
        "with connect.writing(pathlib.Path('new.sqlite')) as connection:\n"
        "    print(connection.exec_driver_sql('pragma synchronous').scalar())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True) == "2\n"
