"""Encodings, workbooks' formulas, Stata and Parquet, and the limits on a file's size."""

import decimal
import gzip
import io
import re
import struct
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import robfw
from robfw_builtin.audit.reading import data_source as audited
from robfw_builtin.data import errors, formats, separation
from robfw_builtin.data.formats import read_sheet

FILES = Path(__file__).parent / "files"


def source(content, **options):
    return robfw.data_source("csv", path=robfw.File("x", content), **options)


def columns(data):
    return {name: each.tolist() for (name, _), each in zip(data.axes(), data.draw(None).x.T, strict=True)}


def refusal(content, **options):
    with pytest.raises(robfw.InputError) as error:
        source(content, **options)
    return str(error.value)


def written(write, **options):
    content = io.BytesIO()
    write(content, **options)
    return content.getvalue()


def archive(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, part in parts.items():
            file.writestr(name, part)
    return content.getvalue()


def edited(file, *changes):
    """The workbook with each pattern in its XML replaced."""
    with zipfile.ZipFile(FILES / file) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    for old, new in changes:
        assert any(re.search(old, part) for part in parts.values())
        parts = {name: re.sub(old, new, part) for name, part in parts.items()}
    return archive(parts)


@pytest.mark.parametrize("file", ["windows_1252.csv", "utf_16.txt"])
def test_what_excel_saves_on_windows_is_read_by_a_study_and_an_audit(file):
    study = source((FILES / file).read_bytes(), columns=["Größe", "Gewicht"])
    for data in study, audited(str(FILES / file), {})[0]:
        means = {name: round(np.mean(values), 3) for name, values in columns(data).items()}
        assert means == {"Größe": 173.833, "Gewicht": 71.603}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["x™", "µg", "ÄÖÜ", "°C", "±½", "€", "é", "coding: latin-1"])
def test_symbols_in_a_small_table_do_not_hide_its_encoding(encoding, name):
    text = f"{name}|y|note\r\n-0.24|1|\r\n-6.63|2|ÄÖÜ\r\n"
    assert columns(source(text.encode(encoding), columns=[name])) == {name: [-0.24, -6.63]}


def test_encoding_overrules_what_is_found(project):
    content = "Łódź;b\n1,5;2\n3;5\n".encode("cp1250")
    assert list(columns(source(content, encoding="cp1250"))) == ["Łódź", "b"]
    (path := project.folder / "x.csv").write_bytes(content)
    assert list(columns(audited(str(path), {"encoding": "cp1250"})[0])) == ["Łódź", "b"]
    assert "cannot be read as 'utf-8'" in refusal(content, encoding="utf-8")
    assert "unknown encoding" in refusal(content, encoding="klingon")
    unmarked = "a\n1\n".encode("utf-16-le")
    assert "set encoding" in refusal(unmarked)
    assert columns(source(unmarked, encoding="utf-16-le")) == {"a": [1]}
    assert "set encoding" in refusal(b"a\x81\n1\n")


def test_the_audit_spells_remedies_as_options_and_leaves_the_files_words_alone(project):
    path = str(project.write("x.csv", "a,header = false\n1,2\n3,\n4,7\n"))
    with pytest.raises(robfw.InputError, match=r"column 'header = false': .* Set --drop-missing"):
        audited(path, {})
    with pytest.raises(robfw.InputError, match="--decimal: "):
        audited(path, {"decimal": "x"})


ODS_CELL = r'<table:table-cell table:formula="of:=1/0".*?</table:table-cell>'
FORMULA = '<table:table-cell table:formula="of:=[.A3]*0"'
ZERO = 'office:value-type="float" office:value="0"'
EMPTY_TEXT = 'office:value-type="string" office:string-value=""'
NOTE = "<office:annotation><text:p>see me</text:p></office:annotation>"
XLSX_CELL = '<c r="B3"><f>A3.2</f><v>0</v></c>'
CALCULATED = ' fullCalcOnLoad="1"', ""


def ods(cell):
    return edited("error_cell.ods", (ODS_CELL, cell))


def xlsx(cell, *changes):
    return edited("uncalculated.xlsx", (XLSX_CELL, cell), *changes)


