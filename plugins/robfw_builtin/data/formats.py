"""From a file of any format to the text of its table, or to a message that names the format."""

import codecs
import csv
import gzip
import io
import re
import zlib

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, or Office's older container
# Some of these could as well begin a header, so they count only in a file that is not text.
_BINARY_FORMATS = {
    "a Parquet file": rb"PAR1",
    "an Arrow or Feather file": rb"ARROW1|FEA1",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format",
    "an R data file": rb"(RDX\d\n)?X\n\0",
    "an SPSS file": rb"\$FL[23]",
    "a Stata file": rb"<stata_dta>",
    "a SAS file": rb"\0{12}\xc2\xea\x81|HEADER RECORD\*",
    "a MATLAB file": rb"MATLAB ",
    "a PDF document": rb"%PDF",
    "a tar archive": rb".{257}ustar",
    "compressed with bzip2": rb"BZh",
    "compressed with xz": rb"\xfd7zXZ",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
}
_TEXT_FORMATS = {
    "JSON": rb'\s*(\{\s*"|\[\s*[\[{])',
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)",
    "an ARFF file": rb"(?i)(\s*%[^\n]*\n)*\s*@relation\s",
    "a rich text document": rb"\{\\rtf",
}
_SAVE = "Save the table as a CSV file or an Excel workbook."


def table_text(content: bytes, sheet: str | None) -> bytes:
    """UTF-8 with no byte-order mark, in which every line ends in a line feed."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from None
    if content.startswith(_WORKBOOKS):
        content = _workbook_text(content, sheet)
    elif sheet is not None:
        raise ValueError("sheet is set, and this is not a workbook")

    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in content and content.count(b"\r") > content.count(b"\r\n"):
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    fault = _first_non_text(content)
    for name, signature in (_TEXT_FORMATS if fault is None else _BINARY_FORMATS).items():
        if re.match(signature, content, re.DOTALL):
            raise ValueError(f"it is {name}, which robfw does not read. {_SAVE}")
    if fault is not None:
        line = content.count(b"\n", 0, fault) + 1
        problem = "is not UTF-8 text" if content[fault] else "holds a NUL, so it is not UTF-8 text"
        raise ValueError(f"line {line} {problem}. Save the file as UTF-8.")
    return content if content.endswith(b"\n") else content + b"\n"


def _first_non_text(content: bytes) -> int | None:
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        return error.start
    return content.index(b"\0") if b"\0" in content else None  # pandas would end a number there


def _workbook_text(content: bytes, sheet: str | None) -> bytes:
    """The sheet as CSV with a line for each of its rows, so that one set of rules reads both."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"there is no sheet named {sheet!r}. The sheets are {book.sheet_names!r:.400}.")
        shown = [
            each.name
            for each in book.sheets_metadata
            if (each.typ, each.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        ]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for name in (shown if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise ValueError(
            f"it is a zip archive or an Office file, and cannot be read as a workbook ({error}). {_SAVE}"
        ) from None

    # A sheet of notes has no figures, and a sheet of figures may have them stored as text.
    tables = [name for name, rows in sheets.items() if any(_is_figure(cell) for row in rows for cell in row)]
    if len(tables) > 1:
        raise ValueError(
            f'the sheets {tables!r:.400} all hold numbers. Set sheet = "{tables[0]}" or another.'
        )
    if not tables:
        raise ValueError(
            "no sheet holds numbers" if sheet is None else f"the sheet {sheet!r} holds no number"
        )
    text = io.StringIO()
    rows = ([_cell_text(cell) for cell in row] for row in sheets[tables[0]])
    csv.writer(text, lineterminator="\n").writerows(row if any(row) else [] for row in rows)
    return text.getvalue().encode()


def _is_figure(cell: object) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+(e[-+]\d+)?", str(cell).strip()) is not None


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # an error's value is its text: #DIV/0!
