"""Running experiments and reading stores from Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robfw.plugin.trial import Trial
from robfw.registry.local import read_local_code
from robfw.registry.registry import Registry
from robfw.replay.replay import Replay
from robfw.report.canvas import Drawing
from robfw.report.derived import Summary
from robfw.report.factors import Filter, Wording
from robfw.report.formats import as_csv
from robfw.report.gallery import galleries
from robfw.report.page import Page
from robfw.report.stored import stored_experiments
from robfw.report.table import Table, find_quantity
from robfw.store.contents import list_experiments
from robfw.store.merge import merge_stores
from robfw.store.query import Parameters, resolve_query, run_query
from robfw.store.removal import delete_results
from robfw.study import Study
from robfw.terminal.overview import failed_trials, merge_lines
from robfw.terminal.progress import Display

if TYPE_CHECKING:  # a run needs no pandas, which is slow to import
    import pandas as pd

__all__ = ["Page", "Results", "Table", "as_csv", "merge", "run"]

_REPORT_LOG_SECONDS = 3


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
    unfinished
        In what `merge` returns: by experiment, the parts that are missing or unfinished, such as "2/5".

    References
    ----------
    The manual's pages docs/guides/python.md and docs/guides/queries.md.
    """

    def __init__(
        self, store: str | os.PathLike[str] = "results.sqlite", *, computed: int = 0, failed: int = 0
    ) -> None:
        self.store = Path(store).expanduser().absolute()
        self.computed = computed
        self.failed = failed
        self.unfinished: dict[str, list[str]] = {}

    def query(self, query: str | os.PathLike[str], parameters: Parameters = ()) -> "pd.DataFrame":
        """Run a read-only query.

        Parameters
        ----------
        query
            SQL, the path of a .sql file, or the name of a query, such as "means".
        parameters
            A sequence for the query's `?` marks, or a dict for its `:name` marks.

        Returns
        -------
        A DataFrame of the rows. The views that it can read are in docs/guides/queries.md.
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
        quiet: bool = False,
    ) -> None:
        """Write the HTML report, as `robfw report` does. See docs/guides/reports.md.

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
        quiet
            Whether to show no progress.
        """
        from robfw.report.document import write_report

        with Display(quiet=quiet, unit="tables and figures", log_seconds=_REPORT_LOG_SECONDS) as progress:
            write_report(
                self.store,
                Path(output).expanduser(),
                experiment=experiment,
                figures=None if figures is None else Path(figures).expanduser(),
                formats=formats,
                registry=_registry(plugins),
                progress=progress,
            )

    def table(
        self,
        quantity: str,
        *,
        rows: str | Sequence[str] = (),
        columns: str | Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        without: Mapping[str, Any] | None = None,
        rename: Mapping[str, str] | None = None,
        statistic: str | float = "mean",
        efficiency: str | None = None,
        worst: str | Sequence[str] = (),
        math: bool = False,
        digits: int | None = None,
        errors: bool = True,
        bold: bool = True,
        notes: bool = True,
        experiment: str | None = None,
        measure: str | None = None,
    ) -> Table:
        """A quantity's statistic as a table for a paper, as in `robfw table`. See docs/guides/reports.md.

        Parameters
        ----------
        quantity
            Such as "adjusted_rand", or "fit_seconds" for the fitting time.
        rows, columns
            Factors: "data", "contamination", "estimator", "measure", "n", or a setting such as
            "estimator.alpha". The columns are the estimators by default. What else varies joins the rows.
        where, without
            For each factor, the value or the list of values to keep, or to leave out.
        rename
            What to print in place of the names of factors, levels and the quantity.
        statistic
            Of the replicates: "mean", "median", a number for a quantile, "sd", or for a reported standard
            error its "calibration".
        efficiency
            An estimator, whose statistic is divided by each one's own.
        worst
            Factors over which to take each estimator's worst case.
        math
            Whether what labels have between dollar signs is mathematics.
        digits
            The number of decimals. By default, the median standard error gets two digits.
        errors
            Whether each mean has its standard error beside it. If not, the note gives the greatest.
        bold, notes
            Whether to mark the best estimators, and whether to explain the table in a note.
        experiment, measure
            Which one, if several have the quantity.

        Returns
        -------
        A `robfw.Table`, with `to_latex`, `to_markdown`, `to_html`, `to_csv`, `to_json` and `to_frame`.
        """
        stored, means = find_quantity(
            stored_experiments(self.store, experiment, Registry()), quantity, measure
        )
        wording, summary = Wording(rename, has_math=math), Summary(statistic, efficiency, _names(worst))
        wording.require_known(stored)
        down, across = _names(rows), _names(columns)
        return Table(
            stored,
            quantity,
            summary.of(stored, means, Filter(where or {}, without or {}), wording),
            down,
            across or ([] if "estimator" in down else ["estimator"]),
            wording=wording,
            digits=digits,
            errors=errors,
            bold=bold,
            notes=notes,
        )

    def figure(
        self,
        name: str,
        *,
        against: str | None = None,
        where: Mapping[str, Any] | None = None,
        without: Mapping[str, Any] | None = None,
        rename: Mapping[str, str] | None = None,
        statistic: str | float = "mean",
        efficiency: str | None = None,
        worst: str | Sequence[str] = (),
        math: bool = False,
        scale: str = "linear",
        x_scale: str = "linear",
        rows: str | Sequence[str] = (),
        columns: str | Sequence[str] = (),
        width: str | float = "column",
        height: str | float | None = None,
        shared: bool = True,
        experiment: str | None = None,
        plugins: Sequence[str] = (),
    ) -> Drawing:
        """One figure at its printed size, as `robfw figure` draws it. See docs/guides/reports.md.

        Parameters
        ----------
        name
            A name from `figure_names` or from a report's caption, or else a quantity.
        against
            For a quantity: the varied setting on the horizontal axis, such as "contamination.fraction".
        where, without, rename, statistic, efficiency, worst, math
            As for `table`.
        scale, x_scale
            Of the quantity and of the setting: "linear", "log", "symlog" or "auto".
        rows, columns
            Factors down and across a grid of panels. What else varies joins the rows.
        width, height
            "column" (84 mm), "page" (174 mm), a length such as "120mm", or a number of inches. By default
            the height suits the panels.
        shared
            Whether the panels of a quantity have one vertical scale.
        experiment, plugins
            As for `report`.

        Returns
        -------
        A `robfw.Drawing`, with `save(path)`, the `caption` and the Matplotlib `figure`.
        """
        from robfw.report.plotted import Layout
        from robfw.report.printing import Request, print_figure

        request = Request(
            name,
            against,
            Filter(where or {}, without or {}),
            Wording(rename, has_math=math),
            Summary(statistic, efficiency, _names(worst)),
            Layout(scale, x_scale, tuple(_names(rows)), tuple(_names(columns)), shared),
        )
        return print_figure(galleries(self.store, experiment, _registry(plugins)), request, width, height)

    def figure_names(self, *, experiment: str | None = None, plugins: Sequence[str] = ()) -> list[str]:
        """The figures that `figure` can draw, but for those of quantities with indices."""
        from robfw.report.printing import figure_names

        return figure_names(galleries(self.store, experiment, _registry(plugins)))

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
        The replay. Its `measures` has each measure's `outcome`, and `as_stored`. See docs/guides/running.md.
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

    def experiments(self) -> "pd.DataFrame":
        """A row for each of the store's experiments, with its progress, as `robfw experiments` lists them."""
        return list_experiments(self.store).as_frame()

    def remove(self, experiment: str) -> int:
        """Delete an experiment, with the results that no other has used. Returns how many results went."""
        return delete_results(self.store, experiment, lambda _: True, removing=True)

    def prune(self, experiment: str | None = None) -> int:
        """Delete the stale results of one experiment, or of all. Returns how many went."""
        return delete_results(self.store, experiment, lambda _: True, removing=False)

    def __repr__(self) -> str:
        return f"Results({str(self.store)!r})"


