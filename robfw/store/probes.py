"""Reading and writing probes."""

import functools
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, select

from robfw.identity.code import digest
from robfw.identity.probes import Probe, StoredProbe
from robfw.runner.task import LIBRARIES
from robfw.store import schema
from robfw.store.bulk import batches, insert_tuples, replace_tuples
from robfw.store.inventory import collected_rows


class ProbeRecords:
    """What it takes to repeat the stored probes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def probes(self, stems: Iterable[str]) -> dict[str, list[StoredProbe]]:
        """By stem, those that are quick enough to repeat. The latest run's come first."""
        table, runs, environments = schema.probes, schema.runs, schema.environments

        @functools.cache
        def environment_of(key: str, run_id: int) -> dict[str, str]:
            described = select(environments.c.description).where(environments.c.hash == key)
            own = self._connection.scalar(described)
            versions = json.loads(self._connection.scalar(select(runs.c.versions).where(runs.c.id == run_id)))
            return dict(json.loads(own or "{}")) | {name: versions[name] for name in LIBRARIES}

        columns = (table.c[name] for name in Probe._fields if name in table.c)
        usable = select(*columns, table.c.since, table.c.run_id).where(table.c.made != "")
        found = defaultdict(list)
        for batch in batches(stems):
            rows = self._connection.execute(usable.where(table.c.stem.in_(batch)).order_by(-table.c.run_id))
            for *fields, since, run_id in rows.all():
                probe = Probe(*fields)
                found[probe.stem].append(StoredProbe(probe, since, environment_of(probe.environment, run_id)))
        return dict(found)

    def rows(self, cell: str) -> tuple[str, ...]:
        return collected_rows(self._connection, cell, sys.maxsize)

    def lethal(self, combination: str) -> frozenset[int]:
        replicates = select(schema.lethal.c.replicate).where(schema.lethal.c.combination_hash == combination)
        return frozenset(self._connection.scalars(replicates))


class ProbeLog:
    """Writes each probe ahead of the result that it came with. `series` is by stem, as in `StoredProbe`."""

    def __init__(self, connection: Connection, run_id: int, series: Mapping[str, int]) -> None:
        self._connection, self._run_id, self._series = connection, run_id, series
        self._doubts: dict[tuple[str, ...], tuple[bool, bool, int]] = {}
        self._environments: dict[str, str] = {}

    def take(self, probes: Iterable[Probe]) -> None:
        rows = []
        for probe in probes:
            key = probe.stem, probe.variant, probe.context, probe.step
            if key not in self._doubts or probe.doubt < self._doubts[key]:
                self._doubts[key] = probe.doubt
                since = self._series.get(probe.stem, self._run_id)
                hashes = probe.given, probe.made, self._key_of(probe.environment)
                rows.append((*key, self._run_id, probe.replicate, *hashes, probe.seconds, since))
        replace_tuples(self._connection, schema.probes, rows)

    def _key_of(self, environment: str) -> str:
        if environment not in self._environments:
            self._environments[environment] = key = digest(environment)
            insert_tuples(self._connection, schema.environments, [(key, environment)])
        return self._environments[environment]
