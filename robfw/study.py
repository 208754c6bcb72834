"""An experiment file and a store, taken through every step from checking to the last write."""

import contextlib
import os
import time
from collections import Counter
from pathlib import Path

from robfw.definition.load import load_experiment
from robfw.design.design import build_design
from robfw.plugin.errors import InputError
from robfw.report.overview import closing_lines, size_line, stale_lines
from robfw.report.progress import Display
from robfw.runner.plan import make_plan
from robfw.runner.schedule import run_plan
from robfw.store.connect import holds_store, reading, writing
from robfw.store.inventory import collected_rows, stale_results, stored_replicates
from robfw.store.views import check_views
from robfw.store.writer import Writer


class Study:
    """Making one checks everything and writes nothing, which is all that a dry run does."""

    def __init__(self, file: str | os.PathLike[str], store: Path, *, retry_failed: bool = False) -> None:
        self.design = build_design(load_experiment(Path(file)))
        self.store = store
        self._retry_failed = retry_failed
        registry = self.design.experiment.registry
        check_views(registry.views())
        registry.queries()  # raises if a name is taken twice

        stored: dict[str, list[range]] = {}
        self.stale: Counter[str] = Counter()
        if holds_store(store):
            with reading(store) as connection:
                stored = stored_replicates(connection, self.design, retry_failed=retry_failed)
                self.stale = stale_results(connection, self.design)
        self.plan = make_plan(self.design, stored)

    def run(self, *, jobs: int | None, quiet: bool = False) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1, not {jobs}. Leave it out to use every core.")
        started = time.monotonic()
        display = Display(quiet=quiet)
        experiment = self.design.experiment
        with writing(self.store) as connection:
            writer = Writer(connection, self.design, retry_failed=self._retry_failed)
            for line in [size_line(self.design), *stale_lines(self.stale)]:
                display.say(line)
            arriving = run_plan(
                experiment, self.plan, jobs=jobs, collected=self._collected, notify=display.say
            )
            finished = False
            try:
                with (
                    display.counting(self.plan.trial_count + len(self.plan.once)),
                    contextlib.closing(arriving),
                ):
                    for reports in arriving:
                        writer.write(reports)
                        display.advance(len(reports))
                finished = True
            finally:
                writer.close(finished=finished)
        for line in closing_lines(self.design, self.plan, self.store, time.monotonic() - started):
            display.say(line)

    def _collected(self, cell: str) -> tuple[str, ...]:
        with reading(self.store) as connection:  # its own, since joblib makes tasks on other threads
            return collected_rows(connection, cell, self.design.experiment.replicates)
