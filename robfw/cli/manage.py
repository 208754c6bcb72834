"""`robfw query`, `robfw experiments`, `robfw merge`, `robfw remove` and `robfw prune`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from robfw.cli.options import DEFAULT_FORMAT, DEFAULT_STORE, Format, Store
from robfw.plugin.errors import InputError
from robfw.report.formats import FORMATS

Yes = Annotated[bool, typer.Option("--yes", help="Delete without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")]


def experiments(store: Store = DEFAULT_STORE, format: Format = DEFAULT_FORMAT) -> None:
    """List the store's experiments, with their progress."""
    from robfw.store.contents import list_experiments

    sys.stdout.write(FORMATS[format](*list_experiments(store)))


def merge(
    stores: Annotated[list[Path], typer.Argument(help="The stores to join. They are never changed.")],
    store: Store = DEFAULT_STORE,
) -> None:
    """Join the stores of an experiment's parts, or of several experiments, and say what is still missing."""
    from robfw.store.merge import merge_stores
    from robfw.terminal.overview import merge_lines

    print(*merge_lines(merge_stores(stores, store), store), sep="\n", file=sys.stderr)


def remove(
    experiment: Annotated[str, typer.Argument(help="The experiment's name.")],
    store: Store = DEFAULT_STORE,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Delete an experiment from the store, with the results that no other experiment has used."""
    _delete(store, experiment, yes, dry_run, removing=True)


def prune(
    experiment: Annotated[str | None, typer.Argument(help="Only this experiment's; by default, all.")] = None,
    store: Store = DEFAULT_STORE,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Delete the results that an edit or fewer replicates took out of the views, and earlier runs' files."""
    _delete(store, experiment, yes, dry_run, removing=False)


def _delete(store: Path, name: str | None, yes: bool, dry_run: bool, *, removing: bool) -> None:
    from robfw.store.removal import delete_results
    from robfw.terminal.overview import counted

    def what(count: int) -> str:
        if removing:
            return f"the experiment {name!r} and {counted(count, 'result')} from {store}"
        return f"{counted(count, 'stale result')} from {store}"

    def confirm(count: int) -> bool:
        if dry_run:
            print(f"This would delete {what(count)}.")
            return False
        if yes or not (count or removing):
            return True
        if not sys.stdin.isatty():
            raise InputError(f"this would delete {what(count)}, for good. Add --yes to do so.")
        return typer.confirm(f"Delete {what(count)}? This cannot be undone.", abort=True, err=True)

    count = delete_results(store, name, confirm, removing=removing)
    if not dry_run:
        print(f"Deleted {what(count)}.", file=sys.stderr)


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL|FILE|NAME", help="SQL, a .sql file or a named query.")],
    store: Store = DEFAULT_STORE,
    format: Format = DEFAULT_FORMAT,
) -> None:
    """Read the store with SQL. Start from the views results, summary, failures and breakdown."""
    from robfw.store.query import resolve_query, run_query, with_column_names

    rows = run_query(store, resolve_query(store, sql))
    if format == "table" and sql.isidentifier():  # programs, and a user's own SQL, get the stored names
        rows = with_column_names(store, rows)
    sys.stdout.write(FORMATS[format](*rows))
