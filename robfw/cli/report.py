"""`robfw report`, `robfw table` and `robfw figure`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from robfw.cli.options import DEFAULT_FORMAT, DEFAULT_STORE, Format, Store
from robfw.plugin.errors import InputError
from robfw.report.formats import printable

Experiment = Annotated[str | None, typer.Option(help="Only this experiment.")]
PluginFiles = Annotated[list[str] | None, typer.Option(help="A local plugin file with figures of its own.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="FACTOR=VALUES", help="Keep only these, as in data.n=50,100. It may be repeated."),
]
Without = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FACTOR=VALUES", help="Leave these out, as in estimator=kmeans. It may be repeated."
    ),
]
Rename = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=WORDS", help="What to print for a factor, level or quantity. It may be repeated."
    ),
]
Statistic = Annotated[
    str,
    typer.Option(help="Of the replicates: mean, median, a quantile such as 0.9, sd, or calibration."),
]
Efficiency = Annotated[
    str | None, typer.Option(metavar="ESTIMATOR", help="Show this estimator's value over each one's own.")
]
Worst = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FACTOR", help="Show the worst case over it, as in contamination.slope. It may be repeated."
    ),
]
Math = Annotated[bool, typer.Option("--math", help="Set what labels have between $ signs as mathematics.")]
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
    file: PluginFiles = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Write the findings, tables, figures, failures and design as one HTML file that works offline."""
    from robfw.api import Results

    folder = figures or (output.parent / "figures" if format else None)
    Results(store).report(
        output,
        experiment=experiment,
        figures=folder,
        formats=format or ["pdf"],
        plugins=file or [],
        quiet=quiet,
    )
    print(f"Wrote {output}" + (f", and its figures in {folder}." if folder else "."), file=sys.stderr)


def table(
    quantity: Annotated[str, typer.Argument(help="Such as adjusted_rand, or fit_seconds.")],
    rows: Annotated[list[str] | None, typer.Option(help=_FACTOR)] = None,
    columns: Annotated[list[str] | None, typer.Option(help="The same; by default, estimator.")] = None,
    where: Where = None,
    without: Without = None,
    rename: Rename = None,
    statistic: Statistic = "mean",
    efficiency: Efficiency = None,
    worst: Worst = None,
    math: Math = False,
    digits: Annotated[int | None, typer.Option(help="Decimals; by default they suit the errors.")] = None,
    errors: Annotated[bool, typer.Option(help="Put each standard error beside its mean.")] = True,
    bold: Annotated[bool, typer.Option(help="Mark the best estimators.")] = True,
    notes: Annotated[bool, typer.Option(help="Explain the table in a note below it.")] = True,
    store: Store = DEFAULT_STORE,
    experiment: Experiment = None,
    measure: Annotated[str | None, typer.Option(help="Only this measure.")] = None,
    format: Format = DEFAULT_FORMAT,
) -> None:
    """Print a quantity's means or other statistics with their Monte Carlo errors, and mark the best."""
    from robfw.api import Results

    made = Results(store).table(
        quantity,
        **_choices(where, without, rename, rows=rows, columns=columns, worst=worst),
        statistic=statistic,
        efficiency=efficiency,
        math=math,
        digits=digits,
        errors=errors,
        bold=bold,
        notes=notes,
        experiment=experiment,
        measure=measure,
    )
    if made.notice:
        print(made.notice, file=sys.stderr)
    sys.stdout.write(str(made) if format == DEFAULT_FORMAT else getattr(made, f"to_{format}")())


def figure(
    name: Annotated[
        str | None, typer.Argument(help="A figure's name, or a quantity. Without one, the names are listed.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="For a quantity: a varied setting, such as contamination.fraction.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A .pdf, .svg or .png file. By default, the figure's name with .pdf.")
    ] = None,
    width: Annotated[
        str, typer.Option(help="column (84mm), page (174mm), or a length in mm, cm, in or pt.")
    ] = "column",
    height: Annotated[str | None, typer.Option(help="A length. By default it suits the panels.")] = None,
    shared: Annotated[bool, typer.Option(help="Give a quantity's panels one vertical scale.")] = True,
    scale: Annotated[str, typer.Option(help="Of a quantity: linear, log, symlog or auto.")] = "linear",
    x_scale: Annotated[str, typer.Option(help="The same, of the setting that it is against.")] = "linear",
    rows: Annotated[list[str] | None, typer.Option(help="A factor down a grid of panels.")] = None,
    columns: Annotated[list[str] | None, typer.Option(help="A factor across it.")] = None,
    where: Where = None,
    without: Without = None,
    rename: Rename = None,
    statistic: Statistic = "mean",
    efficiency: Efficiency = None,
    worst: Worst = None,
    math: Math = False,
    store: Store = DEFAULT_STORE,
    experiment: Experiment = None,
    file: PluginFiles = None,
) -> None:
    """Save one figure at the size at which it will be printed, and print its caption."""
    from robfw.api import Results

    results = Results(store)
    if name is None:
        print(*results.figure_names(experiment=experiment, plugins=file or []), sep="\n")
        return
    drawing = results.figure(
        name,
        against=against,
        **_choices(where, without, rename, rows=rows, columns=columns, worst=worst),
        statistic=statistic,
        efficiency=efficiency,
        math=math,
        scale=scale,
        x_scale=x_scale,
        width=width,
        height=height,
        shared=shared,
        experiment=experiment,
        plugins=file or [],
    )
    drawing.save(output := output or Path(f"{drawing.name}.pdf"))
    print(printable(drawing.caption))
    print(f"Wrote {output}.", file=sys.stderr)


def _values_by_name(option: str, pairs: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs or []:
        # A level's name may have = within its brackets.
        if not (match := re.fullmatch(r"([^=(]+(?:\(.*?\))*[^=(]*)=(.*)", pair, re.DOTALL)):
            raise InputError(f"{option} takes a name, = and a value, not {pair!r}")
        values.setdefault(match[1].strip(), []).append(match[2].strip())
    return values


def _choices(where: Where, without: Without, rename: Rename, **factors: list[str] | None) -> dict[str, Any]:
    return {
        **{
            key: [each.strip() for text in given or [] for each in text.split(",")]
            for key, given in factors.items()
        },
        "where": _values_by_name("--where", where),
        "without": _values_by_name("--without", without),
        "rename": {name: words[-1] for name, words in _values_by_name("--rename", rename).items()},
    }
