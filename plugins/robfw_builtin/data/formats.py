"""The one way from a file's bytes to its table."""

import codecs
import gzip
import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from robfw_builtin.data.errors import SAVE, FileError, Remedy, check_size, reading
from robfw_builtin.data.frames import parquet_sheet, stata_sheet
from robfw_builtin.data.sheet import Sheet
from robfw_builtin.data.text import text_sheet
from robfw_builtin.data.workbooks import workbook_text

_UNPACKED_AT_ONCE = 1 << 27  # bytes. The rest of a gzip file is measured before any of it is kept.
_CHUNK = 1 << 22
_BREAKS = b"\n,;\t|"  # a table has at least as many cells as it has of any one
# With no chunk to judge as prose, the first encoding that fits is taken. As prose, a table with a few symbols
# is no text at all, or its UTF-8 passes for cp1252.
_DETECTION: dict[str, Any] = {"cp_isolation": ["utf_8", "utf_16", "cp1252"], "steps": 1, "chunk_size": 0}
_OTHER_ENCODING = Remedy("Save it as UTF-8, or set {} to the one that it has.", "encoding")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, or Office's older container
_STATA = re.compile(rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01")  # before Stata 13: version, byte order and 1
_OTHER_FORMATS = {
    "an Arrow or Feather file": rb"(ARROW1|FEA1)\0",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format 3\0",
    "an R data file": rb"(RDX\d\n)?X\n\0",
    "an SPSS file": rb"\$FL[23]@",
    "a SAS file": rb"\0{12}\xc2\xea\x81|HEADER RECORD\*",
    "a MATLAB file": rb"MATLAB \S+ MAT-file",
    "a PDF or rich text document": rb"%PDF-|\{\\rtf",
    "a tar archive": rb"(?s).{256}\0ustar",
    "compressed with bzip2, xz or Zstandard": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "JSON": rb'\s*+(\{\s*"|\[\s*[\[{])',
    "XML or HTML": rb"(?i)\s*+<(\?xml|!doctype|html|table)",
    "an ARFF file": rb"(?i)(\s*+%.*+\n)*+\s*+@relation\s",
}


def read_sheet(content: bytes, settings: Mapping[str, Any]) -> Sheet:
    """With the `csv` source's settings. The format is told by the content. Raises FileError."""
    sheet, header = settings.get("sheet"), settings.get("header")
    content = _gunzip(content) if content.startswith(b"\x1f\x8b") else content
    if content.startswith(_WORKBOOKS):
        return text_sheet(workbook_text(content, sheet), ",", header)
    if sheet is not None:
        raise FileError("this is not a workbook.", Remedy("Leave out {}.", "sheet"))
    if _STATA.match(content):
        return stata_sheet(content)
    if content.startswith(b"PAR1\x15"):
        return parquet_sheet(content)
    start = content[:_CHUNK].removeprefix(codecs.BOM_UTF8)
    for name, signature in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise FileError(f"it is {name}, which robfw does not read. {SAVE}")
    return text_sheet(_as_utf8(content, settings.get("encoding")), settings.get("separator"), header)


def _gunzip(content: bytes) -> bytes:
    with reading("compressed, and the gzip file is damaged"), gzip.open(io.BytesIO(content)) as file:
        start, counts = file.read(_UNPACKED_AT_ONCE), np.zeros(len(_BREAKS), np.int64)
        while chunk := file.read(_CHUNK):
            counts += [np.count_nonzero(np.frombuffer(chunk, np.uint8) == each) for each in _BREAKS]
            check_size(bytes=file.tell(), rows=counts[0], cells=counts.max())
        size = file.tell()
        file.seek(0)
        return start if size == len(start) else file.read(size)


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    try:
        if encoding is not None:
            text = content.decode(encoding).encode()
        elif found := from_bytes(content, preemptive_behaviour=False, **_DETECTION):
            text = content if found[0].encoding == "utf_8" else str(found[0]).encode()  # a copy takes room
        else:
            raise FileError("it is not text in UTF-8, UTF-16 or Windows-1252.", _OTHER_ENCODING)
    except (LookupError, UnicodeError) as error:
        raise FileError(f"it cannot be read as {encoding!r}: {error}.", _OTHER_ENCODING) from None
    if b"\0" in text:  # pandas would end a number there
        line = text.count(b"\n", 0, text.index(b"\0")) + 1
        raise FileError(f"line {line} holds a NUL, which no text does.", _OTHER_ENCODING)
    return text.removeprefix(codecs.BOM_UTF8)
