"""One quantity's means, with factors for their rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from robfw.plugin.errors import InputError
from robfw.registry.registry import KINDS
from robfw.report.factors import part_in, parts_of, require_factors
from robfw.report.stored import Mean

Key = tuple[str, ...]


@dataclass(frozen=True)
class Pivot:
    row_factors: list[str]
    column_factors: list[str]
    rows: list[Key]
    columns: list[Key]
    entries: dict[tuple[Key, Key], Mean]
    constants: dict[str, str]  # the factors that have one value, and so neither a row nor a column

    def as_numbers(self, best: set[Mean] | None = None) -> tuple[list[str], list[list[Any]]]:
        """Each number has a column of its own, with every digit."""
        means = self.entries.values()
        counts = [p for p in ("failed", "missing", "from_error") if any(getattr(each, p) for each in means)]
        parts = ["mean", "mcse", *counts, *["best"] * bool(best)]
        word = "mean" if all(each.influence is None for each in means) else "value"
        names = [", ".join(map(_heading, self.column_factors, key)) or word for key in self.columns]

        def number(each: Mean | None, part: str) -> Any:
            return each in best if best and part == "best" else getattr(each, part, None)

        rows = [
            [*row, *(number(self.entries.get((row, key)), part) for key in self.columns for part in parts)]
            for row in self.rows
        ]
        return [*self.row_factors, *(f"{name} {part}" for name in names for part in (word, *parts[1:]))], rows


def for_programs(
    means: Sequence[Mean], rows: Sequence[str], columns: Sequence[str], unsettled: Sequence[str]
) -> Pivot:
    """Levels go by their names in the views.

    Nothing is averaged: whatever else differs between the means joins the rows, as do the `unsettled` kinds.
    """
    asked = _checked([*rows, *columns], means)
    values = {factor: _values(means, factor, asked, whole=list(KINDS)) for factor in (*KINDS, *asked)}
    further = [kind for kind in KINDS if kind not in asked and (kind in unsettled or _varies(values[kind]))]
    return _arranged(means, [*further, *rows], list(columns), values, {})


def for_readers(means: Sequence[Mean], rows: Sequence[str], columns: Sequence[str]) -> Pivot:
    """The same, but each varied setting of a scenario stands alone, and what is constant is set aside."""
    asked = _checked([*rows, *columns], means)
    taken = [*asked, *["data.n"] * ("n" in asked)]

    def split(factors: Sequence[str]) -> list[str]:
        return [
            part
            for factor in factors
            for part in (parts_of(factor, means) if factor in KINDS and factor != "estimator" else [factor])
            if part == factor or part not in taken
        ]

    down, across = split([*(kind for kind in KINDS if kind not in asked), *rows]), split(columns)
    values = {factor: _values(means, factor, asked, whole=["estimator"]) for factor in (*down, *across)}
    down = [factor for factor in down if _varies(values[factor])]
    across = [factor for factor in across if _varies(values[factor])] or across[-1:]
    constants = {factor: each[0] for factor, each in values.items() if factor not in (*down, *across)}
    return _arranged(means, down, across, values, constants)


def _checked(asked: list[str], means: Sequence[Mean]) -> list[str]:
    require_factors(asked, means)
    for factor in asked:
        if asked.count(factor) > 1:
            raise InputError(f"{factor} is named twice")
    return asked


def _values(means: Sequence[Mean], factor: str, asked: Sequence[str], whole: Sequence[str]) -> list[str]:
    """A `whole` kind has its level's name, less the settings that are asked for apart."""
    if factor not in whole:
        return [part_in(each, factor) for each in means]
    apart = [other.partition(".")[2] for other in asked if other.startswith(f"{factor}.")]
    apart += ["n"] * (factor == "data" and "n" in asked)
    return [each.levels[factor].name_without(*apart) for each in means]


def _varies(values: Sequence[str]) -> bool:
    return len(set(values)) > 1


def _arranged(
    means: Sequence[Mean],
    down: list[str],
    across: list[str],
    values: dict[str, list[str]],
    constants: dict[str, str],
) -> Pivot:
    rows, columns = (
        [tuple(values[factor][index] for factor in side) for index in range(len(means))]
        for side in (down, across)
    )
    entries = dict(zip(zip(rows, columns, strict=True), means, strict=True))
    if len(entries) < len(means):  # a sample's size may be unknown, as where every replicate failed
        raise InputError("these rows and columns do not tell all the results apart. Use data.n for n.")
    return Pivot(down, across, grouped(rows), grouped(columns), entries, constants)


def _heading(factor: str, level: str) -> str:
    setting = factor.rpartition(".")[2]
    return level if factor in KINDS else f"{setting}={level}" if level else f"no {setting}"


def grouped(keys: Sequence[Key]) -> list[Key]:
    """Each key once, sorted by its first factor, then its second and so on, each in the order first met."""
    ranks = [
        {level: rank for rank, level in enumerate(dict.fromkeys(each))} for each in zip(*keys, strict=True)
    ]
    return sorted(set(keys), key=lambda key: [rank[level] for rank, level in zip(ranks, key, strict=True)])
