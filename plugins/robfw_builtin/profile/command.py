"""The command itself."""

import re
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

import robfw
from robfw_builtin import profile as profiles


def profile(
    estimator: Annotated[
        str,
        typer.Argument(
            help="A name, a plugin file, a function as in mine.py:fit, or an earlier profile.toml."
        ),
    ],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. It may be repeated.")
    ] = None,
    problem: Annotated[
        str | None, typer.Option(help="A function's; by default location, or with X and y regression.")
    ] = None,
    columns: Annotated[int | None, typer.Option(min=1, help="Of the model, with any response.")] = None,
    data: Annotated[str | None, typer.Option(help="A data source, in place of the usual model.")] = None,
    output: Annotated[Path | None, typer.Option(help="The folder to write; by default NAME_profile.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes; by default, one for each core.")
    ] = None,
) -> None:
    """Put an estimator's breakdown, efficiency, influence and maximum bias beside the built-ins'."""
    given = _parsed(settings or []) | ({"problem": problem} if problem else {})
    found = profiles.profile(estimator, given, columns=columns, data=data, output=output, jobs=jobs)
    print(f"\n{found!r}\n")
    print(f"Wrote the page profile.html in {found.folder}, beside its experiment file.", file=sys.stderr)


def _parsed(settings: list[str]) -> dict[str, Any]:
    """Each is a line of TOML, such as params.axis=0, in which words and paths need no quotes."""
    quoted = (
        re.sub(r"=\s*(?!(?:true|false|inf)$)([A-Za-z_~/][^']*)$", r"='\1'", each, count=1)
        if "{" not in each
        else each
        for each in settings
    )
    try:
        return tomllib.loads("\n".join(quoted))
    except tomllib.TOMLDecodeError:
        raise robfw.InputError(
            f"--set takes KEY=VALUE, once for each key, and not {' '.join(settings)}"
        ) from None
