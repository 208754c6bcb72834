"""The store's private tables. Any change here needs a new FORMAT and a migration."""

from typing import Any

from sqlalchemy import Boolean, Column, Float, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 3
APPLICATION_ID = 0x726F6266  # "robf"
FAILED = ("error", "timeout", "crash")
INDICES = 3  # of a quantity that have columns, which is enough for scatter[j,d,e]

metadata = MetaData()
Columns = list[Column[Any]]


def _table(name: str, *groups: Columns) -> Table:
    """One whose key has several columns is stored in that key's order, which spares it an index."""
    columns = [column for group in groups for column in group]
    has_simple_key = sum(column.primary_key for column in columns) == 1
    return Table(f"robfw_{name}", metadata, *columns, sqlite_with_rowid=has_simple_key)


def _key(kind: Any, *names: str) -> Columns:
    return [Column(name, kind, primary_key=True) for name in names]


def _required(kind: Any, *names: str, **options: Any) -> Columns:
    return [Column(name, kind, nullable=False, **options) for name in names]


def _optional(kind: Any, *names: str) -> Columns:
    return [Column(name, kind) for name in names]


def _reference(
    name: str, table: str, *, key: bool = False, nullable: bool = False, index: bool = False
) -> Columns:
    target = ForeignKey(f"robfw_{table}.id")
    return [Column(name, Integer, target, primary_key=key, nullable=nullable, index=index)]


def _of_run(name: str, *groups: Columns) -> Table:
    return _table(name, _reference("run_id", "runs", key=True), *groups)


def _of_cell(name: str, *groups: Columns) -> Table:
    return _table(name, _reference("cell_id", "cells", key=True), *groups)


def _of_experiment(name: str, *groups: Columns) -> Table:
    return _table(name, _key(Integer, "id"), _required(Integer, "experiment_id", index=True), *groups)


# Provenance. Nothing here is ever rewritten, except that a run gets its finishing time.

blobs = _table("blobs", _key(Text, "hash"), _required(LargeBinary, "content"))
runs = _table(
    "runs",
    _key(Integer, "id"),
    _required(Text, "experiment"),
    _required(Text, "path"),  # from the store's folder; all other paths are from the file's
    _required(Text, "text"),
    _required(Text, "sources"),  # JSON: the local code, with each text by its blob's hash, and any shard
    _required(Text, "files"),  # JSON: data file's path -> blob's hash
    _required(Text, "versions"),  # JSON: package -> version
    _required(Text, "started"),
    _optional(Text, "finished"),
)
origins = _of_run(
    "origins",
    _required(Text, "folder"),  # the tag by which its user knows the experiment's folder
    _optional(Text, "signature"),  # its user's, of all that a replay would take from the store
)
# What a data source, named by its level, gave to keep in place of a file
excerpts = _of_run("excerpts", _key(Text, "data", "path"), _required(Text, "blob"))

# Identity: see history.py, environment.py and probes.py in identity/.

revisions = _of_run("revisions", _key(Text, "plugin", "token", "fingerprint"))
# One that changed during its run has two rows, so that its revision never fits again.
inputs = _of_run("inputs", _key(Text, "plugin", "token", "kind", "name", "hash"))
# How often `--recompute` has named a plugin or level, which is part of its identity
recomputed = _table("recomputed", _key(Text, "subject"), _required(Integer, "times"))
environments = _table("environments", _key(Text, "hash"), _required(Text, "description"))  # as JSON
probes = _table(
    "probes",
    _key(Text, "stem", "variant", "context", "step"),
    _reference("run_id", "runs", key=True),
    _required(Integer, "replicate"),
    _required(Text, "given", "made", "environment"),
    _required(Float, "seconds"),
    _required(Integer, "since"),
)
# Each level's at its experiment's last run, if it has had several
variants = _table("variants", _key(Text, "experiment", "stem"), _required(Text, "variant"))

# Results. A cell holds those of one measure of one combination, under the hash of all that determines them.
# Experiments share cells, and an edit deletes none.

