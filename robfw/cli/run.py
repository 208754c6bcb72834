"""`robfw run`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from robfw.cli.options import DEFAULT_STORE, Store


def run(
    file: Annotated[Path, typer.Argument(help="The experiment file, in TOML.")],
    store: Store = DEFAULT_STORE,
    jobs: Annotated[int | None, typer.Option(help="Worker processes; by default, one for each core.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and show the work to do.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")] = False,
) -> None:
    """Compute what the store lacks of an experiment, and print the headline comparison."""
    from robfw.report.headline import headline
    from robfw.report.overview import dry_run_text
    from robfw.study import Study

    with contextlib.redirect_stdout(sys.stderr):  # a plugin file may print
        study = Study(file, store, retry_failed=retry_failed)
    if dry_run:
        sys.stdout.write(dry_run_text(study.design, study.plan, study.stale))
        return
    try:
        study.run(jobs=jobs)
    except KeyboardInterrupt:
        print("Interrupted. Finished work is stored, and the same command carries on.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(file=sys.stderr)
    sys.stdout.write(headline(study.design, store))
