"""Answers other than means: quantiles, efficiencies and worst cases, each with its Monte Carlo error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.quantity import Quantity
from robfw.report import estimates
from robfw.report.estimates import Estimate
from robfw.report.factors import Filter, Wording, as_settings, levels_among, parts_of, require_factors
from robfw.report.levels import StoredLevel
from robfw.report.stored import Mean, Reader, StoredExperiment, declaration, indices_of, replicate_reader

_STATISTICS = ("mean", "median", "sd", "calibration")
_OF_WORST = " Its error allows for the bias of picking the worst, and it counts the replicates of all levels."
_ANY_LEVEL = StoredLevel("", "", "", {})


@dataclass(frozen=True)
class Summary:
    """What is shown of a quantity: a `statistic`, then as an `efficiency`, then at its `worst`."""

    statistic: str | float = "mean"
    efficiency: str | None = None
    worst: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.statistic != "mean" or self.efficiency or self.worst)

    def of(
        self, stored: StoredExperiment, means: Sequence[Mean], chosen: Filter, words: Wording
    ) -> list[Mean]:
        """The `chosen` means with this in their place. An efficiency's baseline need not be among them."""
        kept = chosen.apply(means)
        if not self:
            return kept
        quantity = next(each.quantity for each in means if each.quantity)
        declared = declaration(quantity, means)
        declared = replace(declared, title=declared.title or quantity.partition("[")[0].replace("_", " "))
        shown, note = self._statistic_of(declared, means)
        if declared.censored and any(each.missing and each.quantity for each in kept):
            raise InputError(
                f"in some replicates the {declared.title} lies beyond all that was tried, and a statistic of "
                "the others would be biased. Search further, or leave those combinations out with --without."
            )
        with replicate_reader(stored.store) as read:
            finder = _Finder(read, quantity, declared, self.statistic, self._share)
            if self.efficiency:
                if shown.better == "higher" or shown.nominal is not None:
                    raise InputError(f"an efficiency compares losses, and a lower {quantity} is not better")
                baselines = _baselines(means, self.efficiency)
                found = [finder.efficiency(each, baselines.get(each.scenario)) for each in kept]
                name = words.level(self.efficiency)
                note += f" An efficiency is {name}'s {shown.title} over each estimator's own."
                shown = Quantity(title=f"efficiency in {shown.title}", better="higher", low=0)
            else:
                found = list(map(finder.statistic, kept))
        if self.worst:
            if not shown.better and shown.nominal is None:
                raise InputError(
                    f"{quantity} has no worst case: its measure does not say which way is better"
                )
            found = _worst_cases(found, self.worst, shown)
            note += f" The worst case is over {' and '.join(words.factor(each) for each in self.worst)}."
            note += _OF_WORST * any(each.mcse for each in found)
            note += " It is missing if any level is." * any(each.mean is None for each in found)
            shown = replace(shown, title=f"worst-case {shown.title}")
        levels = {
            each: replace(each, quantities={quantity: shown}) for each in levels_among(found, "measure")
        }
        return [
            replace(
                each, levels={**each.levels, "measure": levels[each.levels["measure"]]}, note=note.strip()
            )
            for each in found
        ]

    @property
    def _share(self) -> float | None:
        """Of a quantile."""
        if self.statistic in _STATISTICS:
            return 0.5 if self.statistic == "median" else None
        try:
            if 0 < (share := float(self.statistic)) < 1:
                return share
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"statistic is {', '.join(_STATISTICS)}, or for a quantile a number between 0 and 1, "
            f"not {self.statistic!r}"
        )

    def _statistic_of(self, declared: Quantity, means: Sequence[Mean]) -> tuple[Quantity, str]:
        """How to show it, and what a reader must be told."""
        share, title = self._share, declared.title
        is_once = any(each.is_once for each in means)
        if self.statistic == "mean":
            return declared if is_once or declared.binary else replace(declared, title=f"mean {title}"), ""
        if is_once:
            raise InputError(f"the {title} has one value for each combination, and so no such statistic")
        if share and declared.binary:
            raise InputError(f"the {title} is 0 or 1 in each replicate, so use its mean and not a quantile")
        if share:
            name = "median" if share == 0.5 else f"{share:g} quantile of the"
            note = "A quantile's error is from order statistics, and is left out where they are too few."
            return replace(declared, title=f"{name} {title}"), note
        if self.statistic == "sd":
            is_loss = declared.nominal == 0  # as the spread of an estimator's errors is
            return Quantity(
                title=f"standard deviation of the {title}", better="lower" if is_loss else None, low=0
            ), ""
        if not declared.spread_of:
            raise InputError(f"calibration is for a reported standard error, not for the {title}")
        note = "It is the root mean square of the reported errors, over the estimates' standard deviation."
        return Quantity(title=f"ratio of reported to true {title}", low=0, nominal=1), note


