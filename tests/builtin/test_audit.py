"""`robfw audit`."""

import json
import ntpath
import os
import re
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import robfw
from robfw_builtin.audit import folders, steps
from robfw_builtin.audit.labelled import labelled_file
from robfw_builtin.audit.reading import data_source
from robfw_builtin.audit.report import Report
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
    output, _ = project.call("audit", "plants.csv", "--drop-missing", "--budget", "10", "--jobs", "1")
    return project.folder / "plants_audit", " ".join(output.split())


def test_a_gap_is_refused_with_its_place_and_the_remedy(project, command):
    write_plants(project)
    status, _, message = command("audit", "plants.csv", "-k", "2")
    assert status == 2 and "line 22, column 'grams'" in message and "--drop-missing" in message


def test_an_audit_says_how_it_prepared_the_table_and_gives_its_verdict_first(audited):
    _, said = audited
    assert "Left out: id (an id) and note (text). Dropped for missing values: line 22. 2 clusters" in said
    assert said.index("recommended because") < said.index("added point")


def test_an_audit_finds_the_clusters_and_the_planted_outliers(audited):
    folder, said = audited
    assert "2 rows (3.4%) are outliers: lines 9 and 42." in said
    rows = pd.read_csv(folder / "labelled.csv")
    assert list(rows.index[rows.outlier == 1]) == [7, 40] and set(rows.note) == {"'=1+1"}
    assert rows.loc[20, ["cluster", "cluster_tclust", "outlier"]].isna().all()
    clustered = rows.drop([7, 20, 40])
    for column in "cluster", "cluster_mixture", "cluster_tclust", "cluster_trimmed_kmeans":
        assert clustered[column].tolist() == (1 - TRUTH[clustered.index]).tolist()


def test_an_audit_reports_the_clusters_in_the_original_units(audited):
    folder, said = audited
    rows = pd.read_csv(folder / "labelled.csv")
    portraits = re.findall(r"Cluster (\d): (\d+) rows, with (.*?\) and .*?\))\.", said)
    assert len(portraits) == 2
    for number, size, portrait in portraits:
        own = rows[rows.cluster == int(number)]
        medians = {name: float(value) for name, value in re.findall(r"(\S+) \(([\d.]+)\)", portrait)}
        assert len(own) == int(size) and ("high" in portrait) == (number == "0")
        assert medians == pytest.approx(own[["<i>mm</i>", "grams"]].median().to_dict(), rel=1e-3)


def broken_by(witness, folder):
    """What a witness does to each cluster of prepared.csv, worked out with sets. And if it is in range."""
    experiment = tomllib.loads((folder / "audit.toml").read_text("utf-8"))
    data, settings = experiment["data"][0], experiment["estimator"][-1]
    rows = pd.read_csv(folder / data["path"])
    x = rows[data["columns"]].to_numpy() / data["scale"]
    labels = robfw.estimator(settings.pop("use"), **settings).fit(np.vstack([x, witness])).labels
    old = [set(rows.index[rows.cluster == j]) for j in range(rows.cluster.max() + 1)]
    new = [set(np.flatnonzero(labels == j)) & set.union(*old) for j in range(labels.max() + 1)]
    effects = {}
    for j, own in enumerate(old):
        home = next((each for each in new if len(own & each) > len(own) / 2), set())
        others = [i for i, other in enumerate(old) if i != j and len(other & home) > len(other) / 2]
        if others or all(len(own & each) <= len(own | each) / 2 for each in new):
            effects[j] = others
    return effects, bool(np.all((x.min(axis=0) <= witness) & (witness <= x.max(axis=0))))


def test_each_sentence_about_breakdown_agrees_with_a_replay_of_the_stored_witnesses(audited):
    folder, said = audited
    stored = robfw.Results(folder / "results.sqlite").query(
        "SELECT details FROM results WHERE quantity = 'count'"
    )
    witnesses = [
        each.get("witness") for text in stored.details for each in json.loads(text)["clusters"].values()
    ]
    replays = [(len(each), *broken_by(np.array(each), folder)) for each in witnesses if each]
    for j, text in enumerate(said.partition("breaking points:")[2].split("Cluster ")[1:]):
        claims = re.findall(
            r"(\d+) added points \([^)]*\)[^.]*? (dissolve it|merge it with cluster \d)", text
        )
        breaks = [(count, effects[j], inside) for count, effects, inside in replays if j in effects]
        assert int(claims[0][0]) == min(count for count, _, _ in breaks)
        if within := [count for count, _, inside in breaks if inside]:
            assert int(claims[-1][0]) == min(within)
        assert ("Within the data's range, no set of up to 50" in text) == (not within)
        for count, effect in claims:
            assert (int(count), [int(each) for each in re.findall(r"\d", effect)]) in [
                each[:2] for each in breaks
            ]
    assert j == 1


