"""What a run was made from: keeping what a replay needs and no more, and reading it back."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from robfw.design.design import Design
from robfw.design.shard import Shard
from robfw.identity.code import Source, digest
from robfw.machine.paths import locate, stored_name
from robfw.machine.user import content_key, keep_privately, recall_folder, remember_folder, signature
from robfw.plugin.errors import InputError, describe
from robfw.plugin.factors import DataSource
from robfw.registry.local import LocalCode
from robfw.runner.task import library_versions
from robfw.store import schema
from robfw.store.bulk import insert_new, insert_tuples

_SIGNED = ("path", "text", "sources", "files")


@dataclass(frozen=True)
class StoredRun:
    path: Path
    text: str
    local: LocalCode
    files: dict[Path, bytes]
    is_own: bool  # whether this user ran exactly this


def start_run(connection: Connection, design: Design, store: Path, shard: Shard | None) -> int:
    """Keep the file's text, its local code and its data, and return the run's id."""
    experiment, local = design.experiment, design.experiment.local
    folder = experiment.files.folder
    contents: dict[str, bytes] = {}

    def keep(content: bytes) -> str:
        contents.setdefault(key := content_key(content), content)
        return key

    def kept(source: Source) -> Source:
        path = stored_name(Path(source.path), folder) if Path(source.path).is_absolute() else source.path
        return source._replace(text=keep(source.text.encode()), path=path)

    files, excerpts = _needed_files(design, keep)
    sources = {
        "files": local.files,
        "folders": {
            package: {name: kept(each) for name, each in held.items()}
            for package, held in local.folders.items()
        },
        "paths": [stored_name(Path(each), folder) for each in local.paths.values()],
    } | ({"shard": shard} if shard else {})
    run = {
        "experiment": experiment.name,
        "path": stored_name(folder / experiment.path.name, store.parent.resolve()),
        "text": experiment.text,
        "sources": json.dumps(sources),
        "files": json.dumps(files),
        "versions": json.dumps(
            {"python": platform.python_version()} | library_versions() | experiment.registry.versions
        ),
        "started": _now(),
    }
    insert_new(connection, schema.blobs, ({"hash": key, "content": value} for key, value in contents.items()))
    run_id = connection.execute(insert(schema.runs).values(run)).lastrowid
    insert_tuples(connection, schema.excerpts, ((run_id, *each) for each in excerpts))
    insert_tuples(connection, schema.origins, [(run_id, remember_folder(folder), _signature(run, excerpts))])
    for content in local.withheld.values():
        keep_privately(content)
    return run_id


def finish_run(connection: Connection, run_id: int) -> None:
    connection.execute(update(schema.runs).where(schema.runs.c.id == run_id).values(finished=_now()))


def last_run(connection: Connection, experiment: str) -> Row[Any] | None:
    runs = schema.runs
    return connection.execute(
        select(runs).where(runs.c.experiment == experiment).order_by(runs.c.id.desc())
    ).first()


def shard_of(run: Row[Any]) -> Shard | None:
    """The part that the run was asked for, if not the whole."""
    numbers = json.loads(run.sources).get("shard")
    return Shard(*numbers) if numbers else None


def places_of(connection: Connection, run: Row[Any], store: Path) -> list[Path]:
    """Where the run's experiment file may be: as seen from the store, and where this user had it."""
    beside = locate(run.path, store.parent.resolve())
    origin = _origin(connection, run.id)
    folder = origin and recall_folder(origin.folder)
    return [beside, folder / beside.name] if folder else [beside]


