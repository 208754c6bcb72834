"""One quantity's means as a table, with factors for its rows and columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robfw.plugin.errors import InputError, suggest
from robfw.registry.registry import KINDS, Registry
from robfw.report.rounding import figure_text
from robfw.report.stored import Mean, StoredExperiment, measure_class, shown, stored_experiments

Key = tuple[str, ...]


@dataclass(frozen=True)
class Pivot:
    row_factors: list[str]
    columns: list[str]
    entries: dict[Key, dict[str, Mean]]
    missing_means: str  # the measure's word for replicates with no value

    def as_text(self) -> tuple[list[str], list[list[Any]]]:
        """An entry is a mean with its standard error."""

        def text(each: Mean | None) -> str:
            if each is None:
                return ""
            word = "skipped" if each.quantity is None else self.missing_means
            mean = (
                math.nan if each.mean is None and each.replicates else each.mean
            )  # infinities of both signs
            return figure_text(mean, each.mcse, each.failed, each.missing, word)

        rows = [[*key, *(text(row.get(name)) for name in self.columns)] for key, row in self.entries.items()]
        return [*self.row_factors, *self.columns], rows

    def as_numbers(self) -> tuple[list[str], list[list[Any]]]:
        """Each number has a column of its own, with every digit."""
        every = [each for row in self.entries.values() for each in row.values()]
        parts = [
            "mean",
            "mcse",
            *(p for p in ("failed", "missing") if any(getattr(each, p) for each in every)),
        ]
        pairs = [(name, part) for name in self.columns for part in parts]
        rows = [
            [*key, *(getattr(row.get(name), part, None) for name, part in pairs)]
            for key, row in self.entries.items()
        ]
        return [*self.row_factors, *(f"{name} {part}" for name, part in pairs)], rows


def pivot(
    means: Sequence[Mean],
    rows: Sequence[str],
    columns: Sequence[str],
    missing_means: str,
    unsettled: Sequence[str] = (),
) -> Pivot:
    """A factor is a kind of plugin, or one of its settings such as `estimator.alpha`.

    Nothing is averaged: whatever else differs between the means joins the rows, as do the `unsettled` kinds.
    """
    asked = [*rows, *columns]
    settings = {f"{kind}.{key}" for each in means for kind in KINDS for key in each.levels[kind].params}
    for factor in asked:
        if factor not in (*KINDS, "n", *settings):
            near = [each for each in sorted(settings) if each.endswith(f".{factor}")]
            hint = suggest(near[0] if near else factor, [*KINDS, "n", *sorted(settings)])
            raise InputError(f"{factor!r} is not a factor or a setting of one. {hint}")
        if asked.count(factor) > 1:
            raise InputError(f"{factor} is named twice")

    def level(each: Mean, factor: str) -> str:
        kind, _, setting = factor.partition(".")
        if factor == "n":
            return "" if each.n is None else str(each.n)
        if setting:
            value = each.levels[kind].params.get(setting)
            return "" if value is None else shown(value)
        apart = [other.partition(".")[2] for other in asked if other.startswith(f"{kind}.")]
        return each.levels[kind].name_without(*apart, *(["n"] if kind == "data" and "n" in asked else []))

    further = [
        kind
        for kind in KINDS
        if kind not in asked and (kind in unsettled or len({level(each, kind) for each in means}) > 1)
    ]
    row_factors = [*further, *rows]
    entries: dict[Key, dict[str, Mean]] = {}
    names: dict[str, None] = {}
    for each in means:
        name = ", ".join(_heading(factor, level(each, factor)) for factor in columns) or "mean"
        names[name] = None
        entries.setdefault(tuple(level(each, factor) for factor in row_factors), {})[name] = each
    return Pivot(row_factors, list(names), _grouped(entries), missing_means)


def table(
    store: Path,
    quantity: str,
    rows: Sequence[str],
    columns: Sequence[str],
    experiment: str | None = None,
    measure: str | None = None,
) -> tuple[Pivot, StoredExperiment]:
    experiments = stored_experiments(store, experiment)
    having = [each for each in experiments if any(name == quantity for _, name in each.by_quantity)]
    if not having:
        known = (name for each in experiments for _, name in each.by_quantity)
        raise InputError(f"{store} has no quantity named {quantity!r}. {suggest(quantity, known)}")
    if len(having) > 1:
        names = ", ".join(each.name for each in having)
        raise InputError(f"several experiments have {quantity}: {names}. Choose one with --experiment.")
    labels = {label for label, name in having[0].by_quantity if name == quantity}
    means = [
        each
        for each in having[0].means
        if each.quantity in (quantity, None) and each.levels["measure"].label in labels
    ]
    chosen = [
        each for each in means if measure in (None, each.levels["measure"].label, each.levels["measure"].name)
    ]
    if not chosen:
        offered = (each.levels["measure"].name for each in means)
        raise InputError(f"no measure named {measure!r} gives {quantity}. {suggest(str(measure), offered)}")
    stored, word = having[0], measure_class(Registry(), chosen[0].levels["measure"]).undefined_means
    return pivot(chosen, rows, columns, word, stored.unsettled_kinds), stored


def _heading(factor: str, level: str) -> str:
    setting = factor.rpartition(".")[2]
    return level if factor in KINDS else f"{setting}={level}" if level else f"no {setting}"


def _grouped(entries: dict[Key, dict[str, Mean]]) -> dict[Key, dict[str, Mean]]:
    """Rows sorted by their first factor, then their second and so on, each in the order first met."""
    ranks = [
        {level: rank for rank, level in enumerate(dict.fromkeys(each))} for each in zip(*entries, strict=True)
    ]
    order = sorted(entries, key=lambda key: [rank[level] for rank, level in zip(ranks, key, strict=True)])
    return {key: entries[key] for key in order}
