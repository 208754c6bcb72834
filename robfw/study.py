"""An experiment file and a store, taken through every step from checking to the last write."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from robfw.definition.built import built_experiment
from robfw.definition.load import load_experiment
from robfw.design.design import build_design
from robfw.plugin.errors import InputError
from robfw.report.overview import Computed, closing_lines, dry_run_text, size_line, stale_lines
from robfw.report.progress import Display
from robfw.runner.errors import RunError
from robfw.runner.feed import Feed
from robfw.runner.plan import Plan, Work, make_plan
from robfw.runner.schedule import run_tasks
from robfw.runner.signals import DeferredSignals, Stopped
from robfw.runner.task import Setup, library_versions
from robfw.runner.venue import Venue, this_machine
from robfw.store.connect import holds_store, reading, writing
from robfw.store.evidence import advance_by_precision
from robfw.store.inventory import collected_rows, stale_results, stored_replicates
from robfw.store.lock import locked
from robfw.store.views import check_views
from robfw.store.writer import Writer


class Study:
    """Making one checks everything and writes nothing."""

    def __init__(
        self, file: str | os.PathLike[str] | Mapping[str, Any], store: Path, *, retry_failed: bool = False
    ) -> None:
        self.design = build_design(
            built_experiment(file) if isinstance(file, Mapping) else load_experiment(Path(file))
        )
        self.store = store
        self._retry_failed = retry_failed
        registry = self.design.experiment.registry
        check_views(registry.views())
        registry.queries()  # raises if a name is taken twice
        holds_store(store)  # raises if the file is something else

    def dry_run(self) -> str:
        if not holds_store(self.store):
            return dry_run_text(self.design, make_plan(self.design, {}), Counter())
        with reading(self.store) as connection:
            stale = stale_results(connection, self.design)
            plan = self._plan(connection, run_id=None)
        return dry_run_text(self.design, plan, stale)

    def run(self, *, jobs: int | None, scheduler: str | None = None, quiet: bool = False) -> Computed:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1, not {jobs}. Leave it out to use every core.")
        started = time.monotonic()
        display = Display(quiet=quiet)
        with (
            DeferredSignals() as signals,
            locked(self.store),
            self._venue(jobs, scheduler, display) as venue,
            writing(self.store) as connection,
            display,
        ):
            computed = self._complete(connection, venue, display, signals)
        for line in closing_lines(self.design, computed, self.store, time.monotonic() - started):
            display.say(line)
        return computed

    def _complete(
        self, connection: Connection, venue: Venue, display: Display, signals: DeferredSignals
    ) -> Computed:
        """Compute what is missing, in stages if targets of precision make it depend on the results."""
        experiment = self.design.experiment
        writer = Writer(connection, experiment)

        def collected(work: Work) -> tuple[str, ...]:
            if not work.combines:
                return ()
            with reading(self.store) as reader:  # the writer's connection would hold the lock
                return collected_rows(reader, work.combines, work.point.replicates)

        feed = Feed(experiment, collected)

        def compute(works: Sequence[Work]) -> None:
            feed.add(works)
            display.expect(feed.waiting)
            try:
                with contextlib.closing(run_tasks(feed, venue)) as arriving:
                    for result in arriving:
                        writer.take(result)
                        display.advance(len(result.reports) if result else 0)
                        signals.check()
            except (Stopped, InputError, RunError):
                writer.flush()
                raise
            writer.flush()

        notes = [size_line(self.design), *stale_lines(stale_results(connection, self.design))]
        trials = 0
        while True:
            plan = self._plan(connection, writer.run_id)
            writer.show(self.design, retry_failed=self._retry_failed)
            for line in notes:
                display.say(line)
            compute(plan.trials)
            trials += plan.trial_count
            if not self.design.unsettled:
                break
        compute(plan.once)
        writer.finish()
        return Computed(trials, len(plan.once))

    def _plan(self, connection: Connection, run_id: int | None) -> Plan:
        """Move the design on as far as the stored results allow, and plan what it then lacks."""
        retry_failed = self._retry_failed
        stored = stored_replicates(connection, self.design, retry_failed=retry_failed, run_id=run_id)
        if self.design.unsettled:
            self.design = advance_by_precision(connection, self.design, stored)
            # An aggregate's hash has its number of replicates in it.
            stored = stored_replicates(connection, self.design, retry_failed=retry_failed, run_id=run_id)
        return make_plan(self.design, stored)

    def _venue(
        self, jobs: int | None, scheduler: str | None, display: Display
    ) -> contextlib.AbstractContextManager[Venue]:
        experiment = self.design.experiment
        setup = Setup(experiment.local, experiment.files, library_versions(), experiment.timeout)
        if scheduler is None:
            return this_machine(setup, jobs, display.say)
        try:
            from robfw.runner.cluster import dask_cluster
        except ImportError as error:
            raise InputError(f'a scheduler needs Dask: pip install "robfw[dask]" ({error})') from None
        return dask_cluster(setup, scheduler, jobs, display.say)
