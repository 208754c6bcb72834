"""`robfw run`."""

import contextlib
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from robfw.plugin.errors import RunError

_KEPT = "Finished work is stored, and the same command carries on."


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> None:
    raise _Terminated


def run(
    file: Annotated[Path, typer.Argument(help="The experiment file, in TOML.")],
    store: Annotated[
        Path | None,
        typer.Option(help="The SQLite file of results: results.sqlite, or for a part results-2-of-5.sqlite."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="PART/PARTS", help="Compute one part, such as 2/5, to merge later.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(help="Worker processes; by default, one for each core.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and show the work to do.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")] = False,
    recompute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compute this plugin, label or level anew. It may be repeated."),
    ] = None,
) -> None:
    """Compute what the store lacks of an experiment, and print the headline comparison."""
    from robfw.study import Study
    from robfw.terminal.headline import headline

    with contextlib.redirect_stdout(sys.stderr):  # a plugin file may print
        study = Study(file, store, shard=shard, retry_failed=retry_failed, recompute=recompute or ())
    if dry_run:
        sys.stdout.write(study.dry_run())
        return
    handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        study.run(jobs=jobs, scheduler=scheduler)
    except KeyboardInterrupt as error:
        is_terminated = isinstance(error, _Terminated)
        print(f"{'Terminated' if is_terminated else 'Interrupted'}. {_KEPT}", file=sys.stderr)
        raise typer.Exit(128 + (signal.SIGTERM if is_terminated else signal.SIGINT)) from None
    except RunError as error:
        raise RunError(f"{error} {_KEPT}") from error
    finally:
        signal.signal(signal.SIGTERM, handler)
    if not study.shard:  # a part's means would pass for the study's
        print(file=sys.stderr)
        sys.stdout.write(headline(study.design, study.store))
