"""A store gives away nothing that a replay does not need, and runs nobody else's code unasked."""

import base64
import contextlib
import re
import shutil
import sqlite3
import sys
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

import robfw
from robfw.machine.paths import locate, portable_name, stored_name
from robfw.machine.redaction import Redactor
from support.project import Project

LEAKY = """
import os, warnings
from pathlib import Path
import numpy as np
import robfw

Path(os.environ["IMPORT_MARK"]).touch()

class Leaky(robfw.Estimator):
    name = "leaky"
    table: Path
    folder: Path
    fault: str

    def fit(self, x, rng):
        warnings.warn(f"reading {self.table}, {np.__file__} and {self.folder}")
        (self.folder / "side.txt").read_text()
        match self.fault:
            case "raise": np.loadtxt(self.folder / "no such.txt")
            case "crash": os.abort()
        return robfw.Fit(labels=np.zeros(len(x)), objective=np.loadtxt(self.table) + x.sum())

class Where(robfw.Measure):
    name = "where"

    def evaluate(self, trial):
        return robfw.Result({"objective": trial.fit.objective}, {"file": __file__})

@robfw.hookimpl
def robfw_estimators():
    return [Leaky]

@robfw.hookimpl
def robfw_measures():
    return [Where]
"""
PEOPLE = "patient,x,y,ward\nAda Lovelace,1.5,2,Gauss\nEmmy Noether,3,4.5,Gauss\nSofia K,9,1,Euler\n"
SOUND = "select min(trial) from results"


@pytest.fixture
def mark(project, monkeypatch):
    """The file that appears when the plugin's code is run."""
    monkeypatch.setenv("IMPORT_MARK", str(project.folder / "mark"))
    return project.folder / "mark"


@pytest.fixture
def published(project, mark, tmp_path_factory):
    """A study that names everything by its absolute path, under a folder with a space in its name."""
    private = Project(project.folder / "ada lovelace")
    far = Project(tmp_path_factory.mktemp("far"))
    far.write("side.txt", "")
    people, other = private.write("people.csv", PEOPLE), far.write("other.csv", PEOPLE)
    private.run(f"""
        plugins = ['{private.write("leaky.py", LEAKY)}']
        data = [{{use = "csv", vary.path = ["{people}", "{other}"], columns = ["x", "y"], n = 5}}]
        measure = [{{use = "where"}}]
        exclude = [{{data = "csv(path={other})"}}]

        [[estimator]]
        use = "leaky"
        table = "{far.write("table.txt", "1")}"
        folder = "{far.folder}"
        vary.fault = ["none", "raise", "crash"]
    """)
    return private


def become_another_user(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "another"))
    monkeypatch.setenv("HOME", str(project.folder / "another"))


def assert_no_absolute_path(store, folder):
    content = store.read_bytes()
    content += b"".join(map(base64.b64decode, re.findall(rb"unpack\('([^']+)'", b"".join(blobs(store)))))
    for path in folder.parent, Path(sys.prefix), Path(sys.base_prefix), Path(robfw.__file__).parent:
        assert str(path).encode() not in content, path
    assert folder.parent.name.encode() not in content


def blobs(store):
    return robfw.Results(store).query("select content from robfw_blobs")["content"]


def test_no_absolute_path_is_anywhere_in_the_file(project, published):
    assert_no_absolute_path(published.store, project.folder)
    assert b"ada lovelace" not in published.store.read_bytes()
    assert published.rows("select distinct data, details from results") == [
        ("csv(path=people.csv)", '{"file": "leaky.py"}')
    ]
    failures = published.rows("select status, traceback from failures order by 1")
    assert [(status, 'File "leaky.py", line' in text) for status, text in failures] == [
        ("crash", True),
        ("error", True),
    ]
    assert "numpy/__init__.py" in published.rows("select message from warnings")[0][0]
    assert published.run().computed == 0


def test_only_the_columns_in_use_are_kept_and_a_stranger_can_replay_them(project, command, monkeypatch):
    people = project.write("home/people.csv", PEOPLE)
    monkeypatch.setenv("HOME", str(people.parent))
    project.run("""
        replicates = 2
        estimator = [{use = "kmeans", k = 1}]
        measure = [{use = "estimates"}, {use = "accuracy"}]

        [[data]]
        use = "csv"
        path = "~/people.csv"
        vary.columns = [["x"], ["x", "y"]]
        labels = "ward"
        n = 5
    """)
    kept = project.store.read_bytes()
    assert [word for word in (b"patient", b"Lovelace", b"Gauss") if word in kept] == []
    people.unlink()
    become_another_user(project, monkeypatch)
    trials = project.rows("select distinct trial from results")
    assert len(trials) == 4
    for (trial,) in trials:
        status, _, messages = command("replay", trial)
        assert (status, messages.count("ok, as stored"), "changed" in messages) == (0, 2, False)


def test_a_class_from_python_takes_neither_paths_nor_bystanders_along(project, monkeypatch):
    side = project.write("side.txt", "4")
    unrelated_password = "open sesame"

    class Reading(robfw.Estimator):
        name = "reading"

        def fit(self, x, rng):
            return robfw.Fit(labels=np.zeros(len(x)), objective=np.loadtxt(side))

    monkeypatch.chdir("/")
    data = {"use": "csv", "path": project.write("x.csv", "x\n1\n2\n")}
    results = robfw.run({"data": data, "estimator": Reading, "measure": "estimates"}, project.store, jobs=1)
    assert_no_absolute_path(project.store, project.folder)
    (packed,) = re.findall(rb"unpack\('([^']+)'", b"".join(blobs(project.store)))
    assert unrelated_password.encode() not in base64.b64decode(packed)
    assert results.trial(project.rows(SOUND)[0][0]).fit.objective == 4


