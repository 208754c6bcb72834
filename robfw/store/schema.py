"""The store's private tables. Any change here needs a new FORMAT and a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT = 3
APPLICATION_ID = 0x726F6266  # "robf"
FAILED = ("error", "timeout", "crash")
INDICES = 3  # of a quantity that have columns, which is enough for scatter[j,d,e]

metadata = MetaData()


def _reference(
    name: str, table: str, *, key: bool = False, nullable: bool = False, index: bool = False
) -> Column[int]:
    target = ForeignKey(f"robfw_{table}.id")
    return Column(name, Integer, target, primary_key=key, nullable=nullable, index=index)


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


# Provenance. Nothing here is ever rewritten, except that a run gets its finishing time.

blobs = Table(
    "robfw_blobs",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
runs = Table(
    "robfw_runs",
    metadata,
    _id(),
    Column("experiment", Text, nullable=False),
    Column("path", Text, nullable=False),  # from the store's folder; all other paths are from the file's
    Column("text", Text, nullable=False),
    Column("sources", Text, nullable=False),  # JSON: the local code, with each text by its blob's hash
    Column("files", Text, nullable=False),  # JSON: data file's path -> blob's hash
    Column("versions", Text, nullable=False),  # JSON: package -> version
    Column("started", Text, nullable=False),
    Column("finished", Text),
)
origins = Table(
    "robfw_origins",
    metadata,
    _reference("run_id", "runs", key=True),
    Column("folder", Text, nullable=False),  # the tag by which its user knows the experiment's folder
    Column("signature", Text),  # its user's, of all that a replay would take from the store
)
excerpts = Table(  # what a data source gave to keep in place of a file
    "robfw_excerpts",
    metadata,
    _reference("run_id", "runs", key=True),
    Column("data", Text, primary_key=True),  # the level's name
    Column("path", Text, primary_key=True),
    Column("blob", Text, nullable=False),
    sqlite_with_rowid=False,
)
revisions = Table(  # see identity/history.py
    "robfw_revisions",
    metadata,
    _reference("run_id", "runs", key=True),
    *(Column(name, Text, primary_key=True) for name in ("plugin", "token", "fingerprint")),
    sqlite_with_rowid=False,
)
inputs = Table(  # one that changed during its run has two rows, so that its revision never fits again
    "robfw_inputs",
    metadata,
    _reference("run_id", "runs", key=True),
    *(Column(name, Text, primary_key=True) for name in ("plugin", "token", "kind", "name", "hash")),
    sqlite_with_rowid=False,
)
recomputed = Table(  # how often `--recompute` has named a plugin or level, which is part of its identity
    "robfw_recomputed",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("times", Integer, nullable=False),
)
environments = Table(  # see identity/environment.py
    "robfw_environments",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("description", Text, nullable=False),  # JSON
)
probes = Table(  # see identity/probes.py
    "robfw_probes",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("stem", "variant", "context", "step")),
    _reference("run_id", "runs", key=True),
    Column("replicate", Integer, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("given", "made", "environment")),
    Column("seconds", Float, nullable=False),
    Column("since", Integer, nullable=False),
    sqlite_with_rowid=False,
)
variants = Table(  # each level's at its experiment's last run, if it has had several
    "robfw_variants",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("experiment", "stem")),
    Column("variant", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Results. A cell holds those of one measure of one combination, under the hash of all that determines them.
# Experiments share cells, and an edit deletes none.

cells = Table(
    "robfw_cells",
    metadata,
    _id(),
    Column("hash", Text, nullable=False, unique=True),
    Column("combination_hash", Text, nullable=False, index=True),
    _reference("combines_id", "cells", nullable=True, index=True),  # the rows behind an aggregate's result
)
outcomes = Table(
    "robfw_outcomes",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("replicate", Integer, primary_key=True),  # -1 for a combination as a whole
    Column("status", Text, nullable=False),
    _reference("run_id", "runs"),
    Column("n", Integer),
    Column("seconds", Float, nullable=False),  # of the whole trial
    Column("details", Text),
    Column("message", Text),
    Column("traceback", Text),
    Column("fit_seconds", Float),
    sqlite_with_rowid=False,
)
quantities = Table("robfw_quantities", metadata, _id(), Column("name", Text, nullable=False, unique=True))
quantity_parts = Table(  # see quantities.py
    "robfw_quantity_parts",
    metadata,
    _reference("quantity_id", "quantities", key=True),
    Column("name", Text, nullable=False),
    *(Column(f"index_{place + 1}", Integer) for place in range(INDICES)),
    *(Column(name, Text) for name in ("parameter", "parameter_name", "other")),
)
values = Table(
    "robfw_values",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("replicate", Integer, primary_key=True),
    _reference("quantity_id", "quantities", key=True),
    Column("value", Float),
    sqlite_with_rowid=False,
)
contributions = Table(  # of each replicate to an aggregate's result
    "robfw_contributions",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("replicate", Integer, primary_key=True),
    Column("value", Float),
    sqlite_with_rowid=False,
)
modes = Table(  # each that a contamination was seen to have, if it declares none
    "robfw_modes",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("mode", Text, primary_key=True),
    sqlite_with_rowid=False,
)
trial_warnings = Table(
    "robfw_warnings",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("replicate", Integer, primary_key=True),
    Column("message", Text, primary_key=True),
    sqlite_with_rowid=False,
)
lethal = Table(  # replicates that a run could not use as the reference fit, which a replay must avoid too
    "robfw_lethal",
    metadata,
    Column("combination_hash", Text, primary_key=True),
    _reference("run_id", "runs", key=True),
    Column("replicate", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# What `summary` reads: counts and statistics of a cell's first `span` replicates.

tallies = Table(
    "robfw_tallies",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("span", Integer, primary_key=True),
    Column("outdated", Boolean, nullable=False, index=True),
    Column("n", Integer),
    Column("succeeded", Integer, nullable=False, default=0),
    Column("failed", Integer, nullable=False, default=0),
    Column("skipped", Integer, nullable=False, default=0),
    sqlite_with_rowid=False,
)
statistics = Table(
    "robfw_statistics",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("span", Integer, primary_key=True),
    _reference("quantity_id", "quantities", key=True),
    Column("defined", Integer, nullable=False),
    *(Column(name, Float) for name in ("mean", "sd", "mcse", "median")),
    sqlite_with_rowid=False,
)

# Each experiment's current design, which gives the cells their names. Ids follow the file's order.

experiments = Table(
    "robfw_experiments",
    metadata,
    _id(),
    Column("name", Text, nullable=False, unique=True),
    Column("seed", Text, nullable=False),  # it may not fit 64 bits
    Column("baseline", Text),  # an estimator level's name
)
levels = Table(
    "robfw_levels",
    metadata,
    _id(),
    Column("experiment_id", Integer, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("plugin", Text, nullable=False),
    Column("params", Text, nullable=False),  # JSON, with files by path
    Column("settings", Text, nullable=False),  # JSON, with files by content
    Column("fingerprint", Text, nullable=False),
    Column("n", Integer),  # a data source's rows, if it declares them
    Column("origin", Integer),  # the plugin's `Origin`
    Column("varied", Text),  # JSON: the settings in its name, each with its value's short name or null
    Column("quantities", Text),  # JSON: a measure's `declared_quantities`
)
declarations = Table(  # a measure's `Declaration`, or a contamination's mode
    "robfw_declarations",
    metadata,
    _reference("level_id", "levels", key=True),
    Column("role", Text),
    Column("criterion", Text),
    Column("components", Integer, nullable=False),
    Column("cluster", Integer),
    Column("setting", Text),
    Column("descending", Boolean, nullable=False),
    Column("mode", Text),
)
slots = Table(
    "robfw_slots",
    metadata,
    _id(),
    Column("experiment_id", Integer, nullable=False, index=True),
    *(
        Column(f"{kind}_id", Integer, nullable=False)
        for kind in ("data", "contamination", "estimator", "measure")
    ),
    Column("combination_hash", Text, nullable=False),
    _reference("cell_id", "cells", index=True),
    _reference("collected_id", "cells", nullable=True, index=True),
    Column("once", Boolean, nullable=False),  # whether the cell's result is of the whole combination
    Column("span", Integer, nullable=False),  # how many replicates the views show
)
goals = Table(
    "robfw_goals",
    metadata,
    _id(),
    Column("experiment_id", Integer, nullable=False, index=True),
    Column("slot_id", Integer, nullable=False, index=True),
    Column("quantity", Text, nullable=False),
    Column("target", Float, nullable=False),
    Column("status", Text, nullable=False),
)
uses = Table(  # every cell that an experiment has ever shown, which tells whose the stale ones are
    "robfw_uses",
    metadata,
    _reference("cell_id", "cells", key=True),
    Column("experiment_id", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

queries = Table(  # kept here so that those of local plugin files can be asked for by name
    "robfw_queries",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sql", Text, nullable=False),
    Column("origin", Integer),
)
views = Table(  # as we made them, which tells them from users' own
    "robfw_views", metadata, Column("name", Text, primary_key=True), Column("sql", Text, nullable=False)
)
