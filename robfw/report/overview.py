"""Words about a run before and after it: its size, what is stale or skipped, and what failed."""

from collections import Counter
from pathlib import Path

from robfw.design.design import Design
from robfw.registry.registry import KINDS
from robfw.report.formats import printable
from robfw.runner.plan import Plan
from robfw.store.query import run_query

_MAX_LISTED = 12
_FAILURES = """SELECT count(DISTINCT trial), min(message) FROM failures
WHERE experiment = ? AND status <> 'skipped'"""
_SKIPS = """SELECT measure, count(*), message FROM failures
WHERE experiment = ? AND status = 'skipped' GROUP BY measure, message"""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_line(design: Design) -> str:
    experiment = design.experiment
    size = f"{counted(len(design.points), 'combination')} x {counted(experiment.replicates, 'replicate')}"
    excluded = f" ({counted(design.excluded, 'combination')} excluded)" if design.excluded else ""
    return printable(f"{experiment.name}: {size}, {counted(design.trials, 'trial')}{excluded}")


def stale_lines(stale: Counter[str]) -> list[str]:
    reasons = [f"{counted(count, 'result')}: {reason}" for reason, count in sorted(stale.items())]
    return _section("Stale, so kept in the store but left out of the views:", reasons)


def dry_run_text(design: Design, plan: Plan, stale: Counter[str]) -> str:
    lines = [size_line(design)]
    levels = design.levels()
    for kind in KINDS:
        names = list(dict.fromkeys(level.name for level in levels if level.plugin.plugin_kind == kind))
        lines += _section(f"{kind}: {counted(len(names), 'level')}", names)
    skips = Counter(
        (cell.measure.name, cell.skipped) for point in design.points for cell in point.cells if cell.skipped
    )
    reasons = [f"{name}, in {counted(count, 'combination')}: {why}" for (name, why), count in skips.items()]
    lines += _section("To be skipped:", reasons) + stale_lines(stale)
    lines.append(f"To compute: {_work(design, plan)}.")
    return "\n".join(lines) + "\n"


def failed_trials(design: Design, store: Path) -> tuple[int, str | None]:
    """How many of the experiment's trials failed, with one of the messages."""
    count, message = run_query(store, _FAILURES, (design.experiment.name,)).rows[0]
    return count, message


def closing_lines(design: Design, plan: Plan, store: Path, seconds: float) -> list[str]:
    failed, example = failed_trials(design, store)
    lines = [f"Computed {_work(design, plan)} in {seconds:.1f} s; {failed:,} failed. Results are in {store}."]
    if failed:
        lines.append(printable(f"The view `failures` has each cause, such as: {example:.200}"))
    skips = run_query(store, _SKIPS, (design.experiment.name,)).rows
    return lines + _section(
        "Skipped:", [f"{name}, in {counted(count, 'trial')}: {why}" for name, count, why in skips]
    )


def _work(design: Design, plan: Plan) -> str:
    once = f" and {counted(len(plan.once), 'whole-combination result')}" if plan.once else ""
    return f"{counted(plan.trial_count, 'trial')} of {design.trials:,}{once}"


def _section(title: str, items: list[str]) -> list[str]:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
    return [title, *(f"  {printable(item)}" for item in items[:_MAX_LISTED] + more)] if items else []