def test_code_from_someone_elses_store_runs_only_with_trust(project, published, mark, command, monkeypatch):
    ((trial,),) = published.rows(SOUND)
    shutil.copy(published.store, project.store)
    results = robfw.Results(project.store)
    with pytest.warns(match="reading"):  # one's own needs none, wherever it is moved
        assert results.replay(trial).measures["where"].as_stored

    become_another_user(project, monkeypatch)
    mark.unlink()
    for call in results.replay, results.trial, lambda trial: results.replay(trial, edited=True):
        with pytest.raises(robfw.InputError, match="--trust"):
            call(trial)
    status, _, message = command("replay", trial)
    assert (status, "leaky.py" in message) == (2, True)
    for reader in ("query", "means"), ("experiments",):
        assert command(*reader)[0] == 0
    assert not mark.exists()
    assert results.trial(trial, trust=True).sample.x.shape == (5, 2)
    with pytest.warns(match="reading"):
        assert "where: " in command("replay", trial, "--trust")[2]
    assert mark.exists()


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ("update robfw_blobs set content = cast(content || ' ' as blob)", "has been altered"),
        ("update robfw_runs set text = text || ' '", "--trust"),
    ],
)
def test_ones_own_store_is_not_trusted_once_altered(project, mark, change, refusal):
    project.write("leaky.py", LEAKY)
    project.run("""
        plugins = ["leaky.py"]
        data = [{use = "normal", n = 3}]
        estimator = [{use = "leaky", table = "gone", folder = ".", fault = "none"}]
        measure = [{use = "where"}]
    """)
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute(change)
    with pytest.raises(robfw.InputError, match=refusal):
        robfw.Results(project.store).trial(project.rows("select trial from failures")[0][0])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('File "/home/ada/my study/fit.py", line 3', 'File "fit.py", line 3'),
        ("no file '/srv/ward 7/x.csv'", "no file '.../x.csv'"),
        (r"cannot open C:\Users\ada\x.csv: denied", "cannot open .../x.csv: denied"),
        ("in /home/ada/my study.", "in .."),
        ("see /home/ada/my studying/x", "see .../x"),
        ("/home/ada/my study 2/x.csv", ".../x.csv"),
        ("cannot open /srv/ward 7/hiv cohort/x.csv now", "cannot open .../x.csv now"),
        ("/mnt/OneDrive - Acme, Inc/Ada's data/x.csv", ".../x.csv"),
        (r"C:\Program Files (x86)\Acme Corp\x.dll failed", ".../x.dll failed"),
        (r"cat /srv/Client\ (2026)/ward/x.csv failed", "cat .../x.csv failed"),
        (r"/My\ Disk/Ada\'s\ \&\ Bo\ \(2026\)/ward/x.csv", ".../x.csv"),
        (r"/home/ada/my study\ 2/ward/x.csv", ".../x.csv"),
        ("/srv/a/x.parquet has 3/4 of the rows", ".../x.parquet has 3/4 of the rows"),
        ("copy /srv/a/x to /srv/b c/y", "copy .../x to .../y"),
        ("file:///srv/ward%207/x.csv", "file:///.../x.csv"),
        ("<error file://localhost/srv/ward 7/x.csv>", "<error file://localhost/.../x.csv>"),
        ("file:///C:/Users/Ada/x.csv", "file:///.../x.csv"),
        ("sqlite:////srv/ward/x.db", "sqlite:///.../x.db"),
        ("sftp://ada:secret@host/srv/ward/x.csv", "sftp://host/.../x.csv"),
        ("http://localhost:8888/files/home/bob/ward/x.csv", "http://localhost:8888/files/.../x.csv"),
        (
            "https://example.org/?file=%2Fsrv%2Fward%207%2Fx.csv&a=1",
            "https://example.org/?file=.../x.csv&a=1",
        ),
        ("a = b /c + d/e, in 50% of rows", None),
        ("x /= n; 1 / 2; (a + b)/n/2; m/s; https://example.org/a/b", None),
    ],
)
def test_redaction_takes_the_folders_out_and_leaves_the_rest(text, kept):
    assert Redactor(Path("/home/ada/my study")).text(text) == (kept or text)


@pytest.mark.parametrize("form", ["no {} here", "-I{}", "https://example.org/get{}", "file://{}"])
def test_a_folder_that_exists_is_taken_out_whatever_its_name(project, form):
    file = project.write('Dr. Smith; the 2nd: a "new" one/ward/x.csv', "")
    for path in str(file), quote(str(file)):
        kept = Redactor(Path("/elsewhere")).text(form.format(path))
        assert kept in (form.format(".../x.csv"), form.format("/.../x.csv"))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/ada/study/data/x.csv", "data/x.csv"),
        ("/home/ada/x.csv", "../x.csv"),
        ("/home/bob/x.csv", None),
    ],
)
def test_a_stored_name_leads_its_user_back_to_the_file(path, name):
    folder = Path("/home/ada/study")
    stored = stored_name(Path(path), folder)
    assert stored == name if name else re.fullmatch(r"\[[0-9a-f]{12}\]/x\.csv", stored)
    assert (portable_name(Path(path), folder), locate(stored, folder)) == (stored, Path(path).resolve())
