"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from robfw.report.formats import FORMATS

Store = Annotated[Path, typer.Option(help="The SQLite file of results.")]
DEFAULT_STORE = Path("results.sqlite")

FormatName = StrEnum("FormatName", list(FORMATS))  # type: ignore[misc]
Format = Annotated[FormatName, typer.Option(help="How to print the rows.")]
DEFAULT_FORMAT = FormatName["table"]
