"""Writing one run's results."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, select

from robfw.design.design import Design
from robfw.registry.registry import Registry
from robfw.runner.task import TaskResult, TrialReport
from robfw.store import schema
from robfw.store.bulk import batches, insert_new, insert_tuples
from robfw.store.connect import require_in_place
from robfw.store.provenance import finish_run
from robfw.store.quantities import describe_quantities
from robfw.store.register import keep_queries, register_design
from robfw.store.removal import drop_orphaned_notes
from robfw.store.summaries import mark_outdated, refresh_summaries
from robfw.store.views import install_views

_COMMIT_SECONDS = 0.2  # each commit waits for the disk, so results that arrive close together share one
_REFRESH_SECONDS = 1.0
_REFRESH_SHARE = 0.03  # of a run's time, at most, goes on summaries that later results will outdate


class Writer:
    """Every commit leaves the store whole, so the process may end at any moment.

    Making one begins a transaction, which the first `show` commits.
    """

    def __init__(self, connection: Connection, registry: Registry, run_id: int) -> None:
        self._connection = connection
        self._cell_ids: dict[str, int] = {}
        self._quantity_ids: dict[str, int] = {}
        self._arrived: list[TaskResult] = []
        self._next_commit = self._next_refresh = 0.0
        self._outdated = False
        install_views(connection, registry.views())
        keep_queries(connection, registry)
        self.run_id = run_id

    def show(self, design: Design, *, retry_failed: bool) -> None:
        """Make this design the one that the views show, and that results will come for."""
        self._cell_ids = register_design(self._connection, design)
        if retry_failed:
            self._forget_failures(design.experiment.name)
        self._refresh()

    def take(self, result: TaskResult | None) -> None:
        """Store a result within a moment. Call it with None while none arrives, so that this holds."""
        require_in_place(self._connection)
        if result:
            self._arrived.append(result)
        if (self._arrived or self._outdated) and time.monotonic() >= self._next_commit:
            self._commit()
            if time.monotonic() >= self._next_refresh:
                self._refresh()

    def flush(self) -> None:
        """Store all that has arrived, and bring the summaries up to date."""
        self._commit()
        self._refresh()

    def finish(self) -> None:
        finish_run(self._connection, self.run_id)
        self._commit()

    def _commit(self) -> None:
        arrived, self._arrived = self._arrived, []
        for task, reports, *_ in arrived:
            self.insert([self._cell_ids[key] for key in task.measures], task.replicates, reports)
            lethal = ((task.key, self.run_id, each) for each in task.lethal)
            insert_tuples(self._connection, schema.lethal, lethal)
        cells = {self._cell_ids[key] for each in arrived for key in each.task.measures}
        mark_outdated(self._connection, cells)
        self._connection.commit()
        self._outdated |= bool(cells)
        self._next_commit = time.monotonic() + _COMMIT_SECONDS

    def insert(self, cell_ids: Sequence[int], replicates: range, reports: Sequence[TrialReport]) -> None:
        """Add these trials to the open transaction. Each report has an outcome for each cell."""
        outcomes: list[tuple[Any, ...]] = []
        values: list[tuple[Any, ...]] = []
        warnings: list[tuple[Any, ...]] = []
        contributions: list[tuple[Any, ...]] = []
        modes, known = set(), self._quantity_ids
        for replicate, report in zip(replicates, reports, strict=False):
            n, seconds, measured, messages, fit_seconds, mode = report
            modes.add(mode)
            for cell_id, outcome in zip(cell_ids, measured, strict=True):
                status, named, details, message, dump, contributed = outcome
                outcomes.append(
                    (cell_id, replicate, status, self.run_id, n, seconds, details, message, dump, fit_seconds)
                )
                if contributed:
                    contributions += [(cell_id, *each) for each in contributed.items()]
                for name, value in named.items():  # SQLite stores NaN as NULL
                    values.append((cell_id, replicate, known.get(name) or self._quantity_id(name), value))
            for position, message in messages:
                warnings.append((cell_ids[position], replicate, message))
        insert_tuples(self._connection, schema.outcomes, outcomes)
        insert_tuples(self._connection, schema.values, values)
        insert_tuples(self._connection, schema.trial_warnings, warnings)
        insert_tuples(self._connection, schema.contributions, contributions)
        insert_tuples(self._connection, schema.modes, itertools.product(cell_ids, filter(None, modes)))

    def _refresh(self) -> None:
        started = time.monotonic()
        refresh_summaries(self._connection)
        self._connection.commit()
        self._outdated = False
        now = time.monotonic()
        self._next_refresh = now + max(_REFRESH_SECONDS, (now - started) / _REFRESH_SHARE)

    def _quantity_id(self, name: str) -> int:
        if name not in self._quantity_ids:
            insert_new(self._connection, schema.quantities, [{"name": name}])
            found = select(schema.quantities.c.id).where(schema.quantities.c.name == name)
            self._quantity_ids[name] = self._connection.execute(found).scalar_one()
            describe_quantities(self._connection, [(self._quantity_ids[name], name)])
        return self._quantity_ids[name]

    def _forget_failures(self, experiment: str) -> None:
        """Delete the earlier runs' failures that the views show, and whatever was combined without them."""
        outcomes, cells, slots = schema.outcomes, schema.cells, schema.slots
        failed = outcomes.c.status.in_(schema.FAILED) & (outcomes.c.run_id != self.run_id)
        retried = (
            select(outcomes.c.cell_id, slots.c.span)
            .join_from(slots, outcomes, outcomes.c.cell_id.in_([slots.c.cell_id, slots.c.collected_id]))
            .join(schema.experiments, schema.experiments.c.id == slots.c.experiment_id)
            .where(schema.experiments.c.name == experiment, failed, outcomes.c.replicate < slots.c.span)
        )
        cell_ids = set()
        for cell_id, span in self._connection.execute(retried.distinct()).all():
            shown = (outcomes.c.cell_id == cell_id) & (outcomes.c.replicate < span)
            self._connection.execute(delete(outcomes).where(shown, failed))
            cell_ids.add(cell_id)
        for batch in batches(cell_ids):
            combined = select(cells.c.id).where(cells.c.combines_id.in_(batch))
            for table in outcomes, schema.values, schema.contributions:
                self._connection.execute(delete(table).where(table.c.cell_id.in_(combined)))
            mark_outdated(self._connection, [*batch, *self._connection.scalars(combined)])
        if cell_ids:
            drop_orphaned_notes(self._connection)
