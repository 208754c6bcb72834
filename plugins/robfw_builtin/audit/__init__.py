"""The audit: how far the clusters of a user's own data can be trusted."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import robfw

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from robfw_builtin.audit.findings import Findings
    from robfw_builtin.audit.result import Audit

__all__ = ["audit"]


def audit(
    data: "pd.DataFrame | ArrayLike",
    k: int | None = None,
    *,
    columns: Sequence[Any] | None = None,
    log: Sequence[Any] | None = None,
    scale: Literal["within", "mad", "sd", "none"] = "within",
    alpha: float | None = None,
    drop_missing: bool = False,
    searches: bool = True,
    budget: int | None = None,
    output: str | os.PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    quiet: bool = False,
) -> "Audit":
    """Recommend a clustering, find the outliers, and say how few added points break each cluster.

    Parameters
    ----------
    data
        A DataFrame, or an array with a row for each case.
    k
        The number of clusters. By default it is chosen.
    columns
        Those to cluster. By default, every numeric one that varies and is no id.
    log
        The columns to take logs of, or `[]` for none. By default, strong skew is removed where a power can.
    scale, alpha
        For the methods that the recommended one is compared with: what each column is divided by, and the
        share of rows to trim. By default, its spread within the clusters, and the share of outliers.
    drop_missing
        Whether to leave out rows with missing values, which are otherwise refused.
    searches, budget
        Whether to test the clusters, which is the slow part, and with how many fits for each search.
    output
        A folder for the files that `robfw audit` writes. By default nothing is kept.
    seed, jobs
        For the searches: their seed, and how many worker processes.
    quiet
        Whether to print nothing. Otherwise the verdict is printed as soon as it is known.

    Returns
    -------
    An `Audit`, which a notebook shows as the report. Its `labels` has each row's `cluster` and `outlier`.

    References
    ----------
    The manual's page docs/audit.md.
    """
    import pandas as pd

    from robfw_builtin.audit.folders import Folder
    from robfw_builtin.audit.labelled import labelled_frame
    from robfw_builtin.audit.measurements import from_frame
    from robfw_builtin.audit.settings import Settings
    from robfw_builtin.audit.steps import run_audit

    settings = Settings.of(
        k=k, log=log, scale=scale, alpha=alpha, searches=searches, budget=budget, seed=seed, jobs=jobs
    )
    if isinstance(data, str | os.PathLike):
        raise robfw.InputError(
            "audit takes a DataFrame or an array. Read the file with pandas, or use robfw audit."
        )
    frame = pd.DataFrame(data)  # type: ignore[arg-type]
    measurements = from_frame(frame, columns, drop_missing=drop_missing)

    def labelled(_: "Findings", result: "Audit") -> str:
        return labelled_frame(frame, result.labels)

    with contextlib.ExitStack() as stack:
        folder = Folder(Path(output or stack.enter_context(tempfile.TemporaryDirectory())).expanduser())
        return run_audit(measurements, settings, folder, labelled=labelled if output else None, quiet=quiet)
