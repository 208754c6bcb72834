"""Refusing to run code that someone else may have put in a store."""

from collections.abc import Iterator

from robfw.definition.experiment import Table
from robfw.definition.load import parse_experiment
from robfw.definition.path_settings import path_types
from robfw.plugin.errors import InputError
from robfw.plugin.trust import code_marks, settings_with_code
from robfw.store.provenance import StoredRun


def require_no_code(run: StoredRun, *, edited: bool) -> None:
    """Raise unless the run needs only installed plugins, and gives them nothing that they might run.

    No setting is validated, since that is when a plugin imports what one names.
    """
    code = [str(run.path)] if edited else list(run.local.files or run.local.folders)
    if not code:
        tables = parse_experiment(run.path, run.text, run.local).tables.values()
        code = list(dict.fromkeys(what for each in tables for table in each for what in _code_in(table)))
    if code:
        raise InputError(
            f"this would run code that the store chooses ({', '.join(code)}), and nothing shows that it is "
            "your own. If you trust its author, add --trust, or trust=True in Python."
        )


def _code_in(table: Table) -> Iterator[str]:
    plugin = table.plugin
    given = [table.settings, *({key: each.value} for key, values in table.vary.items() for each in values)]
    keys = [key for settings in given for key in settings_with_code(plugin, settings)]
    keys += [key for key in table.link if code_marks(plugin, key)]  # a link can fetch any text
    yield from (f"the setting {key} of {plugin.name}" for key in keys)
    if path_types(plugin) and not plugin.files_are_data:
        yield f"the files of {plugin.name}"
