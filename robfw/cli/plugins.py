"""`robfw plugins`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def plugins(
    name: Annotated[str | None, typer.Argument(help="A plugin to explain in full.")] = None,
    file: Annotated[list[str] | None, typer.Option(help="A local plugin file to include.")] = None,
) -> None:
    """List the plugins with their settings."""
    from robfw.registry.local import read_local_code
    from robfw.registry.registry import Registry
    from robfw.terminal.catalogue import describe_plugin, list_plugins

    registry = Registry(read_local_code(file or [], Path()))
    sys.stdout.write(describe_plugin(registry, name) if name else list_plugins(registry))
