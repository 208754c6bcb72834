"""What the adversary does to a sample: the points that it puts in, and any clean rows that they replace."""

from dataclasses import dataclass
from typing import Self

import numpy as np

import robfw
from robfw import Floats, Ints, Placement
from robfw_builtin.contaminations.placed import Points
from robfw_builtin.problems.placements import Placements

_ROWS_MOVED = 0.3  # the share of moves that change which rows are replaced, and not the points


@dataclass(frozen=True)
class Edit:
    """`rows` has the clean row that each point replaces, and is None if they are added."""

    points: Floats
    rows: Ints | None = None

    @classmethod
    def between(cls, clean: robfw.Sample, sample: robfw.Sample) -> Self:
        gone = np.setdiff1d(np.arange(len(clean.x)), sample.origin)
        return cls(sample.x[sample.origin < 0], gone if len(gone) else None)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, indices: Ints) -> "Edit":
        return Edit(self.points[indices], None if self.rows is None else self.rows[indices])

    def scheme(self) -> Points:
        """The contamination with which a file would repeat it."""
        if self.rows is None:
            return Points(at=self.points.tolist())
        return Points(at=self.points.tolist(), mode="replace", rows=self.rows.tolist())

    def as_details(self) -> dict[str, Floats | Ints]:
        return {"witness": self.points} if self.rows is None else {"witness": self.points, "rows": self.rows}

    def applied_to(self, clean: robfw.Sample) -> robfw.Sample:
        return clean.add(self.points) if self.rows is None else clean.replace(self.rows, self.points)


class Edits:
    """Random edits of the rows x, and their neighbours. With `replacing`, each point replaces a row."""

    def __init__(
        self, placements: Placements, x: Floats, rng: np.random.Generator, *, replacing: bool
    ) -> None:
        self._placements, self._x, self._rng, self._replacing = placements, x, rng, replacing

    def draw(self, count: int, pattern: Placement | None = None) -> Edit:
        """Of this pattern, or else of a mixture of all."""
        points, spared = self._placements.draw(count, pattern)
        return Edit(points, self._rows_to_replace(points, spared) if self._replacing else None)

    def move(self, edit: Edit) -> Edit:
        if edit.rows is None or len(edit) == len(self._x) or self._rng.random() > _ROWS_MOVED:
            return Edit(self._placements.move(edit.points), edit.rows)
        if self._rng.random() < 0.5:
            return Edit(edit.points, self._rows_to_replace(edit.points, ()))
        rows = edit.rows.copy()
        rows[self._rng.integers(len(rows))] = self._rng.choice(np.delete(np.arange(len(self._x)), rows))
        return Edit(edit.points, rows)

    def _rows_to_replace(self, points: Floats, spared: tuple[int, ...]) -> Ints:
        """Rows at random, those that pull against the points, or those of a cluster under attack."""
        kind = self._rng.integers(3)
        if kind == 0:
            order = self._rng.permutation(len(self._x))
        elif kind == 1:
            order = self._placements.rows_around(np.median(points, axis=0))[::-1]
        else:
            order = self._placements.rows_around(None)
        return order[np.argsort(np.isin(order, spared), kind="stable")][: len(points)]
