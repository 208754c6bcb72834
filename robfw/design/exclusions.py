"""Applying the `[[exclude]]` tables."""

from collections.abc import Mapping, Sequence

from robfw.definition.experiment import Exclusion
from robfw.design.levels import Choice
from robfw.plugin.errors import InputError, suggest


class Exclusions:
    """A name that matches nothing is an error, so that a slip cannot leave a combination in."""

    def __init__(self, exclusions: Sequence[Exclusion], choices: Mapping[str, list[Choice]]) -> None:
        self._rules = [
            {kind: _matching(exclusion, kind, choices[kind]) for kind in exclusion.names}
            for exclusion in exclusions
        ]

    def drop(self, chosen: Mapping[str, Choice]) -> bool:
        """Whether these choices match every key of some table."""
        return any(all(chosen.get(kind) in rule[kind] for kind in rule) for rule in self._rules)


def _matching(exclusion: Exclusion, kind: str, choices: list[Choice]) -> set[Choice]:
    matched = set()
    for name in exclusion.names[kind]:
        found = {choice for choice in choices if name in (choice.name, choice.table.label)}
        if not found:
            known = [each for choice in choices for each in (choice.table.label, choice.name)]
            raise InputError(f"{exclusion.where}: {kind} = {name!r} matches nothing. {suggest(name, known)}")
        matched |= found
    return matched