cells = _table(
    "cells",
    _key(Integer, "id"),
    _required(Text, "hash", unique=True),
    _required(Text, "combination_hash", index=True),
    _reference("combines_id", "cells", nullable=True, index=True),  # the rows behind an aggregate's result
)
outcomes = _of_cell(
    "outcomes",
    _key(Integer, "replicate"),  # -1 for a combination as a whole
    _required(Text, "status"),
    _reference("run_id", "runs"),
    _optional(Integer, "n"),
    _required(Float, "seconds"),  # of the whole trial
    _optional(Text, "details", "message", "traceback"),
    _optional(Float, "fit_seconds"),
)
quantities = _table("quantities", _key(Integer, "id"), _required(Text, "name", unique=True))
quantity_parts = _table(  # see quantities.py
    "quantity_parts",
    _reference("quantity_id", "quantities", key=True),
    _required(Text, "name"),
    _optional(Integer, *(f"index_{place + 1}" for place in range(INDICES))),
    _optional(Text, "parameter", "parameter_name", "other"),
)
values = _of_cell(
    "values",
    _key(Integer, "replicate"),
    _reference("quantity_id", "quantities", key=True),
    _optional(Float, "value"),
)
# Of each replicate to an aggregate's result
contributions = _of_cell("contributions", _key(Integer, "replicate"), _optional(Float, "value"))
# Each that a contamination was seen to have, if it declares none
modes = _of_cell("modes", _key(Text, "mode"))
trial_warnings = _of_cell("warnings", _key(Integer, "replicate"), _key(Text, "message"))
# Replicates that a run could not use as the reference fit, which a replay must avoid too
lethal = _table(
    "lethal",
    _key(Text, "combination_hash"),
    _reference("run_id", "runs", key=True),
    _key(Integer, "replicate"),
)

# What `summary` reads: counts and statistics of a cell's first `span` replicates.

tallies = _of_cell(
    "tallies",
    _key(Integer, "span"),
    _required(Boolean, "outdated", index=True),
    _optional(Integer, "n"),
    _required(Integer, "succeeded", "failed", "skipped"),
)
statistics = _of_cell(
    "statistics",
    _key(Integer, "span"),
    _reference("quantity_id", "quantities", key=True),
    _required(Integer, "defined"),
    _optional(Float, "mean", "sd", "mcse", "median"),
)

# Each experiment's current design, which gives the cells their names. Ids follow the file's order.

experiments = _table(
    "experiments",
    _key(Integer, "id"),
    _required(Text, "name", unique=True),
    _required(Text, "seed"),  # it may not fit 64 bits
    _optional(Text, "baseline"),  # an estimator level's name
)
levels = _of_experiment(
    "levels",
    _required(Text, "kind", "name", "label", "plugin"),
    _required(Text, "params"),  # JSON, with files by path
    _required(Text, "settings"),  # JSON, with files by content
    _required(Text, "fingerprint"),
    _optional(Integer, "n"),  # a data source's rows, if it declares them
    _optional(Integer, "origin"),  # the plugin's `Origin`
    _optional(Text, "varied"),  # JSON: the settings in its name, each with its value's short name or null
    _optional(Text, "quantities"),  # JSON: a measure's `declared_quantities`
    _optional(Text, "columns"),  # JSON: see plugin/naming.py
)
declarations = _table(  # a measure's `Declaration`, or a contamination's mode
    "declarations",
    _reference("level_id", "levels", key=True),
    _optional(Text, "role", "criterion"),
    _required(Integer, "components"),
    _optional(Integer, "cluster"),
    _optional(Text, "setting"),
    _required(Boolean, "descending"),
    _optional(Text, "mode"),
)
slots = _of_experiment(
    "slots",
    _required(Integer, "data_id", "contamination_id", "estimator_id", "measure_id"),
    _required(Text, "combination_hash"),
    _reference("cell_id", "cells", index=True),
    _reference("collected_id", "cells", nullable=True, index=True),
    _required(Boolean, "once"),  # whether the cell's result is of the whole combination
    _required(Integer, "span"),  # how many replicates the views show
)
goals = _of_experiment(
    "goals",
    _required(Integer, "slot_id", index=True),
    _required(Text, "quantity"),
    _required(Float, "target"),
    _required(Text, "status"),
)
# Every cell that an experiment has ever shown, which tells whose the stale ones are
uses = _of_cell("uses", _key(Integer, "experiment_id"))
# Kept here so that those of local plugin files can be asked for by name
queries = _table("queries", _key(Text, "name"), _required(Text, "sql"), _optional(Integer, "origin"))
views = _table("views", _key(Text, "name"), _required(Text, "sql"))  # as we made them, unlike users' own
