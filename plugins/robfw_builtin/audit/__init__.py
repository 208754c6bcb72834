"""The audit: how far the clusters of a user's own data, or a regression's findings, can be trusted."""

import contextlib
import os
import sys
import tempfile
from collections import ChainMap
from collections.abc import Mapping, Sequence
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
    formula: str | None = None,
    term: str | Sequence[str] | None = None,
    method: str | robfw.Estimator | None = None,
    errors: str | None = None,
    cluster: Any = None,
    weights: Any = None,
    by: Any = None,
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
) -> Any:
    """Recommend a clustering, find the outliers, and say how few added points break each cluster.

    With a `formula`, say how few rows overturn a regression's finding instead.

    Parameters
    ----------
    data
        A DataFrame, or an array with a row for each case.
    k
        The number of clusters. By default it is chosen.
    formula, method, errors, cluster, weights
        A regression, as for `regress`. The method is by default "least_squares".
    term, by
        The term or terms to audit, by default the first, and a column whose groups are deleted whole.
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
        Whether to test the clusters or prove a count, which is slow, and the fits for each cluster's search.
    output
        A folder for the files that `robfw audit` writes. By default nothing is kept.
    seed, jobs
        For the searches: their seed, and how many worker processes.
    quiet
        Whether to print nothing. Otherwise the verdict is printed as soon as it is known.

    Returns
    -------
    An `Audit`, which a notebook shows as the report. Its `labels` has each row's `cluster` and `outlier`.
    With a formula it is a `RegressionAudit`, whose `terms` have the counts.

    References
    ----------
    The manual's pages docs/guides/audit.md and docs/guides/regression.md.
    """
    import pandas as pd

    from robfw_builtin.audit.folders import Folder
    from robfw_builtin.audit.labelled import labelled_frame

    if isinstance(data, str | os.PathLike):
        raise robfw.InputError(
            "audit takes a DataFrame or an array. Read the file with pandas, or use robfw audit."
        )
    frame = pd.DataFrame(data)  # type: ignore[arg-type]
    of_clusters = {"k": k, "columns": columns, "log": log, "alpha": alpha, "budget": budget}
    of_terms: dict[str, Any] = {"term": term, "method": method, "errors": errors, "by": by}
    of_clusters |= {"scale": None if scale == "within" else scale}
    require_one_subject(formula, of_clusters, of_terms | {"cluster": cluster, "weights": weights})
    if formula is not None:
        from robfw_builtin.audit.regression.steps import SUBJECT, audit_regression
        from robfw_builtin.formula.model import Model

        caller = sys._getframe(1)
        model = Model(formula, frame, cluster, weights, ChainMap(caller.f_locals, caller.f_globals))
        return audit_regression(
            model,
            "a regression",
            "row",
            Folder(Path(output).expanduser(), subject=SUBJECT) if output else None,
            lambda added: labelled_frame(
                frame, pd.DataFrame(added, model.terms.rows).reindex(range(len(frame)))
            ),
            prove=searches,
            seed=seed,
            quiet=quiet,
            **of_terms,
        )

    from robfw_builtin.audit.measurements import from_frame
    from robfw_builtin.audit.settings import Settings
    from robfw_builtin.audit.steps import run_audit

    settings = Settings.of(
        k=k, log=log, scale=scale, alpha=alpha, searches=searches, budget=budget, seed=seed, jobs=jobs
    )
    measurements = from_frame(frame, columns, drop_missing=drop_missing)

    def labelled(_: "Findings", result: "Audit") -> str:
        return labelled_frame(frame, result.labels)

    with contextlib.ExitStack() as stack:
        folder = Folder(Path(output or stack.enter_context(tempfile.TemporaryDirectory())).expanduser())
        return run_audit(measurements, settings, folder, labelled=labelled if output else None, quiet=quiet)


def require_one_subject(
    formula: str | None, of_clusters: Mapping[str, Any], of_model: Mapping[str, Any]
) -> None:
    """An option for the other kind of audit must not be ignored in silence."""
    if given := [
        name for name, each in (of_model if formula is None else of_clusters).items() if each is not None
    ]:
        fault = (
            "a regression, and needs a formula"
            if formula is None
            else "clusters, and cannot go with a formula"
        )
        raise robfw.InputError(f"{given[0]} is for an audit of {fault}")
