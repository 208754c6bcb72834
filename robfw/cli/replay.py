"""`robfw replay`."""

import contextlib
import faulthandler
import sys
from pathlib import Path
from typing import Annotated

import typer

from robfw.cli.options import DEFAULT_FORMAT, DEFAULT_STORE, Format, Store
from robfw.report.formats import FORMATS


def replay(
    trial: Annotated[str, typer.Argument(help="From the column `trial` of `failures` or `results`.")],
    store: Store = DEFAULT_STORE,
    sample: Annotated[Path | None, typer.Option(help="Save the trial's sample in this new CSV file.")] = None,
    debug: Annotated[bool, typer.Option("--debug", "--pdb", help="Open the debugger.")] = False,
    measure: Annotated[str | None, typer.Option(help="Take only this measure.")] = None,
    experiment: Annotated[str | None, typer.Option(help="The experiment, if several have the trial.")] = None,
    edited: Annotated[
        bool, typer.Option("--edited", help="Use the files as they now are on disk, to try a fix.")
    ] = False,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the code in a store that someone else made.")
    ] = False,
    format: Format = DEFAULT_FORMAT,
) -> None:
    """Rerun one trial from the store in the foreground, with the full traceback. Exits 1 if it fails."""
    from robfw.replay.replay import Replay

    faulthandler.enable(2)
    with contextlib.redirect_stdout(sys.stdout if debug else sys.stderr):  # a plugin may print
        replayed = Replay(store, trial, measure=measure, experiment=experiment, edited=edited, trust=trust)
        replayed.run(sample=sample, debug=debug, timed=True)
    if (rows := replayed.rows()).rows:
        sys.stdout.write(FORMATS[format](*rows))
    if any(each.error for each in replayed.measures.values()):
        raise typer.Exit(1)
