"""A store holds no data that no sample held, and `prune` leaves no byte of what was since left out."""

import base64
import contextlib
import re
import sqlite3

import numpy as np
import pytest

import robfw
from robfw.registry.local import NO_LOCAL_CODE
from robfw.registry.packed import with_classes
from robfw_builtin.audit.folders import ROWS, Folder

NOTEBOOK = """
import dataclasses, functools, io
import numpy as np, pandas as pd
from pydantic import PrivateAttr
import robfw

frame = pd.DataFrame({"name": ["Lovelace", "Noether"], "a": [1.5, 3], "b": [2.5, 4], "pay": [7654.321, 1]})

@dataclasses.dataclass
class Person:
    name: str
    a: float

def source(**members):
    members.setdefault("draw", lambda self, rng: robfw.Sample(x=np.array(rows(self), float)))
    return type("Cohort", (robfw.DataSource,), {"name": "cohort", "__module__": __name__, **members})
"""
PRIVATE = b"Lovelace", np.float64(7654.321).tobytes(), np.array(7654.321, ">f8").tobytes()


def source_from(cell):
    exec(f"{NOTEBOOK}\nrows = lambda self: held\n{cell}", names := {"__name__": "__main__"})
    return names.get("Cohort") or names["source"]()


def with_pickles(content):
    return content + b"".join(map(base64.b64decode, re.findall(rb"unpack\('([^']+)'", content)))


def packed_text(cls):
    [source] = with_classes(NO_LOCAL_CODE, [cls]).sources
    return with_pickles(source.text.encode())


@pytest.mark.parametrize(
    "cell",
    [
        "held = frame",
        "held = frame['name']",
        "held = frame.to_numpy()",
        "held = frame.to_records()",
        "held = np.tile(frame[['a', 'pay']], (5, 1))",
        "held = frame.to_dict('records')",
        "held = frame.to_dict('list')",
        "held = {'Lovelace': 36, 'Noether': 53}",
        "held = {1: 'Lovelace'}",
        "import collections; held = collections.Counter(frame['name'])",
        "held = frame.to_csv()",
        "held = io.StringIO(frame.to_csv())",
        "held = frame.to_csv().encode()",
        "held = frame.sample",
        "held = functools.partial(len, frame)",
        "held = [Person('Lovelace', 1.5)]",
        "held = {'table': frame, 'f': lambda: 0}",
        "held = functools.cache(lambda: frame)",
        "held = (lambda table: lambda: table)(frame)",
        "held = lambda table=frame: 0",
        "held = lambda *, table=frame: 0",
        "held = lambda: 0; held.table = frame",
        "class held: table = frame",
        "import types; held = types.ModuleType('made'); held.table = frame",
        "held = 0; Cohort = source(_table=PrivateAttr(frame))",
        "held = 0; Cohort = source(table=property(lambda self: frame))",
    ],
)
def test_data_stay_out_of_the_store_however_a_class_holds_them(cell):
    text = packed_text(source_from(cell))
    assert b"unpack_withheld" in text and not any(each in text for each in PRIVATE)


@pytest.mark.parametrize(
    "cell",
    [
        "held = 3",
        "held = 'ward'",
        "held = np.eye(4)",
        "held = {2: [[0, 0], [5, 5]]}",
        "import types; held = types.SimpleNamespace(linkage='ward', k=2)",
        "held = functools.cache(lambda: np.median)",
        "held = robfw.estimator('kmeans', k=2).fit",
        "held = Person",
    ],
)
def test_constants_go_with_their_class_so_that_anyone_can_replay_it(cell):
    assert b"unpack_withheld" not in packed_text(source_from(cell))


