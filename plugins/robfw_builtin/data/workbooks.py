"""A workbook's sheet as CSV, with a line for each of its rows, so that one set of rules reads both.

calamine reads the values. But it makes room for every cell up to the last, and takes the 0 that stands in
for a formula's error or absent result as a number. So the XML is checked and mended first, by regular
expressions, since a parser would double the time that a workbook takes.
"""

import csv
import io
import re
import zipfile

from robfw_builtin.data.cells import ERROR, UNCALCULATED, as_text, is_numeric
from robfw_builtin.data.errors import FileError, Remedy, check_size, reading

_SMALL_SHEET = 2_000_000  # cells up to the last one, which take calamine 64 MB
_SPARSEST = 20  # a larger sheet must fill one cell in so many
_XLS_EXTENT = rb"(?s)\0\x02\x0e\0..\0\0(..[\0\x01]\0).\0(.[\0\x01])\0\0"  # the record Dimensions
_XLSB_EXTENT = rb"(?s)\A.{0,999}?\x94\x01\x10.{4}(.{4}).{4}(.{4})"  # the record BrtWsDim
_CELL_BYTES = 6  # the least that a cell takes in those formats
_XLSX_FILLED = rb"""r=["']%s["'][^<>]*+(?<!/)>(?!</)"""
_XLSX_STALE = rb"""fullCalcOnLoad=["'](1|true)"""  # set by a writer that stores 0 for every formula
_XLSX_NO_RESULT = (  # unless it is a formula for text, which may well give none
    rb"""(<(\w+:|)c\b(?![^>]*t=["']str)[^>]*+>)\s*<\2f\b[^>]*+>(?:[^<]*</\2f>)?"""
    rb"\s*(?:<\2v ?/>|<\2v>%s</\2v>)?\s*(?=</\2c>)"
)
_ODS_TAG = rb"<table:(table-row|table-cell|covered-table-cell)(?=[\s/>])([^>]*)>"
_ODS_NOT_TEXT = rb"(?s)<table:table-cell\s(?![^>]*string-value=)"
_ODS_FAULTS = {  # a cell's opening, and the text that it should hold
    rb'%s(?=(?:[^>"]++|"[^"]*+")*+>\s*(?:<office:annotation.*?</office:annotation>\s*)?+'
    rb"(?:<text:[^>]*>)+(%s)<)" % (_ODS_NOT_TEXT, ERROR.encode()): rb"\1",
    rb'%s(?=[^>]*value-type="error")' % _ODS_NOT_TEXT: b"#VALUE!",
    rb'%s(?=[^>]*table:formula=)(?![^>]*office:(?:value="(?!0(?:\.0)?")|value-type="[sdtb]))'
    rb"(?=[^>]*(?:/>|>\s*</table:))" % _ODS_NOT_TEXT: UNCALCULATED.encode(),
}


def workbook_text(content: bytes, sheet: str | None) -> bytes:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    with reading("a zip archive or an Office file, and cannot be read as a workbook"):
        if content.startswith(b"PK"):
            content = _mended(content)
        else:
            _check_binary(content, _XLS_EXTENT, 0)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise FileError(f"there is no sheet named {sheet!r}. The sheets are {book.sheet_names!r:.400}.")
        visible = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        shown = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == visible]
        tables = {}
        for name in shown if sheet is None else [sheet]:
            loaded = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = loaded.to_python(skip_empty_area=False, preserve_errors=True)
            # A sheet of notes has no figures, and a sheet of figures may have them stored as text.
            if any(cell == UNCALCULATED or is_numeric(str(cell).strip()) for row in rows for cell in row):
                tables[name] = rows
    if len(tables) > 1:
        advice = Remedy("Set {} or another.", "sheet", next(iter(tables)))
        raise FileError(f"the sheets {list(tables)!r:.400} all hold numbers.", advice)
    if not tables:
        raise FileError("no sheet holds numbers" if sheet is None else f"the sheet {sheet!r} holds no number")
    text, (rows,) = io.StringIO(), tables.values()
    cells = ([as_text(cell.value if type(cell) is CellError else cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(row if any(row) else [] for row in cells)
    return text.getvalue().encode()


def _mended(content: bytes) -> bytes:
    """The archive with text in the place of each error or absent result, if no sheet in it is too large."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(bytes=sum(each.file_size for each in archive.infolist()))
    parts = {name: archive.read(name) for name in archive.namelist()}
    is_stale = any(re.search(_XLSX_STALE, part) for name, part in parts.items() if "workbook" in name)
    for name, part in parts.items():
        if name == "content.xml":
            for tags in part.split(b"</table:table>"):
                _check_ods(tags)
            parts[name] = part.replace(b'office:string-value=""', b"")  # LibreOffice's value for an error
            for fault, text in _ODS_FAULTS.items():  # calamine takes a cell's first value
                parts[name] = re.sub(fault, rb'\g<0>office:string-value="%s" ' % text, parts[name])
        elif re.search(r"worksheets.[^/]*\.xml$", name):
            letters = re.findall(_XLSX_FILLED % rb"([A-Z]++)\d++", part)
            rows = max(map(int, re.findall(_XLSX_FILLED % rb"[A-Z]++(\d++)", part)), default=0)
            _check_extent(rows, max(map(_number, set(letters)), default=0), len(letters))
            fault = _XLSX_NO_RESULT % (rb"(?:0|0\.0)?" if is_stale else b"")
            if re.search(rb"f[ >/]", part):  # a sheet with no formula is spared the slower search
                parts[name] = re.sub(fault, rb"\1<is><t>%s</t></is>" % UNCALCULATED.encode(), part)
        elif re.search(r"worksheets.sheet\d+\.bin$", name):
            _check_binary(part, _XLSB_EXTENT, 1)
    with zipfile.ZipFile(mended := io.BytesIO(), "w") as copy:
        while parts:
            copy.writestr(*parts.popitem())
    return mended.getvalue()


def _check_extent(rows: int, columns: int, filled: int) -> None:
    if rows * columns > max(_SMALL_SHEET, _SPARSEST * filled):
        problem = f"a sheet reaches to the cell {_letters(columns)}{rows}, and is nearly all empty."
        raise FileError(f"{problem} Delete the rows and columns beyond its table.")
    check_size(cells=rows * columns)


def _check_binary(part: bytes, record: bytes, offset: int) -> None:
    """By the record that states a sheet's last row and column, which `offset` makes count from 1."""
    for extent in re.findall(record, part):
        rows, columns = (int.from_bytes(each, "little") + offset for each in extent)
        _check_extent(rows, columns, len(part) // _CELL_BYTES)


def _check_ods(sheet: bytes) -> None:
    """A repeated cell counts as one filled, so that a few bytes cannot be repeated into gigabytes."""
    row = column = rows = columns = filled = 0
    for tag in re.finditer(_ODS_TAG, sheet):
        count = int(found[1]) if (found := re.search(rb"-repeated=.(\d+)", tag[2])) else 1
        row, column = (row + count, 0) if tag[1] == b"table-row" else (row, column + count)
        if b"office:" in tag[2] or b"table:formula" in tag[2]:
            rows, columns, filled = row, max(columns, column), filled + 1
    _check_extent(rows, columns, filled)


def _number(letters: bytes) -> int:
    return _number(letters[:-1]) * 26 + letters[-1] - ord("@") if letters else 0


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