NO_RESULT = {
    "ods error": (FILES / "error_cell.ods").read_bytes(),
    "ods error from Excel": ods(f"{FORMULA} {ZERO}>{NOTE}<text:p>#WERT!</text:p></table:table-cell>"),
    "ods error by number": ods(f"{FORMULA} {ZERO}><text:p>Err:502</text:p></table:table-cell>"),
    "ods error from LibreOffice": ods(
        f'{FORMULA} {EMPTY_TEXT} calcext:value-type="error"><text:p>#NUM!</text:p></table:table-cell>'
    ),
    "ods error with no text": ods(
        f'{FORMULA} {ZERO} calcext:value-type="error"><text:p/></table:table-cell>'
    ),
    "ods with no value": ods(f"{FORMULA}/>"),
    "ods with 0 and no text": ods(f"{FORMULA} {ZERO}></table:table-cell>"),
    "xlsx from XlsxWriter": (FILES / "uncalculated.xlsx").read_bytes(),
    "xlsx from openpyxl": xlsx('<c r="B3"><f>A3*2</f><v /></c>', CALCULATED),
    "xlsx with no value": xlsx('<c t="n" r="B3"><f t="shared" si="0"/></c>', CALCULATED),
    "xlsx error": xlsx('<c r="B3" t="e"><f>1/0</f><v>#DIV/0!</v></c>', CALCULATED),
}


@pytest.mark.parametrize("name", NO_RESULT)
def test_a_formula_with_no_result_is_neither_0_nor_a_gap_nor_a_class(project, name):
    content = NO_RESULT[name]
    faulty = read_sheet(content, {}).names[1]
    for options in {}, {"missing": "drop"}, {"labels": faulty}:
        assert "formula in row 3" in refusal(content, **options)
    (path := project.folder / "book").write_bytes(content)
    with pytest.raises(robfw.InputError, match="formula in row 3"):
        audited(str(path), {})
    assert columns(source(content, columns=["a"])) == {"a": [1.5, 2.5, 3.5]}


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (ods(f"{FORMULA} {ZERO}><text:p>0.00</text:p></table:table-cell>"), 0),
        (ods(f'{FORMULA} office:value-type="float" office:value="5"/>'), 5),
        (xlsx(r"\g<0>", CALCULATED), 0),
        (xlsx('<c r="B3"><f>A3*2</f><v>5</v></c>'), 5),
        (xlsx('<c r="B3"><v>0</v></c>'), 0),
        (
            xlsx(
                r'\g<0><c r="XFD3" s="0"/>',
                CALCULATED,
                ("</sheetData>", r'<row r="1048576"><c r="Z1048576" s="0"/></row>\g<0>'),
            ),
            0,
        ),
    ],
    ids=range(6),
)
def test_a_stored_result_is_read_and_formatting_takes_no_room(content, value):
    assert source(content).draw(None).x[1].tolist() == [2.5, value]


def test_a_formula_that_gives_empty_text_is_a_gap():
    for content in xlsx('<c r="B3" t="str"><f>""</f><v></v></c>'), ods(f"{FORMULA} {EMPTY_TEXT}/>"):
        assert columns(source(content, missing="drop"))["a"] == [1.5, 3.5]


def test_an_audit_does_not_leave_out_a_column_of_formulas_as_text(project):
    book = openpyxl.Workbook()
    for row in ["a", "b"], [1.5, "=A2*2"], [2.5, "=A3*2"]:
        book.active.append(row)
    book.save(path := project.folder / "book.xlsx")
    with pytest.raises(robfw.InputError, match="formula in row 2 has no stored result"):
        audited(str(path), {})


def test_no_separator_is_guessed_in_a_workbook():
    path = FILES / "semicolons_in_text.xlsx"
    expected = pd.read_excel(path, engine="openpyxl")[["a", "b"]].to_dict("list")
    assert columns(audited(str(path), {})[0]) == expected
    assert columns(source(path.read_bytes(), columns=["a", "b"])) == expected


