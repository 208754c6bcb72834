"""The factors that tell means apart: choosing by them, and naming them for a reader.

A factor is a kind of plugin, one of its settings such as `estimator.alpha`, or `n`.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robfw.plugin.errors import InputError, suggest
from robfw.registry.registry import KINDS
from robfw.report.levels import FIT_SECONDS, StoredLevel, shown
from robfw.report.mathematics import require_valid_math
from robfw.report.stored import Mean, StoredExperiment, declaration, shown_name


def levels_among(means: Iterable[Mean], kind: str) -> list[StoredLevel]:
    return list(dict.fromkeys(each.levels[kind] for each in means))


def factors_of(means: Sequence[Mean]) -> list[str]:
    settings = {
        f"{kind}.{key}" for kind in KINDS for each in levels_among(means, kind) for key in each.params
    }
    return [*KINDS, "n", *sorted(settings)]


def require_factors(asked: Iterable[str], means: Sequence[Mean]) -> None:
    known = factors_of(means)
    for factor in asked:
        if factor not in known:
            near = [each for each in known if each.endswith(f".{factor}")]
            hint = suggest(near[0] if near else factor, known)
            raise InputError(f"{factor!r} is not a factor or a setting of one. {hint}")


def as_settings(factors: Iterable[str]) -> list[str]:
    """Where a varied setting is needed, `n` is the data's."""
    return ["data.n" if each == "n" else each for each in factors]


def parts_of(kind: str, means: Sequence[Mean]) -> list[str]:
    """The kind, which stands for its label, and each of its varied settings."""
    return [
        kind,
        *dict.fromkeys(f"{kind}.{key}" for each in levels_among(means, kind) for key in each.varied),
    ]


def part_in(mean: Mean, factor: str) -> str:
    """The label of a kind, or the value of a setting."""
    if factor == "n":
        return "" if mean.n is None else str(mean.n)
    kind, _, setting = factor.partition(".")
    return mean.levels[kind].setting(setting) if setting else mean.levels[kind].label


@dataclass(frozen=True)
class Filter:
    """Each factor has one value or a list of them."""

    where: Mapping[str, Any] = field(default_factory=dict)
    without: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.where or self.without)

    def apply(self, means: Sequence[Mean]) -> list[Mean]:
        """`where` leaves alone an estimator that has no such setting: it is there for comparison."""
        if not self:
            return list(means)
        require_factors([*self.where, *self.without], means)
        kept = set(means)
        for factor, values in self.where.items():
            spared = factor.startswith("estimator.")
            kept &= _having(means, factor, values) | {m for m in means if spared and not part_in(m, factor)}
        for factor, values in self.without.items():
            kept -= _having(means, factor, values)
        if not kept:
            raise InputError("no result passes all of these filters")
        return [each for each in means if each in kept]


def _having(means: Sequence[Mean], factor: str, values: Any) -> set[Mean]:
    offered: dict[str, set[Mean]] = {}
    for each in means:
        for text in part_in(each, factor), *([each.levels[factor].name] if factor in KINDS else []):
            offered.setdefault(text, set()).add(each)
    values = values.tolist() if isinstance(values, np.ndarray | np.generic) else values
    found = set()
    for value in values if isinstance(values, list | tuple | set | range) else [values]:
        text = shown(value.item() if isinstance(value, np.generic) else value)
        for part in [text] if text in offered else map(str.strip, text.split(",")):  # names have commas too
            with contextlib.suppress(ValueError):
                part = part if part in offered else shown(float(part))  # 0.10 is 0.1
            if part not in offered:
                raise InputError(f"{factor} is never {part!r}. {suggest(part, filter(None, offered))}")
            found |= offered[part]
    return found


class Wording:
    """What a reader sees in place of the names of factors, levels and quantities."""

    def __init__(self, renamed: Mapping[str, str] | None = None, *, has_math: bool = False) -> None:
        self.renamed, self.has_math = dict(renamed or {}), has_math

    def require_known(self, stored: StoredExperiment) -> None:
        known = {*KINDS, "n", FIT_SECONDS, *(name for _, name in stored.by_quantity)}
        for kind, levels in stored.levels.items():
            for level in levels.values():
                known.update([level.name, level.label, *level.params, *map(level.setting, level.params)])
                known.update(f"{kind}.{key}" for key in level.params)
        for words in (*known, *self.renamed.values()) if self.has_math else ():
            require_valid_math(words)
        for name in self.renamed.keys() - known:
            raise InputError(f"there is nothing named {name!r} to rename. {suggest(name, sorted(known))}")

    def level(self, name: str) -> str:
        """A level's name follows its label's."""
        label, bracket, settings = name.partition("(")
        return self.renamed.get(name, self.renamed.get(label, label) + bracket + settings)

    def factor(self, factor: str, beside: Iterable[str] = ()) -> str:
        """A setting goes without its kind, unless it would then be like another factor `beside` it."""
        setting = factor.rpartition(".")[2]
        is_ambiguous = any(other != factor and other.rpartition(".")[2] == setting for other in beside)
        plain = (factor.replace(".", " ") if is_ambiguous else setting).replace("_", " ")
        return self.renamed.get(factor, self.renamed.get(setting, plain))

    def condition(self, factor: str, value: str, beside: Iterable[str] = ()) -> str:
        """Such as "fraction = 0.1"."""
        if factor in KINDS:
            return self.level(value)
        name = self.factor(factor, beside)
        return f"{name} = {self.level(value)}" if value else f"no {name}"

    def constants(self, values: Mapping[str, str]) -> str:
        """A sentence on the factors that have one value throughout."""
        parts = [
            f"{self.factor(factor)}: {self.level(value)}"
            if factor in KINDS
            else self.condition(factor, value, values)
            for factor, value in values.items()
            if value and factor != "measure"
        ]
        return f"Throughout, {'; '.join(parts)}." if parts else ""

    def quantity(self, name: str, means: Sequence[Mean]) -> str:
        stem, bracket, indices = shown_name(name, means).partition("[")
        title = declaration(name, means).title or stem.replace("_", " ")
        return self.renamed.get(name, title + bracket + indices)
