"""The command itself."""

import sys
from collections import UserString
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import robfw
from robfw_builtin.audit import experiment, findings, folders, reading, words
from robfw_builtin.data.cells import MINUS, as_number, is_missing
from robfw_builtin.data.csv_source import Table, read_table

_MAX_K = 30


class Scale(StrEnum):
    mad = "mad"
    sd = "sd"
    none = "none"


def audit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A CSV file, text table or workbook.")],
    k: Annotated[int, typer.Option("-k", min=1, max=_MAX_K, help="The number of clusters.")],
    columns: Annotated[
        list[str] | None,
        typer.Option(help="Those to cluster, with commas between; by default, all measurements."),
    ] = None,
    scale: Annotated[Scale, typer.Option(help="What each column is divided by.")] = Scale.mad,
    alpha: Annotated[float, typer.Option(min=0, max=0.5, help="The share of rows to trim.")] = 0.05,
    drop_missing: Annotated[bool, typer.Option("--drop-missing", help="Leave out rows with gaps.")] = False,
    output: Annotated[Path | None, typer.Option(help="The folder to write; by default DATA_audit.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, if several hold numbers.")] = None,
    separator: Annotated[str | None, typer.Option(help="Between fields, if the file is ambiguous.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, likewise.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether the first row has names, likewise.")] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=1, help="Fits for each search; by default, fewer for larger data."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1)] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes; by default, one for each core.")
    ] = None,
) -> None:
    """Say how stable your clusters are, how few added points break each, and which rows are outliers."""
    settings = {
        "columns": columns and (columns[0].split(",") if len(columns) == 1 else columns),
        "scale": scale.value,
        "missing": "drop" if drop_missing else None,
        "sheet": sheet,
        "separator": separator,
        "decimal": decimal,
        "header": header,
    }
    source, left_out = reading.data_source(
        data, {key: each for key, each in settings.items() if each is not None}
    )
    table = read_table(source)
    if len(table.rows) < 3 * k:
        raise robfw.InputError(f"{data} has {len(table.rows)} rows, which is too few to audit {k} clusters")

    folder = output or folders.default_folder(source)
    folders.require_free(folder, source)
    file = folder / folders.EXPERIMENT
    folders.write_experiment(folder, experiment.experiment_text(source, folder, k, alpha, seed, budget))
    results = robfw.run(file, folder / "results.sqlite", jobs=jobs)

    found = findings.clusterings(results, source, experiment.estimator_settings(k, alpha), seed)
    outliers = findings.outliers(table.x, found, alpha)
    text = words.summary(source, table, left_out, found, outliers, alpha)
    sys.stdout.write(text)
    folders.write_rows(folder, _labelled_rows(table, found, outliers))
    results.report(folder / folders.REPORT, experiment=experiment.NAME, summary=text)
    print(f"\nWrote {folders.REPORT}, {folders.ROWS} and {file.name} in {folder}.", file=sys.stderr)


def _labelled_rows(
    table: Table, found: dict[str, findings.Clustering | str], outliers: robfw.Ints | None
) -> str:
    """Every row of the file as it was, with its line and labels after it. A dropped row has no labels."""
    sheet, place = table.sheet, {row: place for place, row in enumerate(table.rows.tolist())}
    added = {
        f"cluster_{name}": each.labels.tolist() for name, each in found.items() if not isinstance(each, str)
    }
    if outliers is not None:
        flagged = set(outliers.tolist())
        added["outlier"] = [int(each in flagged) for each in range(len(place))]

    columns = [_cells(cells, table.decimal) for cells in sheet.columns()]
    rows = [
        [
            *(cells[row] for cells in columns),
            line,
            *(labels[place[row]] if row in place else None for labels in added.values()),
        ]
        for row, line in enumerate(sheet.lines.tolist())
    ]
    names = list(sheet.names)
    for name in "line", *added:
        while name in names:
            name += "_"
        names.append(name)
    return robfw.as_csv(names, rows)


def _cells(cells: tuple[str, ...], decimal: str) -> Sequence[Any]:
    """Every character stays, since a number may be a code, but a column of numbers gets a decimal point."""
    if not all(as_number(cell, decimal) is not None or is_missing(cell) for cell in cells):
        return cells
    pointed = [cell.replace(decimal, ".").replace(MINUS, "-") for cell in cells]
    return [
        UserString(cell) if cell[:1] == "-" and cell[1:] else cell for cell in pointed
    ]  # a minus is no formula