FRAME = pd.DataFrame(
    {
        "x": [1 / 3, -2.5, 1e-30, np.nan],
        "single": np.float32([0.1, 2, 3, 4]),
        "count": np.int16([7, 7, 9, 1]),
        "kind": pd.Categorical(["well", "ill", "well", "ill"], ["well", "ill"]),
        "town": ["Genève", "Leeds", "Leeds", "Oslo"],
        "day": pd.to_datetime(["2024-01-03"] * 4),
    }
)
TYPED = {
    **{f"Stata {each}": written(FRAME.to_stata, version=each) for each in (114, 117, 118)},
    "Parquet": written(FRAME.to_parquet),
    "gzip": gzip.compress(written(FRAME.to_stata, byteorder="big")),
}


@pytest.mark.parametrize("name", TYPED)
def test_stata_and_parquet_give_their_values_to_the_last_bit(project, name):
    content, numbers = TYPED[name], ["x", "single", "count"]
    expected = FRAME.dropna()[numbers].astype(float).to_dict("list")
    options = {"columns": numbers, "labels": "kind", "missing": "drop"}
    data = source(content, **options)
    assert (columns(data), data.draw(None).labels.tolist()) == (expected, [1, 0, 1])
    assert columns(source(data.stored_files()["path"], **options)) == expected
    assert "row 4, column 'x': the value is missing" in refusal(content, columns=numbers)
    assert "row 1, column 'kind': 'well' is not" in refusal(content)
    assert "row 1, column 'day': '2024-01-03" in refusal(content, columns=["day"])
    (path := project.folder / "data").write_bytes(content)
    data, left_out = audited(str(path), {"missing": "drop"})
    assert columns(data) == expected
    assert {"kind", "town", "day"} <= left_out.keys()


def test_a_stata_column_with_value_labels_gives_its_codes_unless_the_labels_are_numbers():
    frame = pd.DataFrame({"foreign": [0, 1, 0], "dose": pd.Categorical(["10", "50", "10"])})
    for labels in {0: "none", 1: "yes"}, {0: "none"}:
        content = written(frame.to_stata, value_labels={"foreign": labels})
        assert columns(source(content, columns=list(frame))) == {"foreign": [0, 1, 0], "dose": [10, 50, 10]}
    shared = written(frame[["foreign"]].to_stata, value_labels={"foreign": {0: "a", 1: "a"}})
    assert columns(source(shared, columns=["foreign"])) == {"foreign": [0, 1, 0]}


@pytest.mark.parametrize("version", [114, 118])
@pytest.mark.parametrize(
    "labels", [{-9: "refused"}, {-9: "other", 20: "other"}, {-9: "$5", 20: "$9", 35: "$1"}]
)
def test_a_stata_column_with_any_value_label_is_no_measurement(project, labels, version):
    frame = pd.DataFrame({"income": [20, -9, 35, 20], "x": [0.5, 2.5, 1.5, 9.5]})
    content = written(frame.to_stata, write_index=False, version=version, value_labels={"income": labels})
    assert "the column has value labels" in refusal(content)
    classes = source(content, labels="income").draw(None).labels
    assert len(set(classes)) == len({labels.get(code, code) for code in frame["income"]})
    (path := project.folder / "data").write_bytes(content)
    assert audited(str(path), {})[1] == {"income": "text"}


def test_parquets_own_types_are_numbers_where_they_can_be():
    frame = pd.DataFrame(
        {
            "price": [decimal.Decimal("1.25"), decimal.Decimal("-3.50"), None],
            "visits": pd.array([4, 9, None], "Int64"),
            "treated": [True, False, True],
            "tags": [[1, 2], [3], []],
        },
        pd.Index([2.5, 1.5, 7], name="dose"),
    )
    expected = {"dose": [2.5, 1.5], "price": [1.25, -3.5], "visits": [4, 9], "treated": [1, 0]}
    content = written(frame.to_parquet)
    assert columns(source(content, columns=list(expected), missing="drop")) == expected
    assert "row 1, column 'tags'" in refusal(content, columns=["tags"])
    assert "'inf' is not a finite" in refusal(written(pd.DataFrame({"a": [1, np.inf]}).to_parquet))


@pytest.mark.parametrize("name", ["Stata 114", "Stata 118", "Parquet"])
def test_a_stata_or_parquet_file_that_is_cut_short_is_refused(name):
    for size in 20, len(TYPED[name]) // 2:
        assert f"a {name.split()[0]} file that cannot be read" in refusal(TYPED[name][:size])


def test_parquet_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "robfw[parquet]" in refusal(TYPED["Parquet"] + b" ")


