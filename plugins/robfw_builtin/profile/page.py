"""A profile's table and page, from its store."""

import base64
import contextlib
import json
import math
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

import robfw

PAGE = "profile.html"

_BOLD = 2.5  # the width of the lines of the estimator that is profiled
_LATEST = "SELECT experiment, text FROM runs ORDER BY run DESC LIMIT 1"
_BREAKDOWN = """SELECT estimator, 1.0 * count / (n + count * (mode = 'add')) AS breakdown_point,
    coalesce(count <= lower_count, 0) AS proved, from_error
FROM (
    SELECT estimator, n, mode, max(CASE WHEN lower_proved THEN lower_count END) AS lower_count,
        min(min(coalesce(min_count, upper_count), coalesce(upper_count, min_count))) AS count,
        max(from_error) AS from_error
    FROM breakdown WHERE experiment = ? AND components = 1 AND cluster IS NULL GROUP BY estimator
)"""
_VARIANCES = """SELECT * FROM variances
WHERE experiment = ? AND parameter = other AND NOT contaminated AND asymptotic NOT NULL"""
_VALUES = """SELECT estimator, quantity, value, details FROM results WHERE experiment = ?
AND replicate IS NULL AND (quantity LIKE 'gross_error%' OR quantity IN ('max_bias', 'by_refits'))"""
_LEVELS = "SELECT estimator, estimator_label, data, baseline FROM measure_declarations WHERE experiment = ?"
_REASONS = """SELECT estimator, group_concat(DISTINCT measure_label), message FROM failures
WHERE experiment = ? AND measure_role IS NOT 'breakdown_bound' GROUP BY estimator, message"""


class Profile:
    """One estimator beside its rivals.

    Attributes
    ----------
    table
        A DataFrame with a row for each estimator, and the one profiled first.
    page, results, folder
        The `robfw.Page`, the store as `robfw.Results`, and where both are.
    """

    def __init__(self, results: robfw.Results, folder: Path) -> None:
        self.results, self.folder = results, folder
        [(self._name, self._text)] = results.query(_LATEST).to_numpy()
        self._file = tomllib.loads(self._text)
        levels, labels = (
            self._query(_LEVELS),
            [each.get("label", each["use"]) for each in self._file["estimator"]],
        )
        if levels["data"].nunique() > 1:
            raise robfw.InputError("a profile has one model, and this file has several. Use robfw report.")
        self._baseline = levels["baseline"].iloc[0]
        order = levels.sort_values(
            "estimator_label", key=lambda column: column.map(labels.index), kind="stable"
        )
        self.table = self._table().reindex(order["estimator"].unique()).rename_axis("estimator")
        self._reasons = self._query(_REASONS).to_numpy().tolist()
        self.page = self._page()

    def __repr__(self) -> str:
        notes = [f"{estimator}, {measures}: {message}" for estimator, measures, message in self._reasons]
        return "\n".join([self._cells().to_string(index_names=False), *notes])

    def _repr_html_(self) -> str:
        return self.page.body

    def _query(self, sql: str) -> pd.DataFrame:
        return self.results.query(sql, [self._name])

    def _table(self) -> pd.DataFrame:
        rows, values = self._query(_VARIANCES), self._query(_VALUES)
        if any("parameters" in each for each in self._file["measure"]):
            # The variance of the first scale's logarithm, so that a scale and a scatter can be compared
            rows = rows[rows["parameter"].isin(["scale", "scale[0]", "scatter[0,0,0]"])]
            units = rows["estimand"] ** 2 * rows["parameter_name"].map({"scale": 1, "scatter": 4})
        else:
            units = (rows := rows[rows["of_interest"] == 1])["of_interest"]
        sums = (
            rows[["asymptotic", "asymptotic_error"]]
            .astype(float)
            .div(units, axis=0)
            .groupby(rows["estimator"])
            .sum()
        )
        efficiency = sums["asymptotic"].get(self._baseline, math.nan) / sums["asymptotic"]

        def of(quantity: str) -> "pd.Series[float]":
            return values[values["quantity"] == quantity].groupby("estimator")["value"].max()

        biases = values[values["quantity"] == "max_bias"]
        shares = biases["details"].map(lambda details: json.loads(details)["fraction"])
        columns = {
            "efficiency": efficiency,
            "efficiency_error": efficiency * sums["asymptotic_error"] / sums["asymptotic"],
            "by_refits": of("by_refits"),
            "gross_error_sensitivity": of("gross_error_sensitivity"),
            "gross_error_sensitivity_error": of("gross_error_sensitivity_error"),
        } | {
            f"max_bias_{share:g}": own.groupby("estimator")["value"].max()
            for share, own in biases.groupby(shares)
        }
        return (
            self._query(_BREAKDOWN)
            .set_index("estimator")
            .join(pd.DataFrame(columns), how="outer")
            .astype(float)
        )

    def _cells(self) -> pd.DataFrame:
        def shown(value: float, form: str = "#.3g") -> str:
            return "none" if math.isnan(value) else "infinite" if math.isinf(value) else format(value, form)

        def cells(row: dict[Any, float]) -> dict[str, str]:
            point = shown(row["breakdown_point"], ".2f")
            point = "none found" if point == "none" else "at most " * (row["proved"] != 1) + point

            def with_error(name: str, form: str) -> str:
                has_error = row["by_refits"] == 1 and math.isfinite(error := row[f"{name}_error"])
                return shown(row[name], form) + (f" ± {error:.2g}" if has_error else "")

            biases = {
                str(key).removeprefix("max_bias_"): each
                for key, each in row.items()
                if "max_bias_" in str(key)
            }
            return {
                "breakdown point": point + ", by an error" * (row["from_error"] > 0),
                "efficiency": with_error("efficiency", ".3f"),
                "gross-error sensitivity": with_error("gross_error_sensitivity", "#.3g"),
            } | {f"bias at {100 * float(share):g}%": shown(each) for share, each in biases.items()}

        return pd.DataFrame([cells(row) for row in self.table.to_dict("records")], self.table.index)

    def _page(self) -> robfw.Page:
        figures: dict[str, Any] = {}
        for name, title, width in ("influence", "Influence function", 9.0), ("max_bias", "Maximum bias", 5.5):
            with contextlib.suppress(robfw.InputError):  # no estimator has a value to draw
                drawing = self.results.figure(name, width=width, experiment=self._name)
                for line in (line for axes in drawing.figure.axes for line in axes.lines):
                    if line.get_label() == self.table.index[0]:
                        line.set(linewidth=_BOLD, zorder=3)
                figures[title] = base64.b64encode(drawing._repr_png_()).decode(), drawing.caption
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        body = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
            title=(title := f"Profile of {self.table.index[0]}"),
            model=self._file["data"][0],
            cells=self._cells(),
            baseline=self._baseline,
            refitted=list(self.table.index[self.table["by_refits"] == 1]),
            reasons=self._reasons,
            figures=figures,
            text=self._text,
        )
        return robfw.Page(title, body)
