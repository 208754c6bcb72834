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
    """A store of results, to query, report on and replay.

    Parameters
    ----------
    store
        The SQLite file. It is opened for each call, and only `remove` and `prune` write to it.

    Attributes
    ----------
    computed, failed
        In what `run` returns: the trials that it computed, and all of the experiment's that have failed.

    References
    ----------
    The manual's pages docs/python.md and docs/queries.md.
    """

    def __init__(
        self, store: str | os.PathLike[str] = "results.sqlite", *, computed: int = 0, failed: int = 0
    ) -> None:
        self.store = Path(store).expanduser().absolute()
        self.computed = computed
        self.failed = failed

    def query(self, query: str | os.PathLike[str], parameters: Parameters = ()) -> pd.DataFrame:
        """Run a read-only query.

        Parameters
        ----------
        query
            SQL, the path of a .sql file, or the name of a query, such as "means".
        parameters
            A sequence for the query's `?` marks, or a dict for its `:name` marks.

        Returns
        -------
        A DataFrame of the rows. The views that it can read are in docs/queries.md.
        """
        return run_query(self.store, resolve_query(self.store, os.fspath(query)), parameters).as_frame()

    def report(
        self,
        output: str | os.PathLike[str] = "report.html",
        *,
        experiment: str | None = None,
        figures: str | os.PathLike[str] | None = None,
        formats: Sequence[str] = ("pdf",),
        plugins: Sequence[str] = (),
    ) -> None:
        """Write the HTML report, as `robfw report` does. See docs/reports.md.

        Parameters
        ----------
        output
            The file to write. Only an earlier report is overwritten.
        experiment
            The one to report on. By default, all.
        figures, formats
            A folder in which each figure is also saved, and as which of "pdf", "svg" and "png".
        plugins
            Local plugin files that add figures.
        """
        from robfw.report.document import write_report

        write_report(
            self.store,
            Path(output).expanduser(),
            experiment=experiment,
            figures=None if figures is None else Path(figures).expanduser(),
            formats=formats,
            registry=Registry(read_local_code(plugins, Path())),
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

        There is no time limit, and a crash ends this process. The method `trial` has no such risk.

        Parameters
        ----------
        trial
            A value from the column `trial` of a view.
        sample
            A file to save the trial's sample in.
        debug
            Whether to stop in the debugger: where the trial raises, or else at the start of the fit.
        measure, experiment
            The one measure to take, and the experiment if several have the trial.
        edited
            Whether to use the experiment's files as they are now, and not as they were stored.
        trust
            Whether to run code from a store that someone else made.

        Returns
        -------
        The replay. Its `measures` has each measure's `outcome`, and `as_stored`. See docs/running.md.
        """
        replay = Replay(self.store, trial, measure=measure, experiment=experiment, edited=edited, trust=trust)
        replay.run(sample=sample, debug=debug)
        return replay

    def trial(self, trial: str, *, trust: bool = False) -> Trial:
        """A stored trial, rebuilt as by `replay`, whose parameters these are.

        Returns
        -------
        A `robfw.Trial`. Its samples and fits are made when first asked for.
        """
        return Replay(self.store, trial, trust=trust).trial

    def experiments(self) -> pd.DataFrame:
        """A row for each of the store's experiments, with its progress, as `robfw experiments` lists them."""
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
    """Compute whatever the store lacks of an experiment.

    Parameters
    ----------
    file
        The experiment's TOML file, or a dict with the same keys. In a dict, `use` may be a plugin class, and
        a table may be a plugin itself.
    store
        The SQLite file for the results. It is made if there is none.
    jobs
        How many worker processes to use. By default, one for each core. Results do not depend on it.
    scheduler
        The address of a Dask scheduler, to run the trials on its cluster.
    retry_failed
        Whether to compute again the trials that failed in earlier runs.
    recompute
        Plugins, labels or levels to compute anew, after a change that robfw cannot see.
    quiet
        Whether to print nothing.

    Returns
    -------
    The store, as `Results`.

    Raises
    ------
    InputError
        If the file or the store is at fault.
    RunError
        If the run cannot go on. Finished work is kept after either error.

    References
    ----------
    The manual's pages docs/experiments.md and docs/running.md.
    """
    names = [recompute] if isinstance(recompute, str) else recompute
    study = Study(file, Path(store).expanduser(), retry_failed=retry_failed, recompute=names)
    computed = study.run(jobs=jobs, scheduler=scheduler, quiet=quiet)
    failed, _ = failed_trials(study.design, study.store)
    return Results(study.store, computed=computed.trials, failed=failed)
