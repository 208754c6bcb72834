"""`robfw report` and `robfw table`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from robfw.cli.options import DEFAULT_FORMAT, DEFAULT_STORE, Format, Store
from robfw.report.formats import FORMATS

Experiment = Annotated[str | None, typer.Option(help="Only this experiment.")]
_FACTOR = (
    "data, contamination, estimator, measure, n, or a setting such as estimator.alpha. It may be repeated."
)


def report(
    store: Store = DEFAULT_STORE,
    output: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    experiment: Experiment = None,
    figures: Annotated[Path | None, typer.Option(help="A folder to save each figure in too.")] = None,
    format: Annotated[
        list[str] | None,
        typer.Option(help="Of the saved figures: pdf (default), svg or png. It may be repeated."),
    ] = None,
    file: Annotated[
        list[str] | None, typer.Option(help="A local plugin file with figures of its own.")
    ] = None,
) -> None:
    """Write the design, failures, tables and figures as one HTML file that works offline."""
    from robfw.api import Results

    folder = figures or (output.parent / "figures" if format else None)
    Results(store).report(
        output, experiment=experiment, figures=folder, formats=format or ["pdf"], plugins=file or []
    )
    print(f"Wrote {output}" + (f", and its figures in {folder}." if folder else "."), file=sys.stderr)


def table(
    quantity: Annotated[str, typer.Argument(help="Such as adjusted_rand.")],
    rows: Annotated[list[str] | None, typer.Option(help=_FACTOR)] = None,
    columns: Annotated[list[str] | None, typer.Option(help="The same; by default, estimator.")] = None,
    store: Store = DEFAULT_STORE,
    experiment: Experiment = None,
    measure: Annotated[str | None, typer.Option(help="Only this measure.")] = None,
    format: Format = DEFAULT_FORMAT,
) -> None:
    """Print a quantity's means with their Monte Carlo standard errors, in the file's order."""
    from robfw.report import pivot

    down, across = (
        [each.strip() for given in side or [] for each in given.split(",")] for side in (rows, columns)
    )
    across = across or ([] if "estimator" in down else ["estimator"])
    made, stored = pivot.table(store, quantity, down, across, experiment, measure)
    if stored.progress["state"] != "finished":
        print(
            "The run is {state}: this table has {done:,} of its {trials:,} trials.".format(**stored.progress),
            file=sys.stderr,
        )
    sys.stdout.write(FORMATS[format](*(made.as_numbers() if format in ("csv", "json") else made.as_text())))
