"""An experiment file and a store, taken through every step from checking to the last write."""

import contextlib
import importlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from robfw.definition.built import built_experiment
from robfw.definition.load import load_experiment
from robfw.definition.portable import with_portable_paths
from robfw.design.design import build_design
from robfw.design.shard import Shard
from robfw.identity.history import History
from robfw.identity.inputs import Present
from robfw.plugin.errors import InputError, RunError
from robfw.registry.session import Session, modules_behind
from robfw.report.formats import printable
from robfw.runner.compute import ComputeResource, jobs_and_client, this_machine
from robfw.runner.feed import Feed
from robfw.runner.plan import Plan, Work, make_plan, share_of, with_strides
from robfw.runner.probing import Prober
from robfw.runner.schedule import run_tasks
from robfw.runner.signals import DeferredSignals, Stopped
from robfw.runner.task import Setup, library_versions
from robfw.store.connect import holds_store, reading, require_in_place, writing
from robfw.store.evidence import advance_by_precision
from robfw.store.inventory import collected_rows, other_versions, stale_results, stored_replicates
from robfw.store.lock import locked
from robfw.store.migrate import upgrade
from robfw.store.namesakes import refuse_namesake
from robfw.store.probes import ProbeLog, ProbeRecords
from robfw.store.provenance import start_run
from robfw.store.revisions import InputLog, read_history
from robfw.store.views import check_views
from robfw.store.writer import Writer
from robfw.terminal.overview import (
    Computed,
    closing_lines,
    dry_run_text,
    part_lines,
    precedence_lines,
    session_lines,
    size_line,
    stale_lines,
    version_lines,
)
from robfw.terminal.progress import Display


