"""The command itself. It loads the heavy libraries only when it is run."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import robfw
from robfw_builtin.audit.settings import MAX_K, Settings


class Scale(StrEnum):
    within = "within"
    mad = "mad"
    sd = "sd"
    none = "none"


def audit(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A CSV file, text table, workbook, Stata or Parquet file.")
    ],
    formula: Annotated[
        str | None, typer.Option(help='Audit this regression, such as "y ~ x + C(region)", and not clusters.')
    ] = None,
    term: Annotated[
        list[str] | None, typer.Option(help="A term to audit, which may be repeated; by default, the first.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="The regression's; by default, least_squares.")] = None,
    errors: Annotated[str | None, typer.Option(help="Its standard errors: auto, sandwich, hc1, hc3.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A column of groups, to cluster them by.")] = None,
    weights: Annotated[str | None, typer.Option(help="A column of weights for the regression.")] = None,
    by: Annotated[str | None, typer.Option(help="A column whose groups are deleted whole.")] = None,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, max=MAX_K, help="The number of clusters, up to 30; by default, chosen."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(help="Those to cluster, with commas between; by default, all measurements."),
    ] = None,
    log: Annotated[
        list[str] | None, typer.Option(help="Columns to take logs of; by default, strongly skewed ones.")
    ] = None,
    no_log: Annotated[bool, typer.Option("--no-log", help="Cluster every column as it is.")] = False,
    scale: Annotated[
        Scale, typer.Option(help="What the other methods divide each column by.")
    ] = Scale.within,
    alpha: Annotated[
        float | None,
        typer.Option(min=0, max=0.5, help="The share that they trim; by default, that of outliers."),
    ] = None,
    drop_missing: Annotated[bool, typer.Option("--drop-missing", help="Leave out rows with gaps.")] = False,
    output: Annotated[Path | None, typer.Option(help="The folder to write; by default DATA_audit.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, if several hold numbers.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Of a text file, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    separator: Annotated[str | None, typer.Option(help="Between fields, if the file is ambiguous.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, likewise.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether the first row has names, likewise.")] = None,
    searches: Annotated[
        bool, typer.Option(help="Whether to test the clusters or prove a count, which is the slow part.")
    ] = True,
    budget: Annotated[
        int | None,
        typer.Option(min=1, help="Fits for each search; by default, fewer for larger data."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="For the searches.")] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes; by default, one for each core.")
    ] = None,
) -> None:
    """Say how far your data's clusters, or a regression's findings, can be trusted."""
    from robfw_builtin.audit import folders, reading, require_one_subject
    from robfw_builtin.audit.labelled import labelled_file

    of_clusters: dict[str, Any] = {"-k": k, "--columns": columns, "--log": log, "--no-log": no_log or None}
    of_clusters |= {"--scale": None if scale is Scale.within else scale, "--alpha": alpha, "--budget": budget}
    of_terms: dict[str, Any] = {"term": term, "method": method, "errors": errors, "by": by}
    of_model = of_terms | {"cluster": cluster, "weights": weights}
    require_one_subject(formula, of_clusters, {f"--{key}": each for key, each in of_model.items()})
    layout: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "separator": separator}
    layout |= {"decimal": decimal, "header": header}
    file = Path(data).expanduser()

    def folder_for(*subject: str) -> folders.Folder:
        if output:
            return folders.Folder(output, file, sheet, *subject)
        return folders.Folder.beside(file, sheet, *subject)

    if formula is not None:
        from robfw_builtin.audit.regression.steps import SUBJECT, audit_regression

        model, cells, mark = reading.read_model(data, layout, formula, cluster, weights, by)
        audit_regression(
            model,
            reading.title_of(data, sheet),
            cells.row_word,
            folder := folder_for(SUBJECT),
            lambda added: labelled_file(cells, mark, model.terms.rows, added),
            prove=searches,
            seed=seed,
            **of_terms,
        )
        print(f"Wrote {folders.REPORT} and {folders.ROWS} in {folder.path}.", file=sys.stderr)
        return

    from robfw_builtin.audit.steps import run_audit
    from robfw_builtin.data.csv_source import read_table

    if log and no_log:
        raise robfw.InputError("--log and --no-log contradict each other. Keep one.")
    logged = [] if no_log else _names(log)
    settings = Settings.of(
        k=k,
        log=logged,
        scale=scale.value,
        alpha=alpha,
        searches=searches,
        budget=budget,
        seed=seed,
        jobs=jobs,
    )
    layout |= {"columns": _names(columns), "missing": "drop" if drop_missing else None}
    source, left_out = reading.data_source(
        data, {key: each for key, each in layout.items() if each is not None}
    )
    table, folder = read_table(source), folder_for()
    result = run_audit(
        reading.measurements(source, table, left_out),
        settings,
        folder,
        labelled=lambda findings, _: labelled_file(
            table.sheet, table.decimal, table.rows, findings.row_labels()
        ),
        quiet=False,
    )
    if text := result.breaking_points():
        print(f"\n{text}\n")
    print(
        f"Wrote {folders.REPORT}, {folders.ROWS} and {folders.EXPERIMENT} in {folder.path}.", file=sys.stderr
    )


def _names(given: list[str] | None) -> list[str] | None:
    """From one option with commas between, or from several."""
    return given[0].split(",") if given and len(given) == 1 else given or None
