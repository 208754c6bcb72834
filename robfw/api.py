"""Running experiments and reading stores from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from robfw.plugin.trial import Trial
from robfw.registry.local import read_local_code
from robfw.registry.registry import Registry
from robfw.replay.replay import Replay
from robfw.report.formats import as_csv
from robfw.store.contents import list_experiments
from robfw.store.query import Parameters, resolve_query, run_query
from robfw.store.removal import prune, remove_experiment
from robfw.study import Study
from robfw.terminal.overview import failed_trials

__all__ = ["Results", "as_csv", "run"]


class Results:
    """A store to query. After `run`, `computed` counts the trials run, and `failed` all that failed."""

    def __init__(
        self, store: str | os.PathLike[str] = "results.sqlite", *, computed: int = 0, failed: int = 0
    ) -> None:
        self.store = Path(store).expanduser().absolute()
        self.computed = computed
        self.failed = failed

    def query(self, query: str | os.PathLike[str], parameters: Parameters = ()) -> pd.DataFrame:
        """Run read-only SQL, a .sql file or a named query. `parameters` fill its `?` or `:name` marks."""
        return run_query(self.store, resolve_query(self.store, os.fspath(query)), parameters).as_frame()

    def report(
        self,
        output: str | os.PathLike[str] = "report.html",
        *,
        experiment: str | None = None,
        figures: str | os.PathLike[str] | None = None,
        formats: Sequence[str] = ("pdf",),
        plugins: Sequence[str] = (),
        summary: str = "",
    ) -> None:
        """Write the HTML report, as `robfw report` does, with `summary` as plain text at its head.

        Each figure is also saved in the folder `figures`. `plugins` are local files that add figures.
        """
        from robfw.report.document import write_report

        write_report(
            self.store,
            Path(output).expanduser(),
            experiment=experiment,
            figures=None if figures is None else Path(figures).expanduser(),
            formats=formats,
            registry=Registry(read_local_code(plugins, Path())),
            summary=summary,
        )

    def replay(
        self,
        trial: str,
        *,
        sample: str | os.PathLike[str] | None = None,
        debug: bool = False,
        measure: str | None = None,
        experiment: str | None = None,
        edited: bool = False,
        trust: bool = False,
    ) -> Replay:
        """Rerun one trial in this process, as `robfw replay` does, and print the traceback if it fails.

        There is no time limit, and a crash ends this process. `trial` gives the sample with no such risk.
        Code in a store that someone else made runs only with `trust`.
        """
        replay = Replay(self.store, trial, measure=measure, experiment=experiment, edited=edited, trust=trust)
        replay.run(sample=sample, debug=debug)
        return replay

    def trial(self, trial: str, *, trust: bool = False) -> Trial:
        """A stored trial, rebuilt as by `replay`. Its samples and fits are made when first asked for."""
        return Replay(self.store, trial, trust=trust).trial

    def experiments(self) -> pd.DataFrame:
        """The store's experiments, with their progress."""
        return list_experiments(self.store).as_frame()

    def remove(self, experiment: str) -> int:
        """Delete an experiment, with the results that no other has used. Returns how many results went."""
        return remove_experiment(self.store, experiment, lambda _: True)

    def prune(self, experiment: str | None = None) -> int:
        """Delete the stale results of one experiment, or of all. Returns how many went."""
        return prune(self.store, experiment, lambda _: True)

    def __repr__(self) -> str:
        return f"Results({str(self.store)!r})"


def run(
    file: str | os.PathLike[str] | Mapping[str, Any],
    store: str | os.PathLike[str] = "results.sqlite",
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    recompute: str | Sequence[str] = (),
    quiet: bool = False,
) -> Results:
    """Compute whatever the store lacks of this experiment file, on `jobs` cores (by default, all).

    A dict with the file's keys will do too. There `use` may be a plugin class, and a table a plugin itself.
    `recompute` names plugins, labels or levels to compute anew, after a change that robfw cannot see.

    With `scheduler`, the address of a Dask scheduler, the trials run on its cluster. Raises InputError if the
    file or the store is at fault, and RunError if the run cannot go on. Finished work is kept either way.
    """
    names = [recompute] if isinstance(recompute, str) else recompute
    study = Study(file, Path(store).expanduser(), retry_failed=retry_failed, recompute=names)
    computed = study.run(jobs=jobs, scheduler=scheduler, quiet=quiet)
    failed, _ = failed_trials(study.design, study.store)
    return Results(study.store, computed=computed.trials, failed=failed)
