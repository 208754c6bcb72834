"""Writing one run's results, a task at a time."""

import math
import time

from sqlalchemy import Connection, delete, select

from robfw.design.design import Design
from robfw.runner.task import TrialReport
from robfw.store import schema
from robfw.store.register import batches, finish_run, insert_new, keep_queries, register_design, start_run
from robfw.store.summaries import mark_outdated, refresh_summaries
from robfw.store.views import install_views

_REFRESH_SECONDS = 1.0
_REFRESH_SHARE = 0.05  # of a run's time, at most, goes on summaries that later results will outdate


class Writer:
    """Each call is one transaction, so the store is whole whenever the process ends."""

    def __init__(self, connection: Connection, design: Design, *, retry_failed: bool) -> None:
        self._connection = connection
        self._quantity_ids: dict[str, int] = {}
        with connection.begin():
            install_views(connection, design.experiment.registry.views())
            keep_queries(connection, design.experiment.registry.queries())
            self._run_id = start_run(connection, design.experiment)
            self._cell_ids = register_design(connection, design)
            if retry_failed:
                self._forget_failures(design.experiment.replicates)
            self._refresh()

    def write(self, reports: list[TrialReport]) -> None:
        with self._connection.begin():
            outcomes, values, warnings = [], [], []
            for report in reports:
                trial = {"run_id": self._run_id, "n": report.n, "seconds": report.seconds}
                for outcome in report.outcomes:
                    key = {"cell_id": self._cell_ids[outcome.cell], "replicate": report.replicate}
                    texts = {
                        name: getattr(outcome, name) for name in ("status", "details", "message", "traceback")
                    }
                    outcomes.append(key | trial | texts)
                    values += [
                        key
                        | {
                            "quantity_id": self._quantity_id(name),
                            "value": None if math.isnan(value) else value,
                        }
                        for name, value in outcome.values.items()
                    ]
                warnings += [
                    {"combination_hash": report.key, "replicate": report.replicate, "message": message}
                    for message in report.warnings
                ]
            insert_new(self._connection, schema.outcomes, outcomes)
            insert_new(self._connection, schema.values, values)
            insert_new(self._connection, schema.trial_warnings, warnings)
            mark_outdated(self._connection, {self._cell_ids[each.cell] for each in reports[0].outcomes})
            if time.monotonic() >= self._next_refresh:
                self._refresh()

    def close(self, *, finished: bool) -> None:
        with self._connection.begin():
            self._refresh()
            if finished:
                finish_run(self._connection, self._run_id)

    def _refresh(self) -> None:
        started = time.monotonic()
        refresh_summaries(self._connection)
        now = time.monotonic()
        self._next_refresh = now + max(_REFRESH_SECONDS, (now - started) / _REFRESH_SHARE)

    def _quantity_id(self, name: str) -> int:
        if name not in self._quantity_ids:
            insert_new(self._connection, schema.quantities, [{"name": name}])
            found = select(schema.quantities.c.id).where(schema.quantities.c.name == name)
            self._quantity_ids[name] = self._connection.execute(found).scalar_one()
        return self._quantity_ids[name]

    def _forget_failures(self, replicates: int) -> None:
        """Delete the failures that are to be retried, and whatever was combined without them."""
        outcomes, cells = schema.outcomes, schema.cells
        for batch in batches(self._cell_ids.values()):
            failed = (
                outcomes.c.cell_id.in_(batch)
                & outcomes.c.status.in_(schema.FAILED)
                & (outcomes.c.replicate < replicates)
            )
            retried = list(self._connection.scalars(select(outcomes.c.cell_id).where(failed).distinct()))
            combined = select(cells.c.id).where(cells.c.combines_id.in_(retried))
            self._connection.execute(delete(outcomes).where(failed))
            for table in outcomes, schema.values:
                self._connection.execute(delete(table).where(table.c.cell_id.in_(combined)))
            mark_outdated(self._connection, [*retried, *self._connection.scalars(combined)])
