"""Rows as text. In every format, what users wrote stays text and cannot become markup or a formula."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from rich.cells import cell_len

from robfw.report.latex_characters import LATEX_CHARACTERS

Columns = Sequence[str]
Records = Sequence[Sequence[Any]]


class Typeset(str):
    """A number that is already in a format's markup."""


def printable(text: str) -> str:
    """One line, with control characters spelt out so that no terminal obeys them and XML is valid."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: repr(match[0])[1:-1], text)


def as_table(columns: Columns, rows: Records) -> str:
    header, *body = _aligned(columns, rows, printable)
    lines = [header, ["-" * cell_len(name) for name in header], *body]
    return "".join("  ".join(line).rstrip() + "\n" for line in lines)


def markdown_text(text: str) -> str:
    # An underscore inside a word is not emphasis, so names such as trimmed_kmeans stay readable.
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex_text(text: str) -> str:
    """Two hyphens are kept apart, or they would become a dash."""
    return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX_CHARACTERS))


def latex_number(text: str) -> str:
    text = re.sub(r"e([+-]\d+)", lambda match: rf"\times10^{{{int(match[1])}}}", text)
    return text if re.fullmatch(r"[\d.]+|nan", text) else "$" + text.replace("inf", r"\infty") + "$"


def as_markdown(columns: Columns, rows: Records) -> str:
    header, *body = _aligned(columns, rows, markdown_text)
    rule = [
        "-" * max(cell_len(name) - 1, 2) + (":" if numeric else "-")
        for name, numeric in zip(header, _numeric(columns, rows), strict=True)
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, rule, *body])


def as_latex(columns: Columns, rows: Records) -> str:
    """With the rules and the numbers of a table for a paper."""
    cells = _aligned(columns, rows, latex_text, latex_number)
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    alignment = "".join("r" if numeric else "l" for numeric in _numeric(columns, rows))
    lines = [
        r"% It needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(columns: Columns, rows: Records) -> str:
    """CSV text of these column names and rows, in which a spreadsheet takes no text for a formula."""

    def inert(value: Any) -> Any:
        # A spreadsheet takes a leading apostrophe to mean text.
        if isinstance(value, str) and (
            value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r"))
        ):
            return f"'{value}"
        return value.hex() if isinstance(value, bytes) else value

    def line(values: Sequence[Any]) -> str:
        buffer = io.StringIO()
        csv.writer(buffer).writerow(map(inert, values))  # its \r\n ending makes it quote both characters
        return buffer.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, [columns, *rows]))


def as_json(columns: Columns, rows: Records) -> str:
    def valid(value: Any) -> Any:
        if isinstance(value, float) and math.isinf(value):
            return json.dumps(value)  # as a string: JSON has no infinity
        return value.hex() if isinstance(value, bytes) else value

    keys: list[str] = []
    for name in columns:
        while name in keys:  # a join can repeat a name, and an object cannot
            name += "_"
        keys.append(name)
    records = (json.dumps(dict(zip(keys, map(valid, row), strict=True)), ensure_ascii=False) for row in rows)
    return "[" + ",\n ".join(records) + "]\n"


FORMATS: dict[str, Callable[[Columns, Records], str]] = {
    "table": as_table,
    "csv": as_csv,
    "json": as_json,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _numeric(columns: Columns, rows: Records) -> list[bool]:
    return [
        all(isinstance(row[index], int | float | Typeset | None) for row in rows)
        for index in range(len(columns))
    ]


def _aligned(
    columns: Columns, rows: Records, escape: Callable[[str], str], number: Callable[[str], str] = str
) -> list[list[str]]:
    """The header and rows as padded text, numbers to the right."""

    def text(value: Any) -> str:
        if isinstance(value, Typeset):
            return value
        if isinstance(value, int | float):
            return number(f"{value:.8g}" if isinstance(value, float) else str(value))
        return "" if value is None else escape(value.hex() if isinstance(value, bytes) else str(value))

    lines = [[text(value) for value in line] for line in [columns, *rows]]
    for index, numeric in enumerate(_numeric(columns, rows)):
        width = max(cell_len(line[index]) for line in lines)
        for line in lines:
            padding = " " * (width - cell_len(line[index]))
            line[index] = padding + line[index] if numeric else line[index] + padding
    return lines
