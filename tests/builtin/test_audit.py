"""`robfw audit`."""

import ntpath
import os
import re
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import robfw
from robfw_builtin.audit import experiment, findings, folders
from robfw_builtin.audit.command import _labelled_rows
from robfw_builtin.audit.reading import data_source
from robfw_builtin.data.csv_source import read_table
from support.project import Project

CLEAN = "width,mass\n1.5,20\n2.25,31\n-3.5,47\n4,52.5\n"


TRUTH = np.repeat([0, 1], 30)


def write_plants(project):
    """Two clusters, with two outliers and a gap, as a European spreadsheet would save them."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "id": np.arange(1, 61),
            "<i>mm</i>": (1 + 0.1 * (TRUTH * 8 + rng.standard_normal(60))).round(3),
            "grams": (5000 + 100 * (TRUTH * 8 + rng.standard_normal(60))).round(),
            "note": "=1+1",
        }
    )
    frame.loc[7, "grams"], frame.loc[40, "<i>mm</i>"], frame.loc[20, "grams"] = 90_000, -30, np.nan
    frame.to_csv(project.folder / "plants.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The folder that an audit of the plants wrote, and what it said."""
    write_plants(project := Project(tmp_path_factory.mktemp("audit")))
    process = project.start("audit", "plants.csv", "-k", "2", "--drop-missing", "--budget", "10")
    output, messages = process.communicate()
    assert process.returncode == 0, messages
    return project.folder / "plants_audit", " ".join(output.split())


def test_a_gap_is_refused_with_its_place_and_the_remedy(project, command):
    write_plants(project)
    status, _, message = command("audit", "plants.csv", "-k", "2")
    assert status == 2 and "line 22, column 'grams'" in message and "--drop-missing" in message


def test_an_audit_says_how_it_prepared_the_table(audited):
    _, said = audited
    assert "Left out: id (an id), note (text). Dropped for missing values: line 22." in said
    assert "scaled by its median absolute deviation" in said


def test_an_audit_finds_the_planted_outliers(audited):
    folder, said = audited
    assert "2 rows are outliers: lines 9, 42 of the file." in said
    rows = pd.read_csv(folder / "labelled.csv")
    assert list(rows.index[rows.outlier == 1]) == [7, 40] and set(rows.note) == {"'=1+1"}
    assert rows.loc[20, ["cluster_tclust", "outlier"]].isna().all()


def test_an_audit_reports_the_clusters_in_the_original_units(audited):
    folder, said = audited
    rows = pd.read_csv(folder / "labelled.csv")
    about_trimming = said[said.index("Trimmed k-means") : said.index("tclust,")]
    clusters = re.findall(
        r"Cluster (\d): (\d+) rows, centred at <i>mm</i> ([\d.]+), grams (\d+)", about_trimming
    )
    assert len(clusters) == about_trimming.count("table, with a match of") == 2
    for number, size, *centre in clusters:
        own = rows[rows.cluster_trimmed_kmeans == int(number)]
        assert len(own) == int(size) and len(set(TRUTH[own.index])) == 1
        assert list(map(float, centre)) == pytest.approx(
            own[["<i>mm</i>", "grams"]].mean().tolist(), rel=5e-3
        )
    assert re.search(r"\d+ added points? \([\d.]+% of the data\) dissolves? it", about_trimming)


def test_an_audits_report_has_its_figures_and_escapes_column_names(audited):
    page = (audited[0] / "report.html").read_text("utf-8")
    assert "<i>" not in page and "audit-witnesses" in page and "audit-brackets" in page


def test_an_audits_experiment_file_has_nothing_left_to_compute(audited):
    file = audited[0] / "audit.toml"
    assert tomllib.loads(file.read_text("utf-8"))["data"][0]["scale"] == "mad"
    assert robfw.run(file, audited[0] / "results.sqlite", quiet=True).computed == 0


def test_an_edited_experiment_file_is_not_overwritten(audited, project, command):
    shutil.copytree(audited[0].parent, project.folder, dirs_exist_ok=True)
    file = project.folder / "plants_audit/audit.toml"
    file.write_text(edited := file.read_text("utf-8").replace("k = 2", "k = 3"), "utf-8")
    assert command("audit", "plants.csv", "-k", "2", "--drop-missing")[0] == 2
    assert file.read_text("utf-8") == edited


