"""The command line, with a module for each command.

A command imports what it needs inside its function, so that the others start quickly.
"""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from robfw.cli.manage import experiments, prune, remove
from robfw.cli.plugins import plugins
from robfw.cli.query import query
from robfw.cli.replay import replay
from robfw.cli.run import run
from robfw.plugin.errors import InputError
from robfw.runner.errors import RunError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in run, query, replay, experiments, remove, prune, plugins:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"robfw {version('robfw')}")
        raise typer.Exit


@app.callback()
def robfw(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """How much bad data breaks a clustering method, and what its robustness costs."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    try:
        app(prog_name="robfw")
    except (InputError, RunError) as error:
        print(f"robfw: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
