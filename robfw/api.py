"""Running experiments and reading stores from Python."""

import os
from pathlib import Path

import pandas as pd

from robfw.report.overview import failed_trials
from robfw.store.query import Parameters, resolve_query, run_query
from robfw.study import Study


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
        columns, rows = run_query(self.store, resolve_query(self.store, os.fspath(query)), parameters)
        return pd.DataFrame.from_records(rows, columns=columns)

    def __repr__(self) -> str:
        return f"Results({str(self.store)!r})"


def run(
    file: str | os.PathLike[str],
    store: str | os.PathLike[str] = "results.sqlite",
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    quiet: bool = False,
) -> Results:
    """Compute whatever the store lacks of this experiment file, on `jobs` cores (by default, all).

    With `scheduler`, the address of a Dask scheduler, the trials run on its cluster. Raises InputError if the
    file or the store is at fault, and RunError if the run cannot go on. Finished work is kept either way.
    """
    study = Study(file, Path(store).expanduser(), retry_failed=retry_failed)
    computed = study.run(jobs=jobs, scheduler=scheduler, quiet=quiet)
    failed, _ = failed_trials(study.design, study.store)
    return Results(study.store, computed=computed.trials, failed=failed)
