"""Refusing to run code that someone else may have put in a store."""

from robfw.definition.load import parse_experiment
from robfw.definition.path_settings import path_types
from robfw.plugin.errors import InputError
from robfw.store.provenance import StoredRun


def require_no_code(run: StoredRun, *, edited: bool) -> None:
    """Raise unless the run needs only installed plugins, and gives them no file that they might run."""
    code = [str(run.path)] if edited else list(run.local.files)
    if not code and not run.local.folders:
        tables = parse_experiment(run.path, run.text, run.local).tables.values()
        plugins = dict.fromkeys(table.plugin for each in tables for table in each)
        code = [
            f"the files of {each.name}" for each in plugins if path_types(each) and not each.files_are_data
        ]
        if not code:
            return
    raise InputError(
        f"this would run code that the store chooses ({', '.join(code)}), and nothing shows that it is "
        "your own. If you trust its author, add --trust, or trust=True in Python."
    )
