"""The `csv` source: a file gives its right values, or a message that names the cause."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import pickle
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import robfw
from robfw_builtin.audit.reading import data_source as audited
from robfw_builtin.problems.regression import Regression

FILES = Path(__file__).parent / "files"


def source(content, **options):
    content = content if isinstance(content, bytes) else content.encode()
    return robfw.data_source("csv", path=robfw.File("x.csv", content), **options)


def read(content, **options):
    return source(content, **options).draw(np.random.default_rng(0))


def names(data):
    return [name for name, _ in data.axes()]


@pytest.mark.parametrize(
    ("file", "rows", "means"),
    [
        ("hash_header.txt", 30, {"height": 177.133, "weight": 73.327, "age": 40.527}),
        ("id_with_gaps.csv", 120, {"visits": 24.181, "spend": 100.839}),
        ("savetxt.txt", 30, {"1": 177.136, "2": 73.328}),
        ("padded.txt", 30, {"1": 177135.033, "2": 73327.733}),
        ("write_table.txt", 30, {"a": 177.133, "b": 73.327}),
        ("comment_lines.csv", 30, {"height": 177.133, "weight": 73.327}),
        ("zipped.csv.gz", 30, {"height": 177.133, "weight": 73.327}),
        ("workbook.xlsx", 30, {"height": 177.133, "weight": 73.327}),
        ("row_names_with_gaps.tsv", 30, {"a": 10.067, "b": 50.35}),
    ],
)
def test_files_from_other_programs_give_their_means_to_a_study_and_an_audit(file, rows, means):
    for data in robfw.data_source("csv", path=FILES / file), audited(str(FILES / file), {})[0]:
        x = data.draw(np.random.default_rng(0)).x
        assert len(x) == rows
        assert dict(zip(names(data), x.mean(axis=0).round(3), strict=True)) == means


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("unclosed_quote.csv", {"columns": ["a", "b"]}, "line 31 opens a quote"),
        ("doubled_tabs.txt", {}, "line 8 has 4 fields"),
        ("doubled_tabs.txt", {"header": False}, "line 8 has 4 fields"),
    ],
)
def test_damaged_files_are_refused_with_their_line(file, options, cause):
    with pytest.raises(robfw.InputError, match=cause):
        robfw.data_source("csv", path=FILES / file, **options)


def test_a_space_as_separator_reads_a_commented_header_and_doubled_tabs():
    height = read((FILES / "hash_header.txt").read_bytes(), separator=" ", columns=["height"]).x
    assert height.mean().round(3) == 177.133
    x = read((FILES / "doubled_tabs.txt").read_bytes(), separator=" ", header=False).x
    np.testing.assert_array_equal(x, np.loadtxt(FILES / "doubled_tabs.txt"))


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-2\n3,40\n",
        "\ufeffa,b\r\n1.5,-2\r\n3,40",
        "a,b\r1.5,-2\r3,40\r",
        "a;b\n1,5;-2\n3;40\n",
        "a;b\n1.5;-2\n3;4e1\n",
        "a\tb\n1,5\t\u22122\n3\t40\n",
        'a,b\n"1,5",-2\n3,40\n',
        "sep=;\na;b\n1,5;-2\n3;40\n",
        "\na, b\n\n 1.5 , -2\n,\n3,40\n\n",
        "a,b,,\n1.5,-2,,\n3,40,,\n",
        "Eruptions of 1985\n\na,b\n1.5,-2\n3,40\n",
        "Eruptions,\n,\na,b\n1.5,-2\n3,40\n",
        '"","a","b"\n"1",1.5,-2\n"2",3,40\n',
        '"a","b"\n"1",1.5,-2\n"2",3,40\n',
        '"";"a";"b"\n"7";1,5;-2\n"2";3;40\n',
        '"a"\t"b"\n"say \\"hi\\""\t1.5\t-2\n"disk 5\\""\t3\t40\n',
        "a\tb\n1\t1.5\t-2\n2\t3\t40\n",
        "a b\n1,5 -2\n3 40\n",
        "My survey of geysers\n\na b\n1.5 -2\n3 40\n",
        "Geysers, spring\n\na,b\n1.5,-2\n3,40\n",
        "Geysers,,\n,,\n#,a,b\n1,1.5,-2\n2,3,40\n",
        "  a  b \n1.5\t -2\n\t\n  3   40 \n",
        "a|b\n1.5|-2\n3|40\n",
        "Geysers\n\n# a b\n1.5 -2\n3 40\n",
        "a,b\r\r\n1.5,-2\r\r\n3,40\r\r\n",
        "a,b\r\n1.5,-2,\r\n,,\r\n3,40,,\r\n",
        "a,b\n1.5,-2\n  # indented\n3,40\n",
        "a,b\n1.5,-2\n\u00a0,\t\n3,40\n",
        '# 5" disk, "odd\n# rows: 2\na,b\n# cm,kg\n1.5,-2\n# 2,7\n#note\n3,40\n# end, really, now\n',
        "# by savetxt\n# a,b\n# ----\n1.5,-2\n3,40\n",
        "#a\tb\n1.5\t-2\n3\t40\n",
        "#\ta\tb\n1.5\t-2\n3\t40\n",
        "#,a,b\n1,1.5,-2\n2,3,40\n",
        "#,a,b\n#1,1.5,-2\n#2,3,40\n",
        "id,a,b\n#17,1.5,-2\n# checked\n#23,3,40\n",
        '"a\n",b\n1.5,-2\n3,40\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    assert read(text).x.tolist() == [[1.5, -2], [3, 40]]
    assert read(text, columns=["b"]).x.tolist() == [[-2], [40]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,kind\n1,cat\n2,dog\n", "line 2, column 'kind': 'cat' is not a finite number. To leave the"),
        ("a,b\n1,2\n3,NaN\n", "line 3, column 'b': the value is missing"),
        ("a,b\nNA,NA\n3,4\n", "line 2, column 'a': the value is missing"),
        ("a,b,c\n\nNA,NA,x\n3,4,5\n", "line 3, column 'c'"),
        ("a\n\n25kg\n3\n", "line 3, column 'a': '25kg'"),
        ("# a\n<5\n3\n", "line 2, column 'a': '<5'"),
        ("# a b\nNA NA\n3 4\n", "line 2, column 'a': the value is missing"),
        ("a\nNA\n3\n", "line 2, column 'a': the value is missing"),
        ("a,b\n1,2\n3\n", "line 3 has 1 field, and the header has 2"),
        ("a,b\n1,inf\n3,4\n", "'inf' is not a finite number"),
        ("a,b\n1,1e200\n", "is over 1e"),
        ("a,b\n1,2\n3,4,5\n", "line 3 has 3 fields"),
        ("a\n1,5\n2,25\n", "decimal marks"),
        ('a,b\n"1,234",2\n5,6\n', "thousands"),
        ("a;b\n1.234;2\n5;6\n", "thousands"),
        ("a;b\n1,5;2.5\n", "decimal mark"),
        ("1,2\n3,4\n", "header = false"),
        ("a,b\n1,True\n3,False\n", "line 2, column 'b': 'True' is not a finite number"),
        ("a,b\n1,2\n3,4\x005\n", "line 3 holds a NUL"),
        ("a,b\n1,2\n#DIV/0!,4\n", "line 3, column 'a': '#DIV/0!' is not"),
        ("a\n1\n#N/A\n3\n", "line 3, column 'a': the value is missing"),
        ("a,b\n1,2\n#3,4\n5,6\n", "line 3 begins with #, and could be a row or a comment"),
        ("a b \n1 2 \n4 5 6 \n", "line 3 has 3 fields"),
        ("a b c\n1 2 3\n4 6 \n", "line 3 has 2 fields"),
        ("a\tb\n3\t1.5\t2\n7\t2.5\t4\n", "line 2 has 3 fields"),
        ("Rows,2,of,9\na,b\n1,2\n3,4\n", "line 1 holds numbers .* begin it with #"),
        ("2019,2020\n2018.52,2019.75\n2021.25,2020.5\n", "header = true"),
        ("4000.125 3998.375\n0.5 0.25\n0.75 0.5\n", "header = true"),
        ("# rain, mm\n2019,2020\n1,2\n3,4\n", "header = true"),
        ("1,23456\n2,34567\n1,30001\n", "line 1 holds numbers"),
        ("a,b\n1,2\n\na,b\n3,4\n", "line 4, column 'a': 'a' is not"),
        ("a,b\n", "no rows"),
        ("a\nInf\n1\n2\n", "'Inf' is not a finite number"),
        ('a\n1\n""\n3\n', "line 3, column 'a': the value is missing"),
        ("a,b\n1,2,5\n2,3,5\n", "line 2 has 3 fields"),
        ("", "empty"),
        ("a\n1\n#NV\n3\n", "line 3, column 'a': '#NV' is not"),
        ("a\n1\n#\u00a1DIV/0!\n3\n", "line 3, column 'a': .* Mend the formula"),
    ],
)
def test_a_file_that_is_wrong_or_ambiguous_names_the_cause(text, cause):
    with pytest.raises(robfw.InputError, match=cause):
        read(text)


def test_settings_settle_what_is_ambiguous():
    assert read("1,2\n3,4\n", header=False, columns=["2"]).x.tolist() == [[2], [4]]
    assert read("a\n1,5\n2,25\n", separator=";").x.tolist() == [[1.5], [2.25]]
    assert read("a;b\n1.234;2\n", decimal=".").x.tolist() == [[1.234, 2]]
    assert read("a,b\n1,\n3,4\n", missing="drop").x.tolist() == [[3, 4]]


def test_labels_give_classes_centres_and_outliers():
    sample = read("a,class\n1,10\n3,10\n8,9\n50,-1\n", labels="class")
    assert (sample.labels.tolist(), sample.centers.tolist()) == ([1, 1, 0, -1], [[8], [2]])


def test_classes_are_not_split_by_spelling():
    assert read("a,CLASS\n1,caf\u00e9\n2,cafe\u0301\n", labels="class").labels.tolist() == [0, 0]
    assert read("a,type\n1,Aa\n2,AA\n3,Aa\n4,AA\n", labels="type").labels.tolist() == [1, 0, 1, 0]
    with pytest.raises(robfw.InputError, match="'Cat' and others 'cat'"):
        read("a,class\n1,Cat\n2,cat\n3,cat\n", labels="class")


@pytest.mark.parametrize("scale", ["mad", "sd"])
def test_resamples_are_scaled_by_the_whole_file(scale):
    column = np.array([1.0, 2, 4, 8, 30])
    spread = stats.median_abs_deviation(column, scale="normal") if scale == "mad" else column.std(ddof=1)
    sample = read("a\n1\n2\n4\n8\n30\n", scale=scale, n=200)
    assert len(sample.x) == 200
    np.testing.assert_allclose(np.unique(sample.x), column / spread)


def test_a_header_of_numbers_costs_no_row():
    for text in "#,2019,2020\n1,5,6\n2,4,5\n3,6,7\n", "# 2019 2020\n5 6\n4 5\n6 7\n":
        assert read(text, header=True).x.tolist() == [[5, 6], [4, 5], [6, 7]]
    for above in "Rain,,\n,,\n", "# rain, in, mm\n":
        assert read(f"{above}id,2019,2020\nA,1,2\nB,3,4\n", header=True).x.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(robfw.InputError, match="line 1 or line 2"):
        read("# dose, mg\n0.5,0.1\n50,60\n51,61\n", header=True)


def test_a_column_whose_name_begins_with_a_hash_is_found_by_it():
    assert read("# of visits,b\n1,2\n3,4\n", columns=["# of visits"]).x.tolist() == [[1], [3]]


def test_a_row_may_end_before_its_note_but_not_before_a_number():
    assert read("a,b,note\n1,2\n3,4,ok\n", columns=["a", "b"]).x.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(robfw.InputError, match="line 2 has 2 fields"):
        read("body mass age\n70 30\n80 41\n", columns=["mass"])
    for separator in ", ":
        with pytest.raises(robfw.InputError, match="line 3 has 2 fields"):
            read("a,b,c\n1,2,3\n4,6\n7,8,9\n".replace(",", separator), columns=["a", "b"])
    with pytest.raises(robfw.InputError, match="line 3 has 1 field"):  # half of a row that was broken in two
        read("a,b\n1,2\n3\n4,5\n", missing="drop")


def test_a_row_with_an_empty_first_cell_is_no_comment():
    assert read("a\ttag\tb\n1\tx\t2\n\t#3\t4\n", columns=["b"]).x.tolist() == [[2], [4]]


@pytest.mark.parametrize("closing", ["ok", '"ok"', '"torn', 'disk 5"'])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_stray_quote_swallows_no_row_whatever_closes_it(closing, place):
    notes = ["note", "ok", '"smudged', closing, "ok"]
    rows = [["a", "b"], ["1", "2"], ["3", "4"], ["5", "6"], ["7", "8"]]
    text = "\n".join(
        ",".join([*row[:place], note, *row[place:]]) for row, note in zip(rows, notes, strict=True)
    )
    with pytest.raises(robfw.InputError, match="line 3 opens a quote"):
        read(text, columns=["a", "b"])


def test_a_pair_of_stray_quotes_is_seen_among_gaps_and_notes_that_are_numbers():
    with pytest.raises(robfw.InputError, match="line 5 opens a quote"):
        read('a,b,note\n1,2,7\n1,2,ok\n1,2,ok\n3,,"torn\n5,6,disk 5"\n', columns=["a"])


def test_a_no_break_space_moves_no_column():
    with pytest.raises(robfw.InputError, match="line 3 has 3 fields"):
        read("a b\n1 2\n\u00a0 3 4\n5 6\n", columns=["b"])


def test_lines_are_counted_through_comments_blanks_and_cells_of_several_lines():
    text = '# x\n\na,note,b\n1,"12 High St,\n# 4, Leeds\n\nUK",2\n\n# y\n3,ok,4\n'
    assert read(text, columns=["a", "b"]).x.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(robfw.InputError, match="line 10, column 'b'"):
        read(text.replace("ok,4", "ok,x"), columns=["a", "b"])


@pytest.mark.parametrize(
    ("late", "outcome"),
    [
        ("1;2,5", [1, 2.5]),
        ("1;2.5", [1, 2.5]),
        ("1;\u22122", [1, -2]),
        ("1;123456789012345678901234567890", [1, 1.2345678901234568e29]),
        ("1;2.500", "line 1002, column 'b': '2.500' could be a decimal"),
        ("1;2;;5", "line 1002 has 4 fields"),
        ("1;True", "line 1002, column 'b': 'True'"),
        ("1; nA ", "line 1002, column 'b': the value is missing"),
    ],
)
def test_a_row_far_down_and_first_in_its_block_is_checked_like_any_other(monkeypatch, late, outcome):
    monkeypatch.setattr("robfw_builtin.data.text.BLOCK_BYTES", 64)
    text = "a;b\n" + "3;4\n" * 1000 + late + "\n;\n5;6\n"
    if isinstance(outcome, list):
        assert read(text).x.tolist() == [[3, 4]] * 1000 + [outcome, [5, 6]]
    else:
        with pytest.raises(robfw.InputError, match=outcome):
            read(text)


NUMBERS = st.floats(-1e150, 1e150) | st.integers(-999, 999).map(float)
NOTES = st.text('xy ,;|\t"\n#\\\u00e9', max_size=6).map("n{}".format)


@settings(max_examples=200)
@given(
    rows=st.lists(st.tuples(NUMBERS, NOTES, NUMBERS), min_size=1, max_size=5),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from(["", "\ufeff", "My title\n\n", "# a comment, 2\n"]),
    between=st.sampled_from(["", "\n", "  \n", "# a comment\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_whatever_the_csv_module_writes_is_read_to_the_last_bit(
    rows, marks, quoting, ending, above, between, pack
):
    (separator, decimal), text = marks, io.StringIO()
    text.write(above)
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerow(["a", "note", "b"])
    for a, note, b in rows:
        writer.writerow(
            [f"{a:.17e}".replace(".", decimal), note, repr(b).removesuffix(".0").replace(".", decimal)]
        )
        text.write(between)
    x = read(pack(text.getvalue().encode()), columns=["a", "b"]).x
    assert x.tolist() == [[a, b] for a, _, b in rows]


def workbook(hidden=(), **sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbooks_table_is_found_below_titles_and_beside_notes():
    day = datetime.date(2024, 3, 1)
    rows = [["Survey"], [], [None, "a", "b", "day", "kind"]]
    rows += [[None, 1 / 3, "2", day, "two\nlines"], [], [None, 1e-300, -4, day, "x"]]
    content = workbook(notes=[["Read me"]], data=rows, old=[["a"], [9]], hidden=["old"])
    sample = read(content, columns=["a", "b"], labels="kind")
    assert (sample.x.tolist(), sample.labels.tolist()) == ([[1 / 3, 2], [1e-300, -4]], [0, 1])
    assert read(content, sheet="old").x.tolist() == [[9]]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (workbook(x=[["a"], [1]], y=[["a"], [2]]), {}, "['x', 'y'] all hold numbers. Set sheet"),
        (workbook(x=[["a"], [1]]), {"sheet": "z"}, "no sheet named 'z'"),
        (
            workbook(x=[[], ["a", "b"], [1, "x\ny"], ["#DIV/0!", 2]]),
            {"columns": ["a"]},
            "line 4, column 'a': '#DIV/0!'",
        ),
        (workbook(x=[["a", "b"], [1, datetime.date(2024, 3, 1)]]), {}, "'2024-03-01' is not a finite number"),
        (workbook(x=[["a"], [1]])[:-200], {}, "cannot be read as a workbook"),
        (b"a\n1\n", {"sheet": "x"}, "not a workbook"),
        (gzip.compress(b"a\n1\n2\n")[:-9], {}, "gzip file is damaged"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_workbook_or_gzip_file_at_fault_names_the_cause(content, options, cause):
    with pytest.raises(robfw.InputError, match=re.escape(cause)):
        read(content, **options)


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def zip_archive(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.csv", "a\n1\n")


def tar_archive(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("x.csv"))


OTHER_FORMATS = {
    "JSON": b'[\n {"a": 1, "b": 2}\n]',
    "XML or HTML": b"<html><table><tr><td>1</td></tr></table>",
    "ARFF": b"% iris\n@RELATION iris\n@DATA\n5.12345,3.5\n",
    "NumPy": written(lambda file: np.save(file, np.eye(2))),
    "pickle": pickle.dumps([1.5]),
    "zip archive": written(zip_archive),
    "tar archive": written(tar_archive),
    "bzip2": bz2.compress(b"a\n1\n"),
    "xz": lzma.compress(b"a\n1\n"),
    "HDF5": b"\x89HDF\r\n\x1a\n\0",
    "R data": gzip.compress(b"X\n\0\0\0\x03"),
    "SQLite": b"SQLite format 3\0",
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_refused_by_name(name):
    with pytest.raises(robfw.InputError, match=f"it is .*{name}.* Save the table as"):
        read(OTHER_FORMATS[name])


def test_a_header_is_not_taken_for_another_formats_signature():
    assert names(source("PAR1,PAR2\n1,2\n")) == ["PAR1", "PAR2"]


GAPS = [12, 15, 19, 31, 32, 40, 44, 58, 61, 70, 73, 99]


@pytest.mark.parametrize(
    ("name", "values", "verdict"),
    [
        *(
            (name, GAPS, "an id")
            for name in (
                "CustomerID",
                "customerId",
                "Sample Number",
                "userid",
                "ID_plant",
                "index",
                "Case No.",
            )
        ),
        ("patient id", [f"P{each}" for each in GAPS], "an id"),
        ("subject_id", [1, 2] * 6, "probably an id"),
        ("plant", range(1, 13), "probably an id"),
        ("year", range(2011, 1999, -1), "probably an id"),
        ("Atomic number", GAPS, "probably an id"),
        ("acid", GAPS, None),
        ("ID50", GAPS, None),
        ("number", [1, 2, 5] * 4, None),
        ("index", [each + 0.5 for each in GAPS], None),
    ],
)
def test_a_study_and_an_audit_agree_on_ids(project, name, values, verdict):
    text = f"{name},a,b\n" + "".join(f"{each},{row}.5,{row % 5}\n" for row, each in enumerate(values))
    data, left_out = audited(str(project.write("data.csv", text)), {})
    assert left_out.get(name) == verdict
    assert names(data) == (["a", "b"] if verdict else [name, "a", "b"])
    if verdict == "probably an id":  # an audit lists what it leaves out, and a study has nowhere to
        with pytest.raises(robfw.InputError, match="looks like an id"):
            source(text)
    else:
        assert names(source(text)) == names(data)


@pytest.mark.parametrize("options", [{}, {"labels": "kind", "scale": "sd", "n": 7}])
def test_what_a_store_keeps_gives_the_same_samples_and_nothing_left_out(options):
    text = "# by Dr Who\nname;a;b;kind\nAnn;1,5;2;ill\nBob;NA;77,25;ill\nCy;3;4;well\nDee;9;1;ill\n"
    options = options | {"columns": ["b", "a"], "missing": "drop", "separator": ";"}
    data = source(text, **options)
    kept = data.stored_files()["path"]
    for secret in "Who", "Ann", "ill":
        assert secret.encode() not in kept and secret.encode("utf-32-le") not in kept
    assert np.float64(77.25).tobytes() not in kept
    assert repr(read(kept, **options)) == repr(read(text, **options))
    np.testing.assert_array_equal(read(kept, **options).x, read(text, **options).x)
    again = source(kept, **options)
    assert (again.axes(), again.k, again.stored_files()) == (data.axes(), data.k, {"path": kept})


TRIAL = "id,yield,rain,sun\n1,10,2.5,7\n2,12,3.5,6\n3,17,4.5,9\n4,15,1.5,4\n"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"response": "Yield"}, {"rain": 2.5, "sun": 7, "yield": 10}),
        ({"response": "yield", "columns": ["sun"]}, {"sun": 7, "yield": 10}),
        ({"response": "yield", "columns": ["yield", "sun"], "scale": [2, 5]}, {"sun": 3.5, "yield": 2}),
        ({"response": "id"}, {"yield": 10, "rain": 2.5, "sun": 7, "id": 1}),
    ],
)
def test_the_response_goes_last_in_the_file_and_in_what_a_store_keeps(options, expected):
    data = source(TRIAL, **options)
    for each in data, source(data.stored_files()["path"], **options):
        assert list(zip(names(each), each.draw(None).x[0], strict=True)) == list(expected.items())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"response": "crop"}, "no column named 'crop'"),
        ({"response": "sun", "labels": "sun"}, "both response and labels"),
        ({"scale": [1, 2]}, "2 numbers for the 3 columns"),
        ({"scale": [1, 2, 1e-150]}, "over 1e"),
    ],
)
def test_a_wrong_response_or_scale_is_refused(options, cause):
    with pytest.raises(robfw.InputError, match=cause):
        source(TRIAL, **options)


def test_a_regression_takes_no_column_that_was_not_named(project):
    line = Regression().example_factors()
    data = {"use": "csv", "path": project.write("trial.csv", TRIAL)}
    with pytest.raises(robfw.InputError, match='Give them response = "COLUMN"'):
        robfw.run(
            {"data": data, "estimator": line["usual"]["estimator"], "measure": "estimates"}, project.store
        )
