"""The names and kinds of a sample's columns."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from robfw.plugin.arrays import Floats
from robfw.plugin.errors import InputError

Flags: TypeAlias = NDArray[np.bool_]

_PLAIN_KINDS = ("real", "binary", "count")
_DUMMY, _LEVEL = "dummy of ", "level of "


@dataclass(frozen=True)
class Columns:
    """Each column's name and kind, which together say what rows are possible.

    Parameters
    ----------
    names
        One for each column, or None if they have none.
    kinds
        Each is "real", "binary" (0 or 1), "count" (0, 1, 2, ...), or "dummy of F" for a factor F whose
        reference level has no column. If every level has one, so that a row always has a 1, "level of F".
    guessed
        Whether the kinds were all told from the values. Then only searches keep to them.
    """

    names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    guessed: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != len(self.kinds):
            raise InputError(f"there are {len(self.names)} names for {len(self.kinds)} kinds")
        for index, kind in enumerate(self.kinds):
            if kind not in _PLAIN_KINDS and not (isinstance(kind, str) and kind.startswith((_DUMMY, _LEVEL))):
                raise InputError(
                    f"{self.describe(index)} has the kind {kind!r}. The kinds are "
                    f'"real", "binary", "count", "{_DUMMY}FACTOR" and "{_LEVEL}FACTOR".'
                )

    def __len__(self) -> int:
        return len(self.kinds)

    def describe(self, index: int) -> str:
        """What a message should call this column."""
        return f"column {index} (from 0)" if self.names is None else f"column {self.names[index]!r}"

    def factor_of(self, index: int) -> str | None:
        """The factor that this column is a dummy of, if any."""
        return self.kinds[index].partition(" of ")[2] or None

    @functools.cached_property
    def discrete(self) -> Flags:
        """Which columns are not real."""
        return np.not_equal(self.kinds, "real")

    @functools.cached_property
    def bounded(self) -> Flags:
        """Which columns hold only 0 and 1, so that no row can be far out in them."""
        return np.asarray(self.discrete & (np.array(self.kinds) != "count"))

    @functools.cached_property
    def all_real(self) -> bool:
        return not self.discrete.any()

    def nearest(self, rows: Floats) -> Floats:
        """The nearest possible row to each of these. Real cells and missing ones stay as they are."""
        if self.all_real:
            return rows
        whole = np.rint(rows.clip(min=0)) + 0.0  # adding 0 drops the sign of -0
        possible = np.where(self.bounded, whole.clip(max=1), np.where(self.discrete, whole, rows))
        for indices, levels in self._choices:
            if len(indices) > 1 or len(levels) == 1:
                cells = rows[..., indices]
                # The squared distance to a level is, but for a constant, its length less twice this product.
                chosen = (np.nan_to_num(cells) @ levels.T - levels.sum(axis=1) / 2).argmax(axis=-1)
                is_known = ~np.isnan(cells).any(axis=-1, keepdims=True)
                possible[..., indices] = np.where(is_known, levels[chosen], possible[..., indices])
        return possible

    def impossible(self, rows: Floats) -> Flags:
        """Which cells `nearest` would change."""
        return np.asarray((self.nearest(rows) != rows) & ~np.isnan(rows))

    def neighbours(self, row: Floats) -> Iterator[Floats]:
        """This row with one binary column, or one factor, at each of its other levels."""
        for indices, levels in self._choices:
            for level in levels[(levels != row[indices]).any(axis=1)]:
                other = row.copy()
                other[indices] = level
                yield other

    @functools.cached_property
    def _choices(self) -> list[tuple[list[int], Floats]]:
        """For each binary column and each factor: its columns, and their values at each level."""
        members: dict[tuple[str, int | None], list[int]] = {}
        for index in np.flatnonzero(self.bounded).tolist():
            kind = self.kinds[index]
            members.setdefault((kind, index if kind == "binary" else None), []).append(index)
        choices = []
        for (kind, _), indices in members.items():
            references = int(not kind.startswith(_LEVEL))
            choices.append((indices, np.eye(len(indices) + references, len(indices), -references)))
        return choices


ColumnsLike: TypeAlias = Columns | Mapping[str, str] | Iterable[str]


@functools.lru_cache(maxsize=64)
def unnamed(count: int) -> Columns:
    return Columns(None, ("real",) * count)


def as_columns(given: ColumnsLike, rows: Floats) -> Columns:
    """From names, or from kinds by name, which the rows must keep to. A `Columns` is taken on trust."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, Columns):
        columns = given
    elif isinstance(given, Mapping):
        columns = Columns(tuple(map(str, given)), tuple(given.values()))
    else:
        names = tuple(map(str, given))
        columns = Columns(names, ("real",) * len(names))
    if len(columns) != rows.shape[1]:
        raise InputError(f"columns has {len(columns)} entries, and the rows have {rows.shape[1]} columns")
    if columns is not given:
        require_possible(columns, rows)
    return columns


def require_possible(columns: Columns, rows: Floats) -> None:
    if columns.all_real:
        return
    discrete = np.flatnonzero(columns.discrete).tolist()  # only these are copied, since the rows may be many
    if (
        wrong := Columns(None, tuple(columns.kinds[d] for d in discrete)).impossible(rows[:, discrete])
    ).any():
        row, place = np.argwhere(wrong)[0].tolist()
        index = discrete[place]
        kind, value = columns.kinds[index], rows[row, index]
        clash = ", which its factor's other columns rule out" if value in (0, 1) else ""
        raise InputError(
            f"{columns.describe(index)} has the kind {kind!r}, but is {value:g} in row {row} (from 0){clash}"
        )
