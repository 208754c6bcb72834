"""A table as plain text, Markdown, HTML or LaTeX."""

import html
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from robfw.report.cells import Cell, Sheet
from robfw.report.formats import (
    Typeset,
    as_markdown,
    as_table,
    latex_number,
    latex_text,
    markdown_text,
    printable,
)
from robfw.report.mathematics import sparing_math

_NOTE_WIDTH = 100


def plain_text(sheet: Sheet) -> str:
    def column(cells: Sequence[Cell]) -> list[str]:
        tails = [
            f" ({cell.error})" * bool(cell.error) + "*" * cell.is_best + f" [{cell.mark}]" * bool(cell.mark)
            for cell in cells
        ]
        width = max(map(len, tails))
        return [
            printable(cell.words) + cell.mean + tail.ljust(width)
            for cell, tail in zip(cells, tails, strict=True)
        ]

    notes = textwrap.wrap(printable(sheet.note("Starred")), _NOTE_WIDTH)
    notes += [printable(f"[{mark}] {words}") for mark, words in sheet.footnotes.items()]
    return as_table(*_flat(sheet, column)) + ("\n" + "\n".join(notes) + "\n") * bool(notes)


def markdown(sheet: Sheet) -> str:
    def text(cell: Cell) -> str:
        return _joined(cell, markdown_text, "**{}**")

    note = _note(sheet, markdown_text, "<sup>{}</sup> ")
    return as_markdown(*_flat(sheet, lambda cells: list(map(text, cells)))) + f"\n{note}\n" * bool(note)


def html_table(sheet: Sheet, most_rows: int | None = None) -> str:
    def escape(text: str) -> str:
        return html.escape(printable(text))

    headings = [f"<th>{escape(each)}</th>" for each in sheet.stub]
    headings += [f'<th class="number">{escape(", ".join(each))}</th>' for each in sheet.headings]
    lines = [headings] + [
        [f"<td>{escape(each)}</td>" for each in key]
        + [f'<td class="number">{_joined(cell, escape, "<strong>{}</strong>")}</td>' for cell in cells]
        for key, cells in sheet.rows[:most_rows]
    ]
    body = "".join(f"<tr>{''.join(line)}</tr>\n" for line in lines)
    note = _note(sheet, escape, "<sup>{}</sup>&nbsp;")
    return f'<div class="scroll"><table class="numbers">\n{body}</table></div>\n<p class="aside">{note}</p>\n'


def latex(sheet: Sheet) -> str:
    """A mean and its error have a column each, so that the digits of both line up."""
    cells = [cell for _, row in sheet.rows for cell in row]
    escape = sparing_math(latex_text) if sheet.has_math else latex_text
    gap = r"@{\,}" if any(cell.error for cell in cells) else "@{}"
    span = 2 if any(cell.error or cell.mark for cell in cells) else 1
    column = f"r{gap}l" if span > 1 else "r"
    lines = [
        r"% It needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{'l' * len(sheet.stub)}{column * len(sheet.headings)}}}",
        r"\toprule",
        *_latex_headings(sheet, span, escape),
        r"\midrule",
    ]
    depth, above = len(sheet.stub), ("",) * len(sheet.stub)
    has_groups = depth > 1 and len({key[:-1] for key, _ in sheet.rows}) < len(sheet.rows)
    for number, (key, row) in enumerate(sheet.rows):
        repeated = next((i for i in range(depth) if key[i] != above[i]), depth) if number else 0
        lines += [r"\addlinespace"] * bool(number and has_groups and repeated < depth - 1)
        stub = [""] * repeated + [_latex_level(each, escape) for each in key[repeated:]]
        lines.append(" & ".join([*stub, *(_latex_cell(cell, span) for cell in row)]) + r" \\")
        above = key
    lines += [r"\bottomrule", r"\end{tabular}"]
    if note := _note(sheet, escape, r"\textsuperscript{{{}}}\,"):
        lines += [r"\par\smallskip", rf"\parbox{{\linewidth}}{{\footnotesize {note}}}"]
    return "\n".join(lines) + "\n"


def _latex_headings(sheet: Sheet, span: int, escape: Callable[[str], str]) -> Iterator[str]:
    depth = len(sheet.headings[0])
    for tier in range(1, depth + 1):
        line, rules = [escape(each) * (tier == depth) for each in sheet.stub], []
        first = len(sheet.stub) + 1
        for key, run in itertools.groupby(each[:tier] for each in sheet.headings):
            width, text = span * len(list(run)), escape(key[-1])
            line.append(rf"\multicolumn{{{width}}}{{c}}{{{text}}}" if width > 1 else text)
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
            first += width
        yield " & ".join(line) + r" \\"
        if tier < depth:
            yield " ".join(rules)


def _latex_cell(cell: Cell, span: int) -> str:
    mark = rf"\textsuperscript{{{cell.mark}}}" * bool(cell.mark)
    if not cell.mean:
        words = latex_text(cell.words) + mark
        return rf"\multicolumn{{{span}}}{{c}}{{{words}}}" if span > 1 else words
    mean = latex_number(cell.mean)
    if cell.is_best:
        mean = r"\textbf{" + r"\boldmath" * ("$" in mean) + mean + "}"
    return mean + (" & " + f"({latex_number(cell.error)})" * bool(cell.error) + mark) * (span > 1)


def _latex_level(text: str, escape: Callable[[str], str]) -> str:
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", text)
    return latex_number(text) if is_number else escape(text)


def _joined(cell: Cell, escape: Callable[[str], str], bold: str) -> str:
    mean = bold.format(cell.mean) if cell.is_best else cell.mean
    tail = f" ({cell.error})" * bool(cell.error) + f"<sup>{cell.mark}</sup>" * bool(cell.mark)
    return escape(cell.words) + mean + tail


def _note(sheet: Sheet, escape: Callable[[str], str], mark: str) -> str:
    footnotes = (mark.format(letter) + escape(words) for letter, words in sheet.footnotes.items())
    return " ".join([escape(sheet.note()), *footnotes]).strip()


def _flat(sheet: Sheet, column: Callable[[Sequence[Cell]], list[str]]) -> tuple[list[str], list[list[str]]]:
    """One line of headings, and the rows, with each column of cells as `column` writes it."""
    columns = [column(cells) for cells in zip(*(row for _, row in sheet.rows), strict=True)]
    rows = [[*key, *(Typeset(each[index]) for each in columns)] for index, (key, _) in enumerate(sheet.rows)]
    return [*sheet.stub, *map(", ".join, sheet.headings)], rows
