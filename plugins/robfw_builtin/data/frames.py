"""Stata and Parquet files, which name and type their own columns."""

import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.io.stata import StataReader

from robfw_builtin.data.cells import as_number, as_text
from robfw_builtin.data.errors import FileError, check_size, reading
from robfw_builtin.data.sheet import Sheet


def stata_sheet(content: bytes) -> Sheet:
    """A column with value labels has those as its text, and their codes as its numbers."""
    with reading("a Stata file that cannot be read"):
        values = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
        with StataReader(io.BytesIO(content)) as reader:
            for labels in reader.value_labels().values():  # pandas refuses a label that two codes share
                labels.update({code: f"{code}\0{label}" for code, label in labels.items()})
            shown = reader.read()  # type: ignore[attr-defined]  # its stubs lack this public method
    labelled = set()
    for name, column in shown.select_dtypes("category").items():
        texts = {each: as_text(each).rpartition("\0")[2] for each in column.cat.categories}
        shown[name] = column.map(texts, na_action="ignore")
        if all(as_number(text, ".") is not None for text in texts.values()):
            values[name] = shown[name]  # labels that are all numbers are what their codes stand for
        else:
            labelled.add(list(values).index(name))
    return replace(_sheet(values, shown), labelled=frozenset(labelled))


def parquet_sheet(content: bytes) -> Sheet:
    try:
        from pyarrow.parquet import read_metadata
    except ImportError:
        raise FileError("it is a Parquet file, which needs pyarrow: pip install 'robfw[parquet]'") from None
    with reading("a Parquet file that cannot be read"):
        about = read_metadata(io.BytesIO(content))
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        cells = sum(group.column(index).num_values for group in groups for index in range(about.num_columns))
        check_size(rows=about.num_rows, cells=cells, bytes=sum(each.total_byte_size for each in groups))
        # As a dictionary, a text that many rows repeat is held once.
        frame = pd.read_parquet(io.BytesIO(content), "pyarrow", read_dictionary=about.schema.names)
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    return _sheet(frame, frame)


def _sheet(values: pd.DataFrame, shown: pd.DataFrame) -> Sheet:
    def read(columns: list[int], rows: slice, mark: str | None) -> Iterator[pd.DataFrame]:
        part = (values if mark else shown).iloc[rows, columns]
        yield part if mark else part.astype(object).where(part.notna(), "").map(as_text)

    check_size(rows=len(values), columns=values.shape[1], cells=values.size)
    return Sheet(list(map(str, values.columns)), np.arange(1, len(values) + 1), read, row_word="row")
