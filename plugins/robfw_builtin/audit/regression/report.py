"""The report: the verdicts, then each term's rows, then least squares beside MM, and the outliers."""

import functools
import math
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.audit.pages import WIDTH, render
from robfw_builtin.audit.phrases import listing
from robfw_builtin.audit.regression.verdict import TermAudit
from robfw_builtin.formula.breakdown import Breakdown
from robfw_builtin.formula.plot import BLUE, RED
from robfw_builtin.formula.result import Regression
from robfw_builtin.formula.summary import about_dropped, about_rows, doubts, number, p_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SEARCHED = 400  # rows for each term: MM's search takes about no longer for more
_MM_WORK = 4e7  # those rows times the terms squared: some 15 seconds, beyond which M takes MM's place
_MOST_ROWS, _MOST_EXTREME, _MOST_VARIABLES = 500, 10, 8  # in a table of deletions; of outliers; of either


class Report:
    """It is rendered before the proofs and again after them, and fits each method once."""

    def __init__(
        self, result: Regression, terms: dict[str, TermAudit], title: str, row_word: str, by: str | None
    ) -> None:
        self._result, self._terms, self._title, self._row_word, self._by = result, terms, title, row_word, by
        count = len(result.params)
        is_slow = min(result.nobs, _MOST_SEARCHED * count) * count**2 > _MM_WORK
        self._robust = "biweight M" if is_slow and result.estimator.name != "mm_regression" else "MM"
        self._deletions: dict[tuple[str, int], dict[str, Any]] = {}

    def page(self) -> robfw.Page:
        terms = [
            (audit, audit.sign and audit.sign.count and self._of(audit, audit.sign))
            for audit in self._terms.values()
        ]
        return render("regression/report.html", f"Audit of {self._title}", terms=terms, **self._context)

    @functools.cached_property
    def _fits(self) -> dict[str, Regression | str]:
        """By method, its fit or why there is none. Those of a linear model say nothing of another."""
        own, names = self._result, {"least_squares": "least squares", "mm_regression": "MM"}
        fits: dict[str, Regression | str] = {names.get(own.estimator.name, own.estimator.name): own}
        robust = "mm_regression" if self._robust == "MM" else robfw.estimator("m_regression", loss="biweight")
        for name, method in [("least squares", "least_squares"), (self._robust, robust)] * own.is_linear:
            robfw.estimator(method).prepare()
            try:
                fits[name] = fits.get(name) or Regression(own.model, method, "auto", own.seed)
            except robfw.InputError as error:
                fits[name] = str(error)
        return fits

    @property
    def judge(self) -> Regression:
        """The fit that tells the outliers. It is MM's unless that is degenerate, since they mask others."""
        robust = self._fits.get(self._robust)
        return robust if isinstance(robust, Regression) and robust.scale else self._result

    @functools.cached_property
    def _context(self) -> dict[str, Any]:
        result, judge, leverage = self._result, self.judge, self._result.model.leverage
        fits = {name: fit for name, fit in self._fits.items() if isinstance(fit, Regression)}
        residuals = (judge.resid if judge.scale == 0 else judge.standardized_resid).to_numpy()
        is_outlier = judge.outliers.to_numpy()
        is_far = leverage.distances > (leverage.limit or math.inf)

        def furthest(sizes: robfw.Floats, among: Any) -> list[list[str]]:
            return self._rows(np.argsort(-sizes * among, kind="stable")[: min(among.sum(), _MOST_EXTREME)])

        def draw(figure: "Figure") -> None:
            judge.plot(figure.add_subplot())

        return {
            "result": result,
            "about_rows": about_rows(result),
            "dropped": about_dropped(result),
            "row_word": self._row_word,
            "by": self._by,
            "headings": [self._row_word, "residual", "leverage", *self._variables],
            "fits": fits,
            "robust": result.is_linear and self._robust,
            "failed": {name: why for name, why in self._fits.items() if name not in fits},
            "doubts": {name: doubts(fit) for name, fit in fits.items()},
            "estimates": {
                t: [cell for fit in fits.values() for cell in _cells(fit, t)] for t in result.params.index
            },
            "judge": next(name for name, fit in fits.items() if fit is judge),
            "outlier_map": robfw.Canvas.picture(draw, (WIDTH, 3.8)),
            "counts": [int(each.sum()) for each in (is_outlier, is_far, is_outlier & is_far)],
            "has_leverage": leverage.limit is not None,
            "outliers": furthest(np.abs(residuals), is_outlier),
            "leverage_points": furthest(leverage.distances, is_far),
            "version": version("robfw"),
        }

    @functools.cached_property
    def _variables(self) -> dict[str, "pd.Series[Any]"]:
        """Any text that tells the rows apart comes first, then the response and the audited terms."""
        terms, table = self._result.model.terms, self._result.model.table.rename(columns=str)
        audited = [t for t in terms.formula.terms if self._terms.keys() & terms.columns[str(t)]]
        exprs = [terms.formula.response, *(f.expr for t in audited + terms.formula.terms for f in t.factors)]
        texts = table.loc[:, ~table.columns.duplicated()].select_dtypes(["object", "string"])
        names = [name for name in map(str, texts) if texts[name].astype(str).is_unique][:1]
        names += (name for expr in exprs for name in terms.formula.variables.get(expr, ()))
        return {name: table[name].iloc[terms.rows] for name in list(dict.fromkeys(names))[:_MOST_VARIABLES]}

    def _rows(self, rows: robfw.Ints) -> list[list[str]]:
        scores = (each.iloc[rows].round(1) for each in (self.judge.standardized_resid, self.judge.leverage))
        columns = self._result.model.index[rows], *scores, *(c.iloc[rows] for c in self._variables.values())
        return [
            [f"{cell:z.6g}".replace("nan", "") if isinstance(cell, float) else str(cell) for cell in row]
            for row in zip(*columns, strict=True)
        ]

    def _of(self, audit: TermAudit, found: Breakdown) -> dict[str, Any]:
        """The figure and the table of the deletions, which are made again only if the proof finds fewer."""
        if (key := (audit.term, len(found.deletion.steps))) not in self._deletions:
            path, steps = found.deletion.path(), found.deletion.steps[:_MOST_ROWS]
            after = dict(zip(path.counts.tolist(), map(number, path.estimates), strict=True))
            table: list[list[Any]] = self._rows(np.array([step[0] for step in steps]))
            if found.groups:
                labels = (self._result.model.index[step].tolist() for step in steps)
                table = [
                    [group, len(own), listing(own)] for group, own in zip(found.groups, labels, strict=False)
                ]
            self._deletions[key] = {
                "picture": robfw.Canvas.picture(
                    lambda figure: self._draw_path(figure, audit, path), (WIDTH, 3.0)
                ),
                "table": [[place, after.get(place, ""), *row] for place, row in enumerate(table, 1)],
                "outliers": int(self.judge.outliers.iloc[found.deletion.rows].sum()),
            }
        return self._deletions[key]

    def _draw_path(self, figure: "Figure", audit: TermAudit, path: Any) -> None:
        axes, (counts, estimates, errors) = figure.add_subplot(), path
        low, high = self._result.conf_int().loc[audit.term].to_numpy()
        reach = errors * (high - low) / 2 / self._result.bse[audit.term]
        axes.fill_between(
            counts, estimates - reach, estimates + reach, color=BLUE, alpha=0.15, lw=0, label="95% interval"
        )
        axes.plot(counts, estimates, "o-" if len(counts) < 60 else "-", color=BLUE, label="estimate")
        axes.axhline(0, color="0.2", linewidth=1)
        axes.plot(audit.usual.median, 0, "D", color=RED, label="what Normal samples need")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel=f"{'groups' if self._by else 'rows'} deleted", ylabel="estimate")


def _cells(fit: Regression, term: str) -> list[str]:
    if term in fit.undefined:
        return ["see below", "", ""]
    return [number(fit.params[term], fit.bse[term]), number(fit.bse[term]), p_value(fit.pvalues[term])]