def test_only_its_owner_replays_a_source_with_a_table_and_anyone_the_rest(project, monkeypatch):
    cohort = source_from("rows = lambda self: frame[['a', 'b']]")
    study = {"data": [cohort, {"use": "normal", "n": 3}], "measure": "estimates"}
    study["estimator"] = {"use": "kmeans", "k": 1}
    results = robfw.run(study, project.store, jobs=1, quiet=True)
    assert not any(each in with_pickles(project.store.read_bytes()) for each in PRIVATE)
    trials = dict(project.rows("select data, trial from results"))
    assert results.trial(trials["cohort"]).sample.x.tolist() == [[1.5, 2.5], [3, 4]]
    assert results.replay(trials["cohort"]).measures["estimates"].as_stored

    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "another"))
    assert results.replay(trials["normal"], trust=True).measures["estimates"].as_stored
    with pytest.raises(robfw.InputError, match="cohort was given in Python and uses data"):
        results.trial(trials["cohort"], trust=True)
    assert robfw.run(study, project.store, jobs=1, quiet=True).computed == 0
    assert results.replay(trials["cohort"]).measures["estimates"].as_stored


@pytest.mark.parametrize("rows", [3, 3000])
def test_prune_leaves_no_byte_of_a_column_since_left_out(project, rows):
    table = np.random.default_rng(0).normal(size=(rows, 2))
    np.savetxt(project.folder / "x.csv", table, delimiter=",", header="a,pay", comments="")
    study = """
        data = [{use = "csv", path = "x.csv", columns = COLUMNS}, {use = "normal", n = 3}]
        estimator = [{use = "kmeans", k = 1}]
        measure = [{use = "estimates"}]
    """

    def left():
        content = project.store.read_bytes()
        return sum(each.tobytes() in content for each in table[:100, 1])

    project.run(study.replace("COLUMNS", '["a", "pay"]'))
    results = project.run(study.replace("COLUMNS", '["a"]'))  # the first run's other results stay
    assert left()
    results.prune()
    assert not left()
    (project.folder / "x.csv").unlink()
    for (trial,) in project.rows("select distinct trial from results"):
        assert results.replay(trial).measures["estimates"].as_stored


def test_a_removed_experiments_file_goes_though_another_uses_its_results(project):
    project.write("x.csv", "pay\n7654.321\n2\n")
    study = 'estimator = [{use = "kmeans", k = 1}]\nmeasure = [{use = "estimates"}]\n'
    study += '[[data]]\nuse = "normal"\nn = 3'
    project.run(f'name = "first"\n{study}\n[[data]]\nuse = "csv"\npath = "x.csv"')
    results = project.run(f'name = "second"\n{study}')
    with contextlib.closing(sqlite3.connect(project.store)) as own:  # it keeps the log from being removed
        own.execute("select * from runs").fetchall()
        assert results.computed == 0 and results.remove("first")
        content = b"".join(each.read_bytes() for each in project.folder.glob("results.sqlite*"))
    assert PRIVATE[1] not in content


def test_an_audits_record_has_no_folder_and_still_tells_namesakes_apart(project):
    out, file = project.folder / "out", project.write("ward seven/hiv/x.csv", "")
    project.write("out/.audit.json", '{"data": ["../ward seven/hiv/x.csv", ""]}')  # as robfw 0.2 wrote it
    for _ in range(2):
        with pytest.raises(robfw.InputError, match=r"the audit of another file named x\.csv"):
            Folder(out, project.folder / "x.csv").require_free()
        Folder(out, file).require_free()
        Folder(out, file).write(ROWS, "")
        assert not re.search("ward|hiv", (out / ".audit.json").read_text())


def test_a_report_has_no_folder_that_an_older_stores_messages_have(project):
    results = project.run("""
        data = [{use = "normal", n = 3}]
        estimator = [{use = "kmeans", k = 1}]
        measure = [{use = "estimates"}]
    """)
    message = "no /srv/ward seven/x.csv at file:///srv/ward%20seven/y.csv"
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute("update robfw_outcomes set status = 'error', message = ?", [message])
    results.report(page := project.folder / "report.html", quiet=True)
    assert "no .../x.csv at file:///.../y.csv" in page.read_text()
