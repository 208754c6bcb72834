"""The comparison that a run ends with: the estimators side by side, for each data set and contamination."""

import itertools
from pathlib import Path
from typing import Any, cast

from robfw.design.design import Design
from robfw.design.levels import Level
from robfw.design.points import Point
from robfw.plugin.measures import AggregateMeasure, AnyMeasure, Measure, PopulationMeasure
from robfw.plugin.naming import columns_in, with_names
from robfw.report.formats import as_table, printable
from robfw.report.raised import EXPLANATION, from_error, raised_counts
from robfw.report.rounding import left_out, with_error
from robfw.store.query import run_query

_MAX_COMBINATIONS = 48
_SOURCES = {
    Measure: "a mean over replicates, with its Monte Carlo standard error in brackets",
    AggregateMeasure: "from all replicates together",
    PopulationMeasure: "from theory",
}
_SUMMARY = """SELECT estimator, measure, quantity, mean, mcse, replicates, failed, missing FROM summary
WHERE experiment = ? AND data = ? AND contamination = ? ORDER BY quantity"""


def headline(design: Design, store: Path) -> str:
    shown = design.points[:_MAX_COMBINATIONS]
    blocks, raised, any_raised = [], raised_counts(store, design.experiment.name), False
    for names, points in itertools.groupby(shown, lambda point: (point.data.name, point.contamination.name)):
        summary: dict[tuple[str, str], dict[str | None, Any]] = {}
        for estimator, measure, quantity, *rest in run_query(
            store, _SUMMARY, (design.experiment.name, *names)
        ).rows:
            errors = raised[*names, estimator, measure, quantity]
            any_raised |= errors > 0
            summary.setdefault((estimator, measure), {})[quantity] = [*rest, errors]
        if table := _table(list(points), summary):
            blocks.append(printable(f"data {names[0]}, contamination {names[1]}") + f"\n{table}")
    if blocks:
        blocks.append(_legend(shown))
    if any_raised:
        blocks.append(f"{EXPLANATION}\nThe view `results` has each `cause` in its `details`.\n")
    if hidden := len(design.points) - len(shown):
        blocks.append(f"{hidden:,} more combinations are in the view `summary`.\n")
    return "\n".join(blocks)


def _legend(points: list[Point]) -> str:
    levels = [each.measure for point in points for each in point.measurements if not each.skipped]
    lines = []
    for kind, words in _SOURCES.items():
        if own := [each.label for each in levels if isinstance(each.plugin, kind)]:
            which = f" of {', '.join(dict.fromkeys(own))}" * (len(own) < len(levels))
            lines.append(printable(f"Each figure{which} is {words}.") + "\n")
    return "".join(lines)


def _table(points: list[Point], summary: dict[tuple[str, str], dict[str | None, Any]]) -> str:
    measures = {
        measurement.measure.name: measurement.measure
        for point in points
        for measurement in point.measurements
        if not measurement.skipped
    }
    rows, data, estimator = [], points[0].data, points[0].estimator
    for name, level in measures.items():
        by_estimator = [summary.get((point.estimator.name, name), {}) for point in points]
        for quantity in _quantities(level, by_estimator):
            word = cast(AnyMeasure, level.plugin).undefined_means
            shown = quantity and with_names(quantity, *map(columns_in, (data.plugin, estimator.plugin)))
            rows.append([name, shown, *(_figure(stored, quantity, word) for stored in by_estimator)])
    if not rows:
        return ""
    estimators = [point.estimator.name for point in points]
    across = as_table(["measure", "quantity", *estimators], rows)
    if len(estimators) <= 4:
        return across
    columns = [f"{measure}: {quantity}" if quantity else str(measure) for measure, quantity, *_ in rows]
    turned = [[name, *(row[index] for row in rows)] for index, name in enumerate(estimators, 2)]
    return min(as_table(["estimator", *columns], turned), across, key=lambda table: table.index("\n"))


def _quantities(level: Level, by_estimator: list[dict[str | None, Any]]) -> list[str | None]:
    stored = sorted({quantity for each in by_estimator for quantity in each if quantity is not None})
    return [*cast(AnyMeasure, level.plugin).headline_among(stored)] or [None]


def _figure(stored: dict[str | None, Any], quantity: str | None, undefined: str) -> str:
    if quantity not in stored and None not in stored:
        return ""
    mean, mcse, replicates, failed, missing, errors = stored.get(quantity) or stored[None]
    lacking = left_out(
        failed, missing, replicates + failed + missing, "skipped" if None in stored else undefined
    )
    figure = "" if mean is None else with_error(mean, mcse)
    return ", ".join(filter(None, [figure, from_error(errors, replicates), lacking]))