FAR_ODS = (
    '<table:table-row table:number-rows-repeated="1048571"/><table:table-row>'
    f'<table:table-cell table:number-columns-repeated="25"/><table:table-cell {ZERO}/>'
    "</table:table-row></table:table>"
)
FAR_XLSB = b"\x94\x01\x10" + struct.pack("<4I", 0, 1048575, 0, 25)


@pytest.mark.parametrize(
    "content",
    [
        (FILES / "stray_cell.xlsx").read_bytes(),
        edited("error_cell.ods", ("</table:table>", FAR_ODS)),
        archive({"xl/worksheets/sheet1.bin": FAR_XLSB}),
    ],
    ids=["xlsx", "ods", "xlsb"],
)
def test_a_stray_cell_is_named_before_the_sheet_is_loaded(content, monkeypatch):
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    assert "the cell Z1048576" in refusal(content)


def test_a_stray_cell_in_the_older_format_is_named_too():
    dimensions = struct.pack("<2H2I3H", 0x200, 14, 0, 65536, 0, 256, 0)
    assert "the cell IV65536" in refusal(b"\xd0\xcf\x11\xe0" + dimensions)


@pytest.mark.parametrize(("line", "unit"), [(b"1,2\n", "rows"), (b"1,2,", "cells"), (b"1" * 100, "bytes")])
def test_a_gzip_file_beyond_a_limit_is_refused_without_being_held(monkeypatch, line, unit):
    monkeypatch.setitem(errors.LIMITS, unit, errors.LIMITS[unit] // 20)
    monkeypatch.setattr(formats, "_UNPACKED_AT_ONCE", 1 << 20)
    content = gzip.compress(line * (1_000_000 // len(line))) * 6000
    tracemalloc.start()
    message, (_, peak) = refusal(content), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert f"over {errors.LIMITS[unit]:,} {unit}" in message
    assert peak < 30e6


def test_a_large_gzip_file_within_the_limits_is_read_whole(monkeypatch):
    monkeypatch.setattr(formats, "_UNPACKED_AT_ONCE", 5)
    assert columns(source(gzip.compress(b"a\n1\n2\n3\n45"))) == {"a": [1, 2, 3, 45]}


@pytest.mark.parametrize("unit", ["rows", "columns", "cells"])
@pytest.mark.parametrize("write", ["to_csv", "to_excel", "to_stata", "to_parquet"])
def test_every_format_keeps_to_the_limits(monkeypatch, unit, write):
    monkeypatch.setitem(errors.LIMITS, unit, 3)
    assert f"over 3 {unit}" in refusal(written(getattr(FRAME, write)))


def test_a_file_or_an_archive_of_too_many_bytes_is_not_read(project, monkeypatch):
    with (path := project.folder / "huge.csv").open("wb") as file:
        file.truncate(robfw.File.MAX_BYTES + 1)
    with pytest.raises(robfw.InputError, match="over 1,000,000,000 bytes"):
        robfw.data_source("csv", path=path)
    path.unlink()
    monkeypatch.setitem(errors.LIMITS, "bytes", 10_000)
    assert "over 10,000 bytes" in refusal(archive({"xl/sharedStrings.xml": " " * 10_001}))


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": 30, "eccentricity": 0.99, "df": 5, "overlap": 0.2},
        {"columns": 25, "eccentricity": 0.99, "skew": 0.5, "overlap": 0.012},
        {"df": 0.5, "overlap": 1e-12},
    ],
)
def test_no_precision_is_spent_on_an_overlap_that_is_out_of_reach(monkeypatch, settings):
    monkeypatch.delattr(separation._Sampler, "refine")
    with pytest.raises(robfw.InputError, match="cannot be reached"):
        robfw.data_source("clusters", n=10, **settings)


def test_an_overlap_that_skewed_clusters_have_only_when_apart_is_reached():
    design = {"n": 10, "k": 2, "columns": 1, "scale_ratio": 3, "skew": 0.95}
    together = robfw.data_source("clusters", separation=0, **design).true_overlap().mean
    found = robfw.data_source("clusters", overlap=1.1 * together, **design).true_overlap().mean
    assert found == pytest.approx(1.1 * together, rel=0.01)
