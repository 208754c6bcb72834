"""A table in text, whose checked rows pandas converts a block at a time."""

import io
from collections.abc import Iterator
from typing import Any

import pandas as pd

from robfw_builtin.data.cells import MINUS, MISSING
from robfw_builtin.data.errors import FileError
from robfw_builtin.data.layout import Layout
from robfw_builtin.data.records import BLOCK_BYTES, Records
from robfw_builtin.data.sheet import Sheet

_BLOCK_ROWS = 500  # at least, since pandas spends some time on each column of each block
_AS_TEXT: dict[str, Any] = {"dtype": object, "na_filter": False}
_AS_NUMBERS: dict[str, Any] = {
    "na_values": [spelt for word in MISSING for spelt in (word, word.upper(), word.title())] + ["NaN"],
    "keep_default_na": False,
}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # whose default can be off in the last digit
    _AS_NUMBERS["float_precision"] = "round_trip"


def text_sheet(text: bytes, separator: str | None, header: bool | None) -> Sheet:
    records = Records(text, separator)
    layout = Layout(records, header)
    size = max(_BLOCK_ROWS, BLOCK_BYTES * len(records.widths) // len(records.text))
    # Under a row of zeros, pandas finds every field even if all rows are short, and takes no True for a 1.
    zeros = (records.separator.join("0" * layout.width) + "\n").encode()

    def read(columns: list[int], rows: slice, mark: str | None) -> Iterator[pd.DataFrame]:
        wanted, positions = [fields[each] for each in columns], layout.rows[rows]
        for first in range(0, len(positions), size):
            part = records.joined(zeros, block := positions[first : first + size])
            frame = pd.read_csv(
                io.BytesIO(part.replace(MINUS.encode(), b"-") if mark and not part.isascii() else part),
                sep=r"\s+" if records.separator == " " else records.separator,
                escapechar=records.escape,
                skipinitialspace=True,
                skip_blank_lines=False,
                header=None,
                usecols=wanted,
                low_memory=False,
                **_AS_NUMBERS | {"decimal": mark} if mark else _AS_TEXT,
            )
            if len(frame) != len(block) + 1:
                raise FileError(f"from line {records.lines[block[0]]} on, it is unclear where rows end")
            yield frame.iloc[1:] if wanted == sorted(wanted) else frame.iloc[1:][wanted]

    fields, lines = list(range(layout.width)), records.lines[layout.rows]
    whole = Sheet(layout.names or [""] * layout.width, lines, read)
    bare = [field for field in fields if not whole.names[field] and not any(whole.samples[field])]
    empty = {field for field, cells in zip(bare, whole.text(bare), strict=True) if not any(cells)}
    fields = [field for field in fields if field not in empty]
    names = [layout.names[field] if layout.names else str(field + 1) for field in fields]
    return Sheet(names, lines, read, usual_mark="," if records.separator == ";" else ".")