@dataclass(frozen=True)
class _Finder:
    """Puts a statistic of the replicates in the place of their mean."""

    read: Reader
    quantity: str
    declared: Quantity
    name: str | float
    share: float | None

    def statistic(self, mean: Mean) -> Mean:
        values = self.read(self.quantity, mean)
        if self.name == "calibration":
            errors = self.read(f"{self.declared.spread_of}{indices_of(self.quantity)}", mean)
            values, errors = estimates.paired(values, errors)
            found = estimates.ratio(estimates.root_mean_square(values), estimates.deviation(errors))
            return _with(mean, found, values, nominal=1.0)
        return _with(mean, self._estimate(mean, values), values)

    def efficiency(self, mean: Mean, baseline: Mean | None) -> Mean:
        if baseline is None:
            return _with(mean, estimates.NOTHING)
        own, other = estimates.paired(self.read(self.quantity, mean), self.read(self.quantity, baseline))
        found = estimates.ratio(self._estimate(baseline, other), self._estimate(mean, own))
        return _with(mean, found, own)

    def _estimate(self, mean: Mean, values: Floats) -> Estimate:
        if mean.is_once:
            return Estimate(mean.mean, mean.mcse, values)
        if self.share:
            return estimates.quantile(values, self.share)
        if self.name == "sd":
            return estimates.deviation(values)
        found = estimates.average(values)
        return found._replace(mcse=mean.mcse) if self.declared.binary and not found.mcse else found


def _with(mean: Mean, found: Estimate, used: Floats | None = None, **more: Any) -> Mean:
    """The replicates that were not `used` count as missing."""
    count = mean.replicates if used is None or mean.is_once else int(np.count_nonzero(~np.isnan(used)))
    count *= found.value is not None
    counts: dict[str, Any] = {"replicates": count, "missing": mean.missing + mean.replicates - count}
    counts["has_unused"] = mean.has_unused or count < mean.replicates
    return replace(mean, mean=found.value, mcse=found.mcse, influence=found.influence, **counts, **more)


def _baselines(means: Sequence[Mean], name: str) -> dict[tuple[str, ...], Mean]:
    own = [each for each in means if name in (each.levels["estimator"].name, each.levels["estimator"].label)]
    baselines = {each.scenario: each for each in own}
    if not own or len(baselines) < len(own):
        names = dict.fromkeys(each.levels["estimator"].name for each in own or means)
        hint = f"Name one of: {', '.join(names)}" if own else suggest(name, names)
        raise InputError(
            f"an efficiency needs one estimator as its baseline, and {name!r} is not one. {hint}"
        )
    return baselines


def _worst_cases(means: Sequence[Mean], factors: Sequence[str], declared: Quantity) -> list[Mean]:
    """A level that lacks the setting, as clean data lack a distance, stays as it is."""
    require_factors(factors := as_settings(factors), means)
    offered = [*parts_of("data", means), *parts_of("contamination", means), *parts_of("estimator", means)[1:]]
    for factor in factors:
        if factor not in offered:
            raise InputError(f"there is no worst case over {factor}. It can be over {', '.join(offered)}.")
    merged: dict[tuple[str, str], StoredLevel] = {}

    def level_for(kind: str, level: StoredLevel) -> StoredLevel:
        settings = [each.partition(".")[2] for each in factors if each.startswith(f"{kind}.")]
        wider = _ANY_LEVEL if kind in factors else level.without(*settings)
        return merged.setdefault((kind, wider.name), wider)

    groups: dict[tuple[StoredLevel, ...], list[Mean]] = {}
    for each in means:
        groups.setdefault(tuple(level_for(*pair) for pair in each.levels.items()), []).append(each)
    widened = [
        replace(_worst_of(group, declared), levels=dict(zip(group[0].levels, levels, strict=True)))
        for levels, group in groups.items()
    ]
    # An estimator that was spared a level, or has yet to be run on it, may have its worst case there.
    faced: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for wide, group in zip(widened, groups.values(), strict=True):
        faced.setdefault(wide.scenario, set()).update(each.scenario for each in group)
    return [
        wide if faced[wide.scenario] == {each.scenario for each in group} else _with(wide, estimates.NOTHING)
        for wide, group in zip(widened, groups.values(), strict=True)
    ]


def _worst_of(group: Sequence[Mean], declared: Quantity) -> Mean:
    counted = ("replicates", "failed", "missing", "from_error")
    totals: dict[str, Any] = {name: sum(getattr(each, name) for each in group) for name in counted}
    totals["has_unused"] = any(each.has_unused for each in group)
    totals["n"] = group[0].n if len({each.n for each in group}) == 1 else None
    if any(each.mean is None or (not declared.better and each.nominal is None) for each in group):
        named = max(group, key=lambda each: bool(each.quantity))
        return _with(replace(named, **totals), estimates.NOTHING)
    # The distance from a nominal value is the greater of two losses, one to each side.
    signs = {"lower": [1], "higher": [-1], None: [1, -1]}[declared.better]
    rivals = [(each, sign) for each in group for sign in signs]
    losses = [
        Estimate(sign * ((each.mean or 0.0) - (each.nominal or 0.0)), each.mcse, sign * each.influence)
        for each, sign in rivals
        if each.influence is not None
    ]
    place, mcse = estimates.greatest(losses)
    return replace(rivals[place][0], mcse=mcse, **totals)