class Study:
    """Making one checks everything and writes nothing."""

    def __init__(
        self,
        file: str | os.PathLike[str] | Mapping[str, Any],
        store: Path | None,
        *,
        shard: str | None = None,
        retry_failed: bool = False,
        recompute: Sequence[str] = (),
    ) -> None:
        self.shard = None if shard is None else Shard.parse(shard)
        # The parts of a batch job start at once in one folder, and a store has one writer.
        default = "results-{}-of-{}.sqlite".format(*self.shard) if self.shard else "results.sqlite"
        self.store = store = store or Path(default)
        self._retry_failed = retry_failed
        self._session = Session()
        importlib.invalidate_caches()  # a module may have been written since this process last looked
        library_versions.cache_clear()  # or a library upgraded
        experiment = with_portable_paths(
            built_experiment(file) if isinstance(file, Mapping) else load_experiment(Path(file))
        )
        if self.shard and experiment.targets:
            raise InputError(
                f"{experiment.targets[0].where}: stopping by precision needs all replicates so far, and a "
                "part has only its own. Set a fixed number of replicates, or run without --shard."
            )
        classes = (table.plugin for tables in experiment.tables.values() for table in tables)
        self._session.refuse_values_on(experiment.local)
        self._session.examine(modules_behind(classes, experiment.local))
        self._history = History(Present(experiment.files.folder, self._session))
        if holds_store(store):  # raises if the file is something else
            with reading(store) as connection:
                self._history = read_history(connection, experiment.name, self._history.present)
        self.design = build_design(experiment, self._history)
        if recompute:
            self._history.recomputed.update(self.design.subjects(recompute))
            self.design = build_design(experiment, self._history)
        self._values = self._session.to_send()
        check_views(experiment.registry)
        experiment.registry.queries()  # raises if a name is taken twice

    def dry_run(self) -> str:
        if not holds_store(self.store):
            return dry_run_text(self.design, self._plan_from({}), part_lines(self.shard))
        with reading(self.store) as connection:
            refuse_namesake(connection, self.design, self.store)
            notes = part_lines(self.shard) + stale_lines(
                stale_results(connection, self.design, self._history)
            )
            plan = self._plan(connection, run_id=None)
            notes += version_lines(other_versions(connection, self.design), plan)
            if ProbeRecords(connection).probes(level.stem for level in self.design.levels()):
                notes.append("A dry run repeats no probes, so a run may find that more is stale, or less.")
        return dry_run_text(self.design, plan, notes)

    def run(self, *, jobs: int | None, scheduler: str | None = None, quiet: bool = False) -> Computed:
        jobs, client = jobs_and_client(jobs)
        started = time.monotonic()
        display = Display(quiet=quiet)
        with (
            DeferredSignals() as signals,
            locked(self.store),
            self._resource(jobs, scheduler or client, display) as resource,
            writing(self.store) as connection,
            display,
        ):
            computed = self._complete(connection, resource, display, signals)
        if not quiet:  # these lines take several queries
            for line in closing_lines(self.design, computed, self.store, time.monotonic() - started):
                display.say(line)
        return computed

    def _complete(
        self, connection: Connection, resource: ComputeResource, display: Display, signals: DeferredSignals
    ) -> Computed:
        """Compute what is missing, in stages if targets of precision make it depend on the results."""
        experiment = self.design.experiment
        upgrade(connection)
        refuse_namesake(connection, self.design, self.store)
        prober = Prober(self._history, ProbeRecords(connection), resource, signals.check)
        self.design = prober.settle(self.design)
        run_id = start_run(connection, self.design, self.store, self.shard)
        writer = Writer(connection, experiment.registry, run_id)
        inputs = InputLog(connection, run_id, self.design, self._history, display.say)
        probes = ProbeLog(connection, run_id, prober.series)
        probes.take(prober.confirmed)

        def collected(work: Work) -> tuple[str, ...]:
            if not (work.whole and work.whole.each):
                return ()
            require_in_place(connection)
            with reading(self.store) as reader:  # the writer's connection would hold the lock
                return collected_rows(reader, work.whole.each, work.whole.replicates)

        feed = Feed(experiment, collected)

        def compute(works: Sequence[Work]) -> None:
            feed.add(works)
            try:
                with contextlib.closing(run_tasks(feed, resource)) as arriving:
                    for result in arriving:
                        if result:
                            inputs.take(result.uses)
                            probes.take(result.probes)
                        writer.take(result)
                        display.advance(len(result.reports) if result else 0)
                        signals.check()
            except (Stopped, InputError, RunError):
                writer.flush()
                raise
            writer.flush()

        notes = [size_line(self.design), *precedence_lines(experiment), *session_lines(self._session.names)]
        notes += part_lines(self.shard) + stale_lines(stale_results(connection, self.design, self._history))
        notes += map(printable, prober.notices)
        others = other_versions(connection, self.design)
        trials, left = 0, None
        while True:
            plan = self._plan(connection, writer.run_id)
            writer.show(self.design, retry_failed=self._retry_failed)
            for line in notes + version_lines(others, plan):
                display.say(line)
            # The total is the most that the run may need, and trials that precision spares count as done.
            most = plan.trial_count + len(plan.once) + self.design.trials_in_reserve
            if left is None:
                display.expect(left := most)
                if plan.once:
                    display.count_as("trials and whole-combination results")
                if experiment.most_replicates == 1:
                    display.omit_time_left()
            display.advance(left - most)
            compute(plan.trials)
            trials, left = trials + plan.trial_count, most - plan.trial_count
            if not self.design.unsettled:
                break
        compute(plan.once)
        if self.shard:
            probes.take(prober.common_probes(self.design))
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
        return self._plan_from(stored)

    def _plan_from(self, stored: Mapping[str, Sequence[range]]) -> Plan:
        plan = make_plan(self.design, stored)
        return with_strides(share_of(plan, self.design, self.shard) if self.shard else plan)

    def _resource(
        self, jobs: int | None, scheduler: Any, display: Display
    ) -> contextlib.AbstractContextManager[ComputeResource]:
        """`scheduler` is an address, a Dask client, or None for this machine."""
        experiment = self.design.experiment
        setup = Setup(
            experiment.local, experiment.files, self._values, library_versions(), experiment.timeout
        )
        if scheduler is None:
            return this_machine(setup, jobs, display.say)
        try:
            from robfw.runner.cluster import dask_cluster
        except ImportError as error:
            raise InputError(f'a scheduler needs Dask: pip install "robfw[dask]" ({error})') from None
        return dask_cluster(setup, scheduler, jobs, display.say)
