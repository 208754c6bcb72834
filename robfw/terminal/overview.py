"""Words about a run before and after it: its size, what is stale or skipped, and what failed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from robfw.definition.experiment import Experiment
from robfw.design.design import Design
from robfw.design.shard import Shard
from robfw.registry.registry import KINDS
from robfw.report.formats import printable
from robfw.runner.plan import Plan
from robfw.runner.task import library_versions
from robfw.store.merge import Merged
from robfw.store.query import run_query
from robfw.terminal.catalogue import origin_of

_MAX_LISTED = 12
_FAILURES = """SELECT count(DISTINCT trial), min(message) FROM failures
WHERE experiment = ? AND status <> 'skipped'"""
_WARNINGS = "SELECT count(DISTINCT trial), min(message) FROM warnings WHERE experiment = ?"
_SKIPS = """SELECT measure, count(*), message FROM failures
WHERE experiment = ? AND status = 'skipped' GROUP BY measure, message"""


class Computed(NamedTuple):
    trials: int
    wholes: int  # results of whole combinations


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_line(design: Design) -> str:
    experiment = design.experiment
    up_to = "up to " if experiment.targets else ""
    size = (
        f"{counted(len(design.points), 'combination')} x {up_to}{counted(experiment.replicates, 'replicate')}"
    )
    own = {
        f"{each.replicates:,} for {each.label}": 0 for each in experiment.tables["measure"] if each.replicates
    }
    size += f" ({', '.join(own)})" if own else ""
    trials = sum(point.most_trials for point in design.points)
    excluded = f" ({counted(design.excluded, 'combination')} excluded)" if design.excluded else ""
    return printable(f"{experiment.name}: {size}, {up_to}{counted(trials, 'trial')}{excluded}")


def part_lines(shard: Shard | None) -> list[str]:
    return [f"This is part {shard}. `robfw merge` joins the stores of all parts."] if shard else []


def merge_lines(merged: Merged, store: Path) -> list[str]:
    lines = [f"Merged into {store}." if merged.changed else f"{store} already had all of these results."]
    lines += map(printable, dict.fromkeys(merged.notices))
    for name, parts in merged.lacking.items():
        states = [
            f"part {shard} is " * (shard.parts > 1)
            + (f"unfinished, with {done:,} of {counted(due, 'result')}" if done else "missing")
            for shard, (done, due) in parts.items()
        ]
        lines += _section(printable(f"The experiment {name} is not complete:"), states)
    waiting = [f"{measure}, in {name}" for name, measure in sorted(merged.uncombined)]
    lines += _section("These measures have all their rows, but only a run can combine them:", waiting)
    if merged.lacking or waiting:
        lines.append(f"`robfw run FILE --store {store}` computes what is left, and nothing else.")
    return lines


def stale_lines(stale: Counter[str]) -> list[str]:
    reasons = [f"{counted(count, 'result')}: {reason}" for reason, count in sorted(stale.items())]
    return _section("Stale, so kept in the store but left out of the views:", reasons)


def version_lines(others: Mapping[str, Sequence[str]], plan: Plan) -> list[str]:
    """`others` has, by library, the other versions that made the stored results."""
    present = library_versions()
    changes = [
        f"{name} {' and '.join(versions)}, and this run has {present[name]}"
        for name, versions in others.items()
    ]
    title = "This run adds to results that were made with other versions, which may give other numbers:"
    return _section(title, changes if plan.trials or plan.once else [])


def precedence_lines(experiment: Experiment) -> list[str]:
    """A line for each of the experiment's plugins that hides another of its name."""
    registry = experiment.registry
    used = {table.plugin for tables in experiment.tables.values() for table in tables}
    return [
        printable(f"The {plugin.plugin_kind} {plugin.name} is from {origin_of(registry, plugin, provider)}.")
        for plugin, provider in registry.listing()
        if plugin in used and registry.hidden(plugin.plugin_kind, plugin.name)
    ]


def session_lines(names: list[str]) -> list[str]:
    return _section("Workers get these values as they are now, and not as their files set them:", names)


def dry_run_text(design: Design, plan: Plan, notes: list[str]) -> str:
    lines = [size_line(design), *precedence_lines(design.experiment)]
    levels = design.levels()
    for kind in KINDS:
        names = list(dict.fromkeys(level.name for level in levels if level.kind == kind))
        lines += _section(f"{kind}: {counted(len(names), 'level')}", names)
    skips = Counter(
        (measurement.measure.name, measurement.skipped)
        for point in design.points
        for measurement in point.measurements
        if measurement.skipped
    )
    reasons = [f"{name}, in {counted(count, 'combination')}: {why}" for (name, why), count in skips.items()]
    lines += _section("To be skipped:", reasons) + notes
    more = ", and then as many more as the precision needs" if design.unsettled else ""
    lines.append(f"To compute: {_work(design, Computed(plan.trial_count, len(plan.once)))}{more}.")
    return "\n".join(lines) + "\n"


def failed_trials(design: Design, store: Path) -> tuple[int, str | None]:
    """How many of the experiment's trials failed, with one of the messages."""
    count, message = run_query(store, _FAILURES, (design.experiment.name,)).rows[0]
    return count, message


def closing_lines(design: Design, computed: Computed, store: Path, seconds: float) -> list[str]:
    failed, example = failed_trials(design, store)
    work = _work(design, computed)
    lines = [f"Computed {work} in {seconds:.1f} s; {failed:,} failed. Results are in {store}."]
    lines += _precision_lines(design)
    if failed:
        lines.append(printable(f"The view `failures` has each cause, such as: {example:.200}"))
    warned, warning = run_query(store, _WARNINGS, (design.experiment.name,)).rows[0]
    if warned:
        lines.append(
            printable(
                f"The view `warnings` has some from {counted(warned, 'trial')}, such as: {warning:.200}"
            )
        )
    skips = run_query(store, _SKIPS, (design.experiment.name,)).rows
    return lines + _section(
        "Skipped:", [f"{name}, in {counted(count, 'trial')}: {why}" for name, count, why in skips]
    )


def _precision_lines(design: Design) -> list[str]:
    if not design.experiment.targets:
        return []
    verdicts = [{goal.status for goal in point.goals} - {"skipped"} for point in design.points]
    reached, short = verdicts.count({"reached"}), sum("not reached" in each for each in verdicts)
    lines = [f"The precision was reached in {reached:,} of {counted(len(verdicts), 'combination')}."]
    if short:
        limits = {
            goal.most for point in design.points for goal in point.goals if goal.status == "not reached"
        }
        most = counted(min(limits), "replicate") + (" or more" if len(limits) > 1 else "")
        lines.append(f"It was not reached in {short:,}, after {most}. The view `precision` says which.")
    return lines


def _work(design: Design, computed: Computed) -> str:
    trials = f"{counted(computed.trials, 'trial')} of {design.trials:,}"
    wholes = counted(computed.wholes, "whole-combination result")
    return wholes if not design.trials else f"{trials} and {wholes}" if computed.wholes else trials


def _section(title: str, items: list[str]) -> list[str]:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
    return [title, *(f"  {printable(item)}" for item in items[:_MAX_LISTED] + more)] if items else []