def _registry(plugins: Sequence[str]) -> Registry:
    return Registry(read_local_code(plugins, Path()))


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def run(
    file: str | os.PathLike[str] | Mapping[str, Any],
    store: str | os.PathLike[str] | None = None,
    *,
    shard: str | None = None,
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
        The SQLite file for the results. It is made if there is none. By default it is results.sqlite, or for
        a part such as results-2-of-5.sqlite.
    shard
        The one part to compute, such as "2/5" for the second of five. `merge` joins the parts.
    jobs
        How many worker processes to use. By default, what `joblib.parallel_config` says, or else one for each
        core. Results do not depend on it.
    scheduler
        The address of a Dask scheduler, to run the trials on its cluster. By default, that of
        `joblib.parallel_config(backend="dask")`, or else this machine.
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
    The manual's pages docs/guides/experiments.md and docs/guides/running.md.
    """
    path = None if store is None else Path(store).expanduser()
    study = Study(file, path, shard=shard, retry_failed=retry_failed, recompute=_names(recompute))
    computed = study.run(jobs=jobs, scheduler=scheduler, quiet=quiet)
    failed, _ = failed_trials(study.design, study.store)
    return Results(study.store, computed=computed.trials, failed=failed)


def merge(
    stores: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    store: str | os.PathLike[str] = "results.sqlite",
    *,
    quiet: bool = False,
) -> Results:
    """Join stores, as `robfw merge` does. See docs/guides/running.md.

    Parameters
    ----------
    stores
        The stores of an experiment's parts, or of several experiments. They are never changed.
    store
        The SQLite file that gains their results. It is made if there is none.
    quiet
        Whether to print nothing.

    Returns
    -------
    The store, as `Results`, whose `unfinished` names the parts that are still to come.

    Raises
    ------
    InputError
        If the stores are from different code, settings or seeds. Nothing is then merged.
    """
    results, inputs = Results(store), [stores] if isinstance(stores, str | os.PathLike) else stores
    merged = merge_stores([Path(each).expanduser() for each in inputs], results.store)
    results.unfinished = {name: list(map(str, parts)) for name, parts in merged.lacking.items()}
    Display(quiet=quiet).say("\n".join(merge_lines(merged, results.store)))
    return results
