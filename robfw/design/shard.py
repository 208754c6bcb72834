"""One part of a design, for a machine that shares nothing with the others."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from robfw.plugin.errors import InputError


class Shard(NamedTuple):
    """Replicates are dealt to the parts in turn, and each combination begins one part further on.

    So all parts cost about the same, whatever the combinations and measures cost, and more replicates
    leave the earlier ones where they were. A result from theory counts as replicate -1.
    """

    number: int  # from 1
    parts: int

    @classmethod
    def parse(cls, text: object) -> Self:
        found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(text))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(
                f"the shard {text!r} names no part. Write 2/5 for the second of five, counting from 1."
            )
        return cls(int(found[1]), int(found[2]))

    def share(self, place: int, replicates: range) -> range:
        """This part's of these consecutive replicates, of the combination at this place."""
        return replicates[(self.number - 1 - place - replicates.start) % self.parts :: self.parts]

    def __str__(self) -> str:
        return f"{self.number}/{self.parts}"


def places(combinations: Iterable[str]) -> dict[str, int]:
    """By hash, in the file's order. Combinations that differ only in name have one place."""
    return {key: place for place, key in enumerate(dict.fromkeys(combinations))}
