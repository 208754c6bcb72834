"""The command line, with a module for each command.

A command imports what it needs inside its function, so that the others start quickly.
"""

import contextlib
import errno
import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from robfw.cli.check import check
from robfw.cli.manage import experiments, merge, prune, query, remove
from robfw.cli.new import new
from robfw.cli.plugins import plugins
from robfw.cli.replay import replay
from robfw.cli.report import figure, report, table
from robfw.cli.run import run
from robfw.plugin.errors import NO_ROOM, InputError, RunError
from robfw.registry.registry import Registry

_OBJECTS_PER_COLLECTION = 20_000  # at Python's 700, imports spend a sixth of their time collecting garbage
_COMMANDS = {
    each.__name__: each
    for each in (run, merge, query, table, figure, report, replay, experiments, remove, prune, plugins, check)
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"robfw {version('robfw')}")
        raise typer.Exit


def robfw(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """How much bad data breaks an estimator, and what its robustness costs."""


def application(wanted: str = "") -> typer.Typer:
    """Plugins' commands are looked for only if the one wanted is not among ours."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(robfw)
    app.add_typer(new, name="new")
    for command in _COMMANDS.values():
        app.command()(command)
    if wanted not in (*_COMMANDS, "new", "--version"):
        for name, function in Registry().functions("command").items():
            try:
                if name in (*_COMMANDS, "new"):
                    raise InputError("robfw has a command of that name")
                alone = typer.Typer()
                alone.command()(function)
                typer.main.get_command(alone)  # raises if Typer cannot make options of its parameters
            except Exception as error:
                print(f"robfw: a plugin's command {name!r} is left out: {error}", file=sys.stderr)
            else:
                app.command(name)(function)
    return app


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file in its code page. A label may not fit a terminal's encoding.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        try:
            application("".join(sys.argv[1:2]))(prog_name="robfw")
        finally:
            sys.stdout.flush()  # at exit it would be too late to say why it failed
    except (InputError, RunError) as error:
        print(f"robfw: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno not in (*NO_ROOM, errno.EPIPE):
            raise
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try again at exit
        if error.errno != errno.EPIPE:  # a reader such as `head` may stop when it likes
            print(f"robfw: cannot write {error.filename or 'the output'}: {error.strerror}", file=sys.stderr)
        sys.exit(1)
