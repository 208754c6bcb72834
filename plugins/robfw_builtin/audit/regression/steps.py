"""The audit's steps. The verdict is told, and the report written, before the slow proofs."""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

import robfw
from robfw_builtin.audit import folders
from robfw_builtin.audit.phrases import wrapped
from robfw_builtin.audit.progress import note_step, showing_progress
from robfw_builtin.audit.regression.report import Report
from robfw_builtin.audit.regression.verdict import TermAudit, chosen_terms
from robfw_builtin.formula.model import Model
from robfw_builtin.formula.result import Regression
from robfw_builtin.formula.summary import about_dropped, about_model, about_rows

SUBJECT = "a regression"
_MOST_TERMS = 6  # of a factor that is audited only because it comes first
_PROGRESS_SECONDS = 3.0  # between the lines of a proof's progress


class RegressionAudit:
    """An audit's findings. A notebook shows it as the report, and `print` gives its verdict.

    Attributes
    ----------
    regression
        The fit, as `regress` gives it.
    terms
        A `TermAudit` by term, with its `sign`, `significance` and `reversal`, and whether it `is_fragile`.
    """

    def __init__(self, regression: Regression, title: str, row_word: str, by: str | None) -> None:
        self.regression, self.terms = regression, dict[str, TermAudit]()
        self._report = Report(regression, self.terms, title, row_word, by)

    @property
    def labels(self) -> pd.DataFrame:
        """For each fitted row, the columns that `labelled.csv` adds."""
        robust = self._report.judge
        columns: dict[str, pd.Series[Any]] = {
            "residual": robust.standardized_resid,
            "outlier": robust.outliers,
            "leverage": robust.leverage,
        }
        frame = pd.DataFrame({name: each.to_numpy() for name, each in columns.items()})
        for term, audit in self.terms.items():
            steps = audit.sign.deletion.steps if audit.sign else []
            order = {row: place for place, rows in enumerate(steps, 1) for row in rows.tolist()}
            frame[f"order for {term}"] = pd.Series(order, dtype=float)
        return frame.astype({"outlier": int}).set_axis(robust.model.index)

    def verdict(self) -> str:
        result = self.regression
        about = wrapped(" ".join([f"{about_model(result)}, on {about_rows(result)}", *about_dropped(result)]))
        return "\n\n".join([about, *map(_in_words, self.terms.values())])

    def page(self) -> str:
        return self._report.page().html()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML file. Only an earlier report is overwritten."""
        self._report.page().save(path)

    def __repr__(self) -> str:
        return self.verdict()

    def _repr_html_(self) -> str:
        return self._report.page().body


def audit_regression(
    model: Model,
    title: str,
    row_word: str,
    folder: folders.Folder | None,
    labelled: Callable[[dict[str, Any]], str],
    *,
    term: str | Sequence[str] | None,
    method: str | robfw.Estimator | None,
    errors: str | None,
    by: Any,
    prove: bool,
    seed: int,
    quiet: bool = False,
) -> RegressionAudit:
    """`labelled` gives the text of the user's rows with the audit's columns after them."""

    def tell(text: str, file: Any = sys.stderr) -> None:
        if not quiet:
            print(text, file=file, flush=True)

    def write() -> None:
        if folder:
            folder.write(
                folders.ROWS, labelled({str(k): each.to_numpy(object) for k, each in audit.labels.items()})
            )
            folder.write(folders.REPORT, audit.page())

    if folder:
        folder.require_free()
    with showing_progress(quiet=quiet):
        note_step("fitting the regression")
        (estimator := model.estimator(method or "least_squares")).prepare()  # with a notice, if it compiles
        result, by = (
            Regression(model, estimator, errors or "auto", seed),
            model.named(by, "by"),
        )
        terms = chosen_terms(result, [term] if isinstance(term, str) else list(term or ()))
        if not term and len(terms) > _MOST_TERMS:
            shown = f"These are the first {_MOST_TERMS}; name any other."
            tell(f"The first term has {len(terms):,} columns. {shown}")
            del terms[_MOST_TERMS:]
        audit = RegressionAudit(result, title, row_word, by)
        tell(f"{audit.verdict()}\n", sys.stdout)
        for name in terms:
            note_step(f"searching for the rows that overturn {name}")
            audit.terms[name] = TermAudit(result, name, by, row_word)
            tell(f"{_in_words(audit.terms[name])}\n", sys.stdout)
        note_step("finding the outliers, and writing the report")
        write()

    for each in audit.terms.values() if prove else ():
        if (found := each.sign) is None:
            continue
        each.sign = proved = found.proved(_progress(each.term, tell))
        if proved.count != found.count or proved.deletion.is_impossible:
            tell(f"The proof changes the verdict.\n{_in_words(each)}\n", sys.stdout)
        elif (proved.count or 0) > 1:
            bound = each.bound() or f"For {result.estimator.name} there is no proof that fewer cannot."
            tell(wrapped(f"{each.term}: {proved.count:,} deletions change the sign. {bound}"), sys.stdout)
    if prove:
        write()
    return audit


def _in_words(audit: TermAudit) -> str:
    return "\n".join([wrapped(audit.headline()), *(wrapped(line, "- ", "  ") for line in audit.lines())])


def _progress(term: str, tell: Callable[[str], None]) -> Callable[[float, int, int | None], None]:
    last = -math.inf

    def report(done: float, lower: int, upper: int | None) -> None:
        nonlocal last
        if done < 1 and time.monotonic() - last > _PROGRESS_SECONDS:
            last, most = time.monotonic(), f", and at most {upper:,}" if upper else ""
            tell(wrapped(f"Proving the count for {term}, {done:.0%} done: at least {lower:,}{most}."))

    return report
