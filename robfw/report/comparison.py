"""Which estimators are the best in each scenario, or cannot be told from the best."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.quantity import declared_for
from robfw.report.estimates import correlations, stacked
from robfw.report.stored import Mean, declaration, replicate_reader

_LEVEL = 0.05
_NUMERICAL_TIE = 0.01  # theory's values come from integrals and searches, whose errors stay below this
_ROUNDING = 1e-9  # two ways to one answer differ by less, however steadily

_TESTED = (
    "those that a paired t test does not tell from it (two-sided at 5%, with Bonferroni's correction for the "
    "number of rivals)"
)
_TESTED_UNPAIRED = _TESTED.replace("a paired", "an unpaired")
_CLOSE = "any within 1% of it, for values from theory"
_UNRANKED = {
    "censored": "Estimators are not ranked where a replicate is censored.",
    "from an error": "Estimators are not ranked where a value is from an error.",
    "untestable": "Estimators are not ranked where there is no standard error.",
}


@dataclass
class Ranking:
    better: str | None
    ranked: set[Mean] = field(default_factory=set)
    best: set[Mean] = field(default_factory=set)
    rules: dict[str, None] = field(default_factory=dict)
    gaps: dict[str, None] = field(default_factory=dict)

    def extreme(self) -> str:
        nominals = sorted({each.nominal or 0.0 for each in self.ranked if each.nominal is not None})
        nearest = "nearest to " + " or ".join(dict.fromkeys(f"{each:g}" for each in nominals))
        return {"higher": "highest", "lower": "lowest", None: nearest if nominals else "best"}[self.better]

    def rule(self) -> str:
        return f"the {self.extreme()} among the estimators in each scenario, and {self.ties()}"

    def ties(self) -> str:
        return ", or ".join(self.rules)


def rank(store: Path, quantity: str, means: Sequence[Mean]) -> Ranking:
    """Only the estimators among these means compete."""
    ranking = Ranking(declaration(quantity, means).better)
    scenarios: dict[tuple[str, ...], list[Mean]] = {}
    for each in means:
        scenarios.setdefault(each.scenario, []).append(each)
    declared = {
        key: found
        for key, group in scenarios.items()
        if len(group) > 1
        and (
            (found := declared_for(quantity, group[0].levels["measure"].quantities)).better
            or found.nominal is not None
        )
    }
    if not declared:
        return ranking
    with replicate_reader(store) as read:
        for key, declared_here in declared.items():
            group, better = scenarios[key], declared_here.better
            rivals = [
                each for each in group if each.mean is not None and (better or each.nominal is not None)
            ]
            if declared_here.censored and any(each.missing and each.quantity for each in group):
                ranking.gaps[_UNRANKED["censored"]] = None
            elif any(each.from_error for each in rivals):
                ranking.gaps[_UNRANKED["from an error"]] = None
            elif len(rivals) > 1:
                _rank_scenario(ranking, rivals, better, stacked([read(quantity, each) for each in rivals]))
    return ranking


def _rank_scenario(ranking: Ranking, rivals: list[Mean], better: str | None, values: Floats) -> None:
    """Without a `better` side, each rival's is that towards its nominal value."""
    means, aims = np.array([(each.mean, 0 if better else each.nominal) for each in rivals], dtype=float).T
    signs = np.where(np.full(len(rivals), better == "higher") if better else means < aims, 1, -1)
    merits, is_average = signs * (means - aims), rivals[0].is_average
    if merits.max() == -math.inf:
        return
    values = signs[:, None] * (values - is_average * aims[:, None])
    lacks_error = [each.mcse is None for each, merit in zip(rivals, merits, strict=True) if merit > -math.inf]
    if rivals[0].is_theory:
        rule, is_best = _CLOSE, np.isclose(merits, merits.max(), rtol=_NUMERICAL_TIE, atol=0)
    elif merits.max() == math.inf:
        rule, is_best = _TESTED, merits == math.inf
    elif all(each.mcse is None for each in rivals) or (rivals[0].influence is not None and any(lacks_error)):
        ranking.gaps[_UNRANKED["untestable"]] = None
        return
    else:
        test = _of_means if is_average else functools.partial(_of_aggregates, rivals)
        chances = test(merits, values)
        if not better:  # the best may truly lie on either side of the nominal value, and must win on both
            mirror = np.where(np.arange(len(rivals)) == merits.argmax(), -1, 1)
            chances = np.maximum(chances, test(mirror * merits, mirror[:, None] * values))
        rule = _TESTED if is_average or not np.isnan(values).all() else _TESTED_UNPAIRED
        is_best = np.isfinite(merits) & (chances >= _LEVEL / (len(rivals) - 1))
    ranking.rules[rule] = None
    ranking.ranked.update(rivals)
    ranking.best.update(each for each, keep in zip(rivals, is_best, strict=True) if keep)


