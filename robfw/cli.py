"""The command line. Each command imports what it needs, so that the others start quickly."""

import contextlib
import io
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from robfw.plugin.errors import InputError
from robfw.report.formats import FORMATS

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Format = StrEnum("Format", list(FORMATS))  # type: ignore[misc]
Store = Annotated[Path, typer.Option(help="The SQLite file of results.")]
DEFAULT_STORE = Path("results.sqlite")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"robfw {version('robfw')}")
        raise typer.Exit


@app.callback()
def robfw(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """How much bad data breaks a clustering method, and what its robustness costs."""


@app.command()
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


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL|FILE|NAME", help="SQL, a .sql file or a named query.")],
    store: Store = DEFAULT_STORE,
    format: Annotated[Format, typer.Option(help="How to print the rows.")] = Format["table"],
) -> None:
    """Read the store with SQL. Start from the views results, summary, failures and breakdown."""
    from robfw.store.query import resolve_query, run_query

    sys.stdout.write(FORMATS[format](*run_query(store, resolve_query(store, sql))))


@app.command()
def plugins(
    name: Annotated[str | None, typer.Argument(help="A plugin to explain in full.")] = None,
    file: Annotated[list[str] | None, typer.Option(help="A local plugin file to include.")] = None,
) -> None:
    """List the plugins with their settings."""
    from robfw.registry.local import read_local_code
    from robfw.registry.registry import Registry
    from robfw.report.catalogue import describe_plugin, list_plugins

    registry = Registry(read_local_code(file or [], Path()))
    sys.stdout.write(describe_plugin(registry, name) if name else list_plugins(registry))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    try:
        app(prog_name="robfw")
    except InputError as error:
        print(f"robfw: {error}", file=sys.stderr)
        sys.exit(2)