def test_an_audits_report_is_in_the_readers_order_and_escapes_column_names(audited):
    page = (audited[0] / "report.html").read_text("utf-8")
    assert "<i>" not in page and "&lt;i&gt;mm" in page and page.count("<img") == 6
    assert (
        page.index("2 clusters, of")
        < page.index("<img")
        < page.index("added points")
        < page.index(">Settings")
    )


def test_an_audits_experiment_file_has_nothing_left_to_compute(audited):
    results = robfw.run(audited[0] / "audit.toml", audited[0] / "results.sqlite", quiet=True)
    assert results.computed == 0 and results.query("failures").empty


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
        "VisitDate,width,mass\n45306,1.5,20\n45342,2.25,31\n45356,-3.5,47\n45400,4,52.5\n",
        "date,width,days to due date\n20240115,1.5,20\n20240220,2.25,31\n20240305,-3.5,47\n20240418,4,52.5\n",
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
        ('a,b\n"1,020.5",1\n7.5,5\n', "'1,020.5' is not a finite number. Save the numbers with no thousands"),
        (
            "loss,b\n(0.25),1\n(1.75),5\n",
            "any minus in front. To leave the column out, list the others in --col",
        ),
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
    table = read_table(source)
    assert labelled_file(table.sheet, table.decimal, table.rows, {}).split() == [
        "a,code,dose,line",
        "1.5,250.10,-9007199254740993,2",
        "2,V58,0.10,3",
        "3,12E3,,4",
    ]


@pytest.fixture
def audit(project, command, monkeypatch):
    """Audits a file with no searches, and draws nothing."""
    monkeypatch.setattr(Report, "page", lambda *_: robfw.Page("", ""))
    project.write("site1/data.csv", CLEAN)
    project.write("site2/data.csv", CLEAN.replace("47", "48"))
    return lambda *arguments: command("audit", "-k", "1", "--no-searches", *arguments)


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
    assert status == 2 and "holds the audit of another file named data.csv" in message
    assert files_in(project.folder / "data_audit") == first


def test_edits_to_the_labelled_rows_survive_even_if_made_during_an_audit(project, audit, monkeypatch):
    assert audit("site1/data.csv")[0] == 0
    rows = project.folder / "data_audit/labelled.csv"
    edited = rows.read_bytes() + b"checked by me\n"
    examine = steps.examine
    monkeypatch.setattr(steps, "examine", lambda *given: rows.write_bytes(edited) and examine(*given))
    assert audit("site1/data.csv")[0] == 2 and rows.read_bytes() == edited
    before = files_in(rows.parent)
    status, _, message = audit("site1/data.csv", "--seed", "1")
    assert status == 2 and "labelled.csv may hold your edits" in message
    assert files_in(rows.parent) == before


@pytest.mark.parametrize("name", ["report.html", "labelled.csv", "audit.toml", "prepared.csv"])
def test_a_file_that_no_audit_wrote_is_left_alone(project, audit, name):
    own = project.write(f"out/{name}", "mine")
    assert audit("site1/data.csv", "--output", "out")[0] == 2
    assert files_in(own.parent) == {name: b"mine"}


def test_each_sheet_of_a_workbook_has_its_own_folder(project, audit):
    with pd.ExcelWriter(project.folder / "book.xlsx") as book:
        for name in "x", "y":
            pd.DataFrame({"a": [1.5, 2, 4]}).to_excel(book, sheet_name=name, index=False)
    assert '--sheet "x"' in audit("book.xlsx")[2]
    told = [audit("book.xlsx", "--sheet", name)[2].split()[-1] for name in "xyx"]
    assert told == ["book_audit.", "book_audit_2.", "book_audit."]


def test_data_on_another_drive_are_known_by_their_absolute_path(project, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath(r"C:\data.csv", r"D:\audit"))
    out, file = project.folder / "out", project.write("data.csv", CLEAN)
    folders.Folder(out, file).write(folders.ROWS, "")
    folders.Folder(out, file).require_free()
    with pytest.raises(robfw.InputError, match=re.escape("holds the audit of data.csv")):
        folders.Folder(out, project.folder / "other.csv").require_free()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--log", "width"], "line 4, column 'width': -3.5 has no log"),
        (["--log", "wdth"], "no column named 'wdth'"),
        (["--log", "site"], "'site' is not clustered (text). Take that column out of --log."),
        (["--scale", "mad"], "the mad of the column 'legs' is 0, so it cannot be scaled. Leave out --scale."),
        (["--log", "mass", "--no-log"], "contradict"),
        (["-k", "2"], "4 rows, which is too few to audit 2 clusters"),
    ],
)
def test_bad_options_get_one_message_before_anything_is_fitted(project, audit, monkeypatch, options, words):
    monkeypatch.setattr(steps, "examine", lambda *_: pytest.fail("the slow work has begun"))
    project.write("data.csv", "width,mass,legs,site\n1.5,20,4,a\n2.25,31,4,b\n-3.5,47,6,a\n4,52.5,4,c\n")
    status, _, message = audit("data.csv", *options)
    assert status == 2 and words in message and message.count("\n") == 1
    assert not (project.folder / "data_audit").exists()
