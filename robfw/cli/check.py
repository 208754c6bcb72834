"""`robfw check`."""

import contextlib
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from robfw.plugin.errors import InputError, suggest


def check(
    plugin: Annotated[
        str, typer.Argument(help="A plugin's name, or a local .py file for all that it offers.")
    ],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. It may be repeated.")
    ] = None,
    file: Annotated[list[str] | None, typer.Option(help="A local plugin file to find the name in.")] = None,
    timeout: Annotated[float, typer.Option(min=0.1, max=1e6, help="Seconds for one check.")] = 60,
) -> None:
    """Test a plugin for shapes, repeatability, untouched input and hard inputs. Exits 1 if it fails."""
    from robfw.registry.configure import configure, show
    from robfw.registry.local import read_local_code
    from robfw.registry.registry import Registry
    from robfw.report.formats import printable
    from robfw.testing import checks_of
    from robfw.testing.isolated import isolated_verdicts

    is_file = plugin.endswith(".py")
    code = read_local_code([plugin] * is_file + (file or []), Path())
    with contextlib.redirect_stdout(sys.stderr):  # a plugin file may print
        registry = Registry(code)
    classes = [cls for cls, provider in registry.listing() if plugin == (provider if is_file else cls.name)]
    if not classes:
        hint = "" if is_file else " " + suggest(plugin, (cls.name for cls, _ in registry.listing()))
        raise InputError(
            f"there is no plugin {'in' if is_file else 'named'} {plugin!r}.{hint}{registry.faults()}"
        )
    given = dict(map(_setting, settings or []))
    known = [key for cls in classes for key in cls.model_fields]
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{plugin} has no setting {unknown[0]!r}. {suggest(unknown[0], known)}")

    subjects = []
    for cls in classes:
        own = {key: value for key, value in given.items() if key in cls.model_fields}
        required = {
            key: value for key, value in cls.examples()[0].items() if cls.model_fields[key].is_required()
        }
        for chosen in [required | own] if own else cls.examples():
            try:
                subjects.append((cls, chosen, [each.name for each in checks_of(configure(cls, chosen))]))
            except InputError as error:
                raise InputError(f"{cls.name}: {error}. Give settings with --set KEY=VALUE.") from None

    counts = {"passed": 0, "noted": 0, "failed": 0}
    for cls, chosen, names in subjects:
        shown = ", ".join(f"{key}={show(value)}" for key, value in chosen.items())
        print(printable(f"{cls.plugin_kind} {cls.name}" + f"({shown})" * bool(shown)))
        for verdict in isolated_verdicts(code, cls.plugin_kind, cls.name, chosen, names, timeout):
            counts[verdict.status] += 1
            status = verdict.status.upper() if verdict.status == "failed" else verdict.status
            print(
                printable(f"  {status:6}  {verdict.check}" + f": {verdict.message}" * bool(verdict.message)),
                flush=True,
            )
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    raise typer.Exit(int(counts["failed"] > 0))


def _setting(text: str) -> tuple[str, Any]:
    """The value is TOML, in which plain words need no quotes."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value
