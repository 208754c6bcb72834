"""What a report opens with: for a headline quantity, how the estimators did over all scenarios."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from robfw.report.cells import lacking_in
from robfw.report.comparison import Ranking
from robfw.report.factors import Wording
from robfw.report.levels import TIME
from robfw.report.raised import EXPLANATION, from_error
from robfw.report.rounding import evenly
from robfw.report.stored import Mean, declaration

_MOST_NAMED = 4  # estimators in a sentence


@dataclass(frozen=True)
class Finding:
    subject: str
    words: str
    columns: list[str]
    rows: list[list[str]]
    rule: str


def find(label: str, quantity: str, means: Sequence[Mean], ranking: Ranking) -> list[Finding]:
    """None if no estimator has a value."""
    valued = [each for each in means if each.mean is not None]
    if not valued:
        return []
    by_estimator: dict[str, list[Mean]] = {}
    for each in means:
        by_estimator.setdefault(each.levels["estimator"].name, []).append(each)
    declared, title = declaration(quantity, means), Wording().quantity(quantity, means)
    numbers = [(each.mean or 0.0, each.mcse) for each in valued]
    is_bounded = math.isfinite(declared.high - declared.low)
    texts = dict(zip(valued, evenly(numbers, None, is_bounded=is_bounded), strict=True))
    scenarios = len({each.scenario for each in means})

    def row(name: str, own: list[Mean]) -> list[str]:
        ordered = sorted((each for each in own if each in texts), key=lambda each: each.mean or 0.0)
        if scenarios == 1:
            mean, error = texts.get(own[0], ("", ""))
            raised = from_error(own[0].from_error, own[0].replicates)
            return [name, mean + f" ({error})" * bool(error), lacking_in(own[0]), raised]
        ranked, wins = (sum(each in among for each in own) for among in (ranking.ranked, ranking.best))
        places = [0, statistics.median_low(range(len(ordered))), -1] if ordered else []
        incomplete = sum(bool(each.failed + each.missing) for each in own)
        erring = sum(bool(each.from_error) for each in own)
        return [
            name,
            f"{wins:,} of {ranked:,}" * bool(ranked),
            *([texts[ordered[place]][0] for place in places] or [""] * 3),
            f"in {incomplete:,} of {len(own):,}" * bool(incomplete),
            f"in {erring:,} of {len(own):,}" * bool(erring),
        ]

    spread = ["among the best in", "least mean", "median", "greatest", "leaves replicates out"]
    lines = [
        ["estimator", *(["mean", "left out", "note"] if scenarios == 1 else [*spread, "from an error"])],
        *(row(name, own) for name, own in by_estimator.items()),
    ]
    filled = (column for column in zip(*lines, strict=True) if any(column[1:]))
    columns, *rows = map(list, zip(*filled, strict=True))
    words = _leaders(ranking, by_estimator) if ranking.best else _extremes(valued, texts)
    if declared.better:
        words = f"{declared.better.capitalize()} is better. {words}"
    elif declared.nominal is not None and ranking.ranked:
        words = f"The best is the {ranking.extreme()}. {words}"
    subject = title[0].upper() + title[1:] + f" ({label})" * (means[0].levels["measure"] is not TIME)
    rule = f"The best are the one with the best mean in a scenario, and {ranking.ties()}." * bool(
        ranking.best
    )
    remarks = [*ranking.gaps, *[EXPLANATION] * any(each.from_error for each in means)]
    return [Finding(subject, " ".join([words, *remarks]), columns, rows, rule)]


def _leaders(ranking: Ranking, by_estimator: dict[str, list[Mean]]) -> str:
    wins = {name: sum(each in ranking.best for each in own) for name, own in by_estimator.items()}
    scenarios, most = len({each.scenario for each in ranking.ranked}), max(wins.values())
    leaders = [name for name, count in wins.items() if count == most]
    if ranking.best == ranking.ranked:
        return "No estimator can be told from the best."
    who = f"{_listed(leaders)} {'is' if len(leaders) == 1 else 'are each'} among the best"
    is_whole = scenarios == len({each.scenario for own in by_estimator.values() for each in own})
    ranked = "" if is_whole else " that can be ranked"
    if scenarios == 1:
        who = f"{leaders[0]} is the best" if len(leaders) == 1 else who
        return f"{who}." if is_whole else f"{who} in the one scenario{ranked}."
    if most == scenarios:
        return f"{who} in all {scenarios:,} scenarios{ranked}."
    often = f"in {most:,} of {scenarios:,} scenarios{ranked}"
    return f"No estimator is always among the best. {who} most often, {often}."


def _extremes(valued: Sequence[Mean], texts: dict[Mean, tuple[str, str]]) -> str:
    def at(value: float) -> str:
        found = [each for each in valued if each.mean == value]
        return f"{texts[found[0]][0]} for {_listed(each.levels['estimator'].name for each in found)}"

    values = [each.mean or 0.0 for each in valued]
    if min(values) == max(values):
        return f"It is {at(values[0])}."
    return f"It runs from {at(min(values))} to {at(max(values))}."


def _listed(names: Iterable[str]) -> str:
    *first, last = dict.fromkeys(names)
    if len(first) >= _MOST_NAMED:
        first, last = first[: _MOST_NAMED - 1], f"{len(first) + 2 - _MOST_NAMED} others"
    return f"{', '.join(first)} and {last}" if first else last
