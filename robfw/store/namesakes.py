"""Telling another file with an experiment's name from the same file, edited or moved."""

import contextlib
import tomllib
from pathlib import Path

from sqlalchemy import Connection

from robfw.definition.built import BUILT_PATH
from robfw.design.design import Design
from robfw.plugin.errors import InputError
from robfw.store.provenance import last_run, places_of, shard_of

_COMBINATIONS = """SELECT DISTINCT s.combination_hash, d.name, c.name, e.name
FROM robfw_slots AS s JOIN robfw_experiments AS x ON x.id = s.experiment_id
JOIN robfw_levels AS d ON d.id = s.data_id JOIN robfw_levels AS c ON c.id = s.contamination_id
JOIN robfw_levels AS e ON e.id = s.estimator_id WHERE x.name = ?"""


def refuse_namesake(connection: Connection, design: Design, store: Path) -> None:
    """A namesake would make all the other file's results stale, and `prune` would then delete them."""
    experiment = design.experiment
    if not (run := last_run(connection, experiment.name)):
        return
    places = places_of(connection, run, store)
    own = experiment.files.folder / experiment.path.name
    both_built = experiment.path == BUILT_PATH and places[0].name == BUILT_PATH.name
    if both_built or own.resolve() in (each.resolve() for each in places):
        return
    other = next((each for each in places if _name_in(each) == experiment.name), None)
    stored = connection.exec_driver_sql(_COMBINATIONS, (experiment.name,)).all()
    if shard_of(run) and {key for key, *_ in stored} <= {point.key for point in design.points}:
        return  # parts are run from copies of the file
    if not other:
        known = {each for key, *names in stored for each in (key, tuple(names))}
        in_common = (
            {point.key, tuple(level.name for level in point.levels)} & known for point in design.points
        )
        if not stored or any(in_common):  # the experiment has been removed, or its file moved
            return
    raise InputError(
        f"{experiment.path}: the experiment {experiment.name!r} in {store} is from another file, "
        f'{other or run.path}. Give this one its own name, with name = "..." at the top, or its own store.'
    )


def _name_in(file: Path) -> object:
    """The name of the experiment in this file, if there is one."""
    with contextlib.suppress(ValueError, RecursionError):
        try:
            return tomllib.loads(file.read_text("utf-8-sig")).get("name", file.stem)
        except OSError:
            return None
    return file.stem  # it is in the middle of an edit
