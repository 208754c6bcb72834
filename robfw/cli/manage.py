"""`robfw experiments`, `robfw remove` and `robfw prune`."""

import sys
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


def remove(
    experiment: Annotated[str, typer.Argument(help="The experiment's name.")],
    store: Store = DEFAULT_STORE,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Delete an experiment from the store, with the results that no other experiment has used."""
    from robfw.store.removal import remove_experiment
    from robfw.terminal.overview import counted

    def what(count: int) -> str:
        return f"the experiment {experiment!r} and {counted(count, 'result')} from {store}"

    count = remove_experiment(store, experiment, lambda count: _confirm(what(count), yes, dry_run))
    if not dry_run:
        print(f"Deleted {what(count)}.", file=sys.stderr)


def prune(
    experiment: Annotated[str | None, typer.Argument(help="Only this experiment's; by default, all.")] = None,
    store: Store = DEFAULT_STORE,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Delete the results that an edit or fewer replicates took out of the views, and earlier runs' files."""
    from robfw.store.removal import prune as prune_store
    from robfw.terminal.overview import counted

    def what(count: int) -> str:
        return f"{counted(count, 'stale result')} from {store}"

    count = prune_store(store, experiment, lambda count: _confirm(what(count), yes or not count, dry_run))
    if not dry_run:
        print(f"Deleted {what(count)}.", file=sys.stderr)


def _confirm(what: str, yes: bool, dry_run: bool) -> bool:
    if dry_run:
        print(f"This would delete {what}.")
        return False
    if not yes and not sys.stdin.isatty():
        raise InputError(f"this would delete {what}, for good. Add --yes to do so.")
    return yes or typer.confirm(f"Delete {what}? This cannot be undone.", abort=True, err=True)