def recall_run(connection: Connection, run: Row[Any], store: Path, data: str) -> StoredRun:
    """With the files as the data level of this name needs them."""

    def content(key: str) -> bytes:
        kept: bytes | None = connection.scalar(
            select(schema.blobs.c.content).where(schema.blobs.c.hash == key)
        )
        if not isinstance(kept, bytes) or content_key(kept) != key:
            raise InputError(f"{store} is damaged: a file that it keeps has been altered")
        return kept

    def source(key: str, path: str, is_package: bool) -> Source:
        return Source(
            _current(content(key).decode()), path if path[0] == "<" else str(locate(path, folder)), is_package
        )

    places = places_of(connection, run, store)
    path = next((each for each in places if each.exists()), places[-1])
    folder = path.parent.resolve()
    table = schema.excerpts
    of_run = select(table.c.data, table.c.path, table.c.blob).where(table.c.run_id == run.id)
    parts = sorted(map(tuple, connection.execute(of_run)))
    files = {name: key for level, name, key in parts if level == data} | json.loads(run.files)
    sources = json.loads(run.sources)
    local = LocalCode(
        sources["files"],
        {
            package: {name: source(*each) for name, each in held.items()}
            for package, held in sources["folders"].items()
        },
        {name: str(locate(name, folder)) for name in sources.get("paths", ())},
    )
    origin = _origin(connection, run.id)
    is_own = bool(origin and origin.signature and origin.signature == _signature(run._asdict(), parts))
    return StoredRun(
        path, run.text, local, {locate(name, folder): content(key) for name, key in files.items()}, is_own
    )


def drop_unneeded_runs(connection: Connection) -> None:
    """A run stays for as long as its experiment or one of its results does, and a file as long as a run."""
    runs, blobs = schema.runs, schema.blobs
    in_use = select(schema.outcomes.c.run_id).distinct()
    removed = runs.c.experiment.not_in(select(schema.experiments.c.name))
    unneeded_runs = select(runs.c.id).where(removed, runs.c.id.not_in(in_use))
    _drop_unneeded_probes(connection)
    for table in schema.inputs, schema.revisions, schema.excerpts, schema.origins:
        connection.execute(delete(table).where(table.c.run_id.in_(unneeded_runs)))
    connection.execute(delete(runs).where(runs.c.id.in_(unneeded_runs)))
    connection.execute(delete(schema.recomputed).where(~select(runs.c.id).exists()))
    needed = set(connection.scalars(select(schema.excerpts.c.blob)))
    for sources, files in connection.execute(select(runs.c.sources, runs.c.files)):
        needed |= set(json.loads(files).values())
        needed |= {source[0] for each in json.loads(sources)["folders"].values() for source in each.values()}
    for unneeded in set(connection.scalars(select(blobs.c.hash))) - needed:
        connection.execute(delete(blobs).where(blobs.c.hash == unneeded))


def _drop_unneeded_probes(connection: Connection) -> None:
    """A run's probes speak for its results."""
    probes, environments, variants = schema.probes, schema.environments, schema.variants
    connection.execute(
        delete(probes).where(probes.c.run_id.not_in(select(schema.outcomes.c.run_id).distinct()))
    )
    connection.execute(delete(environments).where(environments.c.hash.not_in(select(probes.c.environment))))
    connection.execute(
        delete(variants).where(variants.c.experiment.not_in(select(schema.experiments.c.name)))
    )


def _needed_files(
    design: Design, keep: Callable[[bytes], str]
) -> tuple[dict[str, str], list[tuple[str, str, str]]]:
    """The hashes of the files that some level needs whole, and of data sources' excerpts of others."""
    files = design.experiment.files
    whole: set[Path] = set()
    excerpts = set()
    for level in design.levels():
        plugin = level.plugin
        try:
            given = plugin.stored_files() if isinstance(plugin, DataSource) else {}
            parts = {files.location(getattr(plugin, key).path): keep(each) for key, each in given.items()}
        except Exception as error:
            raise InputError(f"data {level.name}: stored_files raised {describe(error)}") from error
        whole |= level.files - parts.keys()
        excerpts |= {
            (level.name, name, key) for file, key in parts.items() for name in files.stored_names(file)
        }
    kept = {name: keep(files.contents[file]) for file in sorted(whole) for name in files.stored_names(file)}
    return kept, sorted(excerpts)


def _current(source: str) -> str:
    """Format 1 had packed classes import their loader from a private module."""
    return source.replace("\nfrom robfw.registry.packed import unpack\n", "\nunpack = __loader__.unpack\n")


def _origin(connection: Connection, run_id: int) -> Any:
    return connection.execute(select(schema.origins).where(schema.origins.c.run_id == run_id)).first()


def _signature(run: dict[str, Any], excerpts: list[Any]) -> str | None:
    return signature(digest([run[column] for column in _SIGNED], excerpts))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
