"""`robfw query`."""

import sys
from typing import Annotated

import typer

from robfw.cli.options import DEFAULT_FORMAT, DEFAULT_STORE, Format, Store
from robfw.report.formats import FORMATS


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL|FILE|NAME", help="SQL, a .sql file or a named query.")],
    store: Store = DEFAULT_STORE,
    format: Format = DEFAULT_FORMAT,
) -> None:
    """Read the store with SQL. Start from the views results, summary, failures and breakdown."""
    from robfw.store.query import resolve_query, run_query

    sys.stdout.write(FORMATS[format](*run_query(store, resolve_query(store, sql))))