def rows_read(project, text, **settings):
    source, _ = data_source(str(project.write("data.csv", text)), settings)
    return source.draw(np.random.default_rng(0)).x.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy survey;\n\nwidth;mass\n1,5;20\n;\n2,25;31\n-3,5;47\n4;52,5\n",
        CLEAN.replace(",", "\t"),
        "id,width,mass\n1.0,1.5,20\n2.0,2.25,31\n3.0,-3.5,47\n4.0,4,52.5\n",
        '"","width","mass"\n"1",1.5,20\n"2",2.25,31\n"3",-3.5,47\n"4",4,52.5\n',
        "Sample ID,width,site,mass,lab\n7,1.5,a,20,1\n3,2.25,b,31,1\n9,-3.5,a,47,1\n1,4,c,52.5,1\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_rows(project, text):
    assert (
        rows_read(project, text)
        == rows_read(project, CLEAN)
        == [[1.5, 20], [2.25, 31], [-3.5, 47], [4, 52.5]]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("31", "3l"), "line 3, column 'mass': '3l'"),
        (CLEAN.partition("\n")[2], "--no-header"),
        ("a;b\n1.250;1\n2.500;5\n", '--decimal "."'),
        ("share,b\n5%,1\n7%,5\n", "column 'share'"),
        ("who,a,b\nx,1,2\ny,2,5\nTotal,3,7\n", "line 4 looks like a total"),
        ("a,b\n1,2\n2,5\n4,1\n1,1\n3,1\n11,10\n", "line 7 looks like a total"),
        ("name,town\na,b\nc,d\n", "nothing to cluster"),
    ],
)
def test_doubtful_files_get_a_message_in_the_commands_terms(project, text, words):
    with pytest.raises(robfw.InputError, match=re.escape(words)):
        rows_read(project, text)


def test_a_separator_of_two_characters_gets_a_message(project):
    with pytest.raises(robfw.InputError, match="one character"):
        rows_read(project, CLEAN, separator="\\t")


def test_the_labelled_rows_keep_every_digit_of_the_other_columns(project):
    text = "a;code;dose\n1,5;250.10;-9007199254740993\n2;V58;0,10\n3;12E3;\n"
    source, _ = data_source(str(project.write("data.csv", text)), {"columns": ["a"]})
    assert _labelled_rows(read_table(source), {}, None).split() == [
        "a,code,dose,line",
        "1.5,250.10,-9007199254740993,2",
        "2,V58,0.10,3",
        "3,12E3,,4",
    ]


@pytest.fixture
def audit(project, command, monkeypatch):
    """Audits a file by k-means alone, and draws nothing."""
    monkeypatch.setattr(experiment, "estimator_settings", lambda k, alpha: {"kmeans": {"k": k}})
    monkeypatch.setattr(findings, "outliers", lambda *_: None)
    monkeypatch.setattr(robfw.Results, "report", lambda *_, **__: None)
    project.write("site1/data.csv", CLEAN)
    project.write("site2/data.csv", CLEAN.replace("47", "48"))
    return lambda *arguments: command("audit", "-k", "1", "--budget", "1", "--jobs", "1", *arguments)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_of_one_name_each_keep_their_audit(project, audit):
    assert audit("site1/data.csv")[0] == 0
    first = files_in(project.folder / "data_audit")
    for _ in range(2):
        status, _, message = audit("site2/data.csv")
        assert status == 0 and message.endswith("in data_audit_2.\n")
    assert ",48," in (project.folder / "data_audit_2/labelled.csv").read_text()
    status, _, message = audit("site2/data.csv", "--output", "data_audit")
    assert status == 2 and "holds the audit of" in message and "site1" in message
    assert files_in(project.folder / "data_audit") == first


def test_edits_to_the_labelled_rows_survive_even_if_made_during_an_audit(project, audit, monkeypatch):
    assert audit("site1/data.csv")[0] == 0
    rows = project.folder / "data_audit/labelled.csv"
    edited = rows.read_bytes() + b"checked by me\n"
    monkeypatch.setattr(findings, "outliers", lambda *_: rows.write_bytes(edited) and None)
    assert audit("site1/data.csv")[0] == 2 and rows.read_bytes() == edited
    before = files_in(rows.parent)
    status, _, message = audit("site1/data.csv", "--seed", "1")
    assert status == 2 and "labelled.csv may hold your edits" in message
    assert files_in(rows.parent) == before


@pytest.mark.parametrize("name", ["report.html", "labelled.csv", "audit.toml"])
def test_a_file_that_no_audit_wrote_is_left_alone(project, audit, name):
    own = project.write(f"out/{name}", "mine")
    assert audit("site1/data.csv", "--output", "out")[0] == 2
    assert files_in(own.parent) == {name: b"mine"}


def test_each_sheet_of_a_workbook_has_its_own_folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with pd.ExcelWriter("book.xlsx") as book:
        for name in "x", "y":
            pd.DataFrame({"a": [1.5, 2, 4]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(robfw.InputError, match='--sheet "x"'):
        data_source("book.xlsx", {})
    x, y = (data_source("book.xlsx", {"sheet": name})[0] for name in "xy")
    folder = folders.default_folder(x)
    folders.write_experiment(folder, experiment.experiment_text(x, folder, 1, 0.05, 0, None))
    assert [folders.default_folder(each).name for each in (x, y)] == ["book_audit", "book_audit_2"]


def test_data_on_another_drive_are_named_by_their_absolute_path(project, monkeypatch):
    file = project.write("data.csv", CLEAN)
    source, _ = data_source(str(file), {})
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath(r"C:\data.csv", r"D:\audit"))
    assert experiment.path_from(project.folder / "out", source) == file.resolve().as_posix()