def _of_means(merits: Floats, values: Floats) -> Floats:
    """The p-value of each row's shortfall from the best row, over the replicates that both have."""
    values = np.where(np.isfinite(merits)[:, None], values, np.nan)
    best, is_known = int(merits.argmax()), ~np.isnan(values)
    if (is_known != is_known[0]).any():
        # A method that fails on the hard samples has a flattering mean, so the best wins on shared ones.
        wins = [np.sum(np.nansum(row / 2 - values / 2, axis=1) > 0) for row in values]
        best = int(np.lexsort((merits, wins))[-1])
    chances = np.ones(len(values))
    for index, row in enumerate(values):
        shared = is_known[best] & is_known[index]
        if shared.sum() < 2:  # nothing to test: only the means can speak
            chances[index] = merits[index] >= merits[best]
            continue
        first = values[best, shared]
        gaps = first / 2 - row[shared] / 2
        gaps = np.where(np.abs(gaps) <= _ROUNDING * np.abs(first), 0.0, gaps)
        if gaps.any() and (gaps := gaps / np.abs(gaps).max()).mean() > 0:  # squares must not overflow
            error = gaps.std(ddof=1) / math.sqrt(len(gaps))
            chances[index] = two_sided_chance(gaps.mean(), error, len(gaps) - 1)
    return chances


def _of_aggregates(rivals: list[Mean], merits: Floats, contributions: Floats) -> Floats:
    """The replicates' contributions give the correlation of two results. Without them it is taken as 0."""
    best, chances = int(merits.argmax()), np.ones(len(rivals))
    linked = correlations(contributions)[best]
    counts = [
        np.count_nonzero(~np.isnan(row)) or each.replicates
        for row, each in zip(contributions, rivals, strict=True)
    ]
    for index, rival in enumerate(rivals):
        if np.isfinite(merits[index]) and not math.isclose(merits[index], merits[best], rel_tol=_ROUNDING):
            correlation = linked[index]
            first, second = rivals[best].mcse or 0.0, rival.mcse or 0.0
            own = second * math.sqrt(max(1 - correlation**2, 0))
            df = max(int(min(counts[best], counts[index])) - 1, 1)
            chances[index] = two_sided_chance(
                merits[best] - merits[index], math.hypot(first - correlation * second, own), df
            )
    return chances


def two_sided_chance(difference: float, error: float, df: int) -> float:
    """Of Student's t, by the finite series of Abramowitz and Stegun (1964), 26.7.3 and 26.7.4."""
    angle, odd = math.atan2(abs(difference), error * math.sqrt(df)), df % 2
    steps = np.arange(2 + odd, df, 2)
    series = 1 + float(np.cumprod(math.cos(angle) ** 2 * (steps - 1) / steps).sum())
    if not odd:
        return 1 - math.sin(angle) * series
    return 1 - 2 / math.pi * (angle + (df > 1) * math.sin(angle) * math.cos(angle) * series)
