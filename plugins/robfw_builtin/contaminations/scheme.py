"""What the schemes share: how many bad rows there are, and where in the sample they go."""

import math
from abc import abstractmethod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.distributions.shares import is_independent
from robfw_builtin.settings import MAX_ROWS, as_fraction, coordinates


class Scheme(robfw.Contamination):
    """A contamination with an amount and a mode. A subclass only says what the bad rows are.

    It then adds or replaces a count, a fraction or a random number of rows, and breakdown measures can
    search over it. With `bad_population`, asymptotic theory applies too.
    """

    count: int | None = Field(default=None, ge=0, le=MAX_ROWS, description="the number of bad rows")
    fraction: float | None = Field(
        default=None, ge=0, le=1, description="their greatest share of the resulting sample"
    )
    probability: float | None = Field(default=None, ge=0, le=1, description="each row's chance of being bad")
    mode: Literal["add", "replace"] = Field(default="add", description='"add" rows, or "replace" clean ones')
    rows: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(
        default=None, description="the clean rows to replace first, from 0; any others are picked at random"
    )

    @abstractmethod
    def bad_rows(self, clean: robfw.Sample, count: int, rng: np.random.Generator) -> robfw.Floats:
        """The bad rows for one sample.

        Parameters
        ----------
        clean
            The sample that they will be put in, less any rows with missing cells.
        count
            How many are wanted, at least 1.
        rng
            The only source of randomness to use.

        Returns
        -------
        An array of shape (count, columns).
        """

    def bad_population(self, clean: robfw.Population, count: int | None) -> robfw.Population | None:
        """The distribution of the bad rows. `count` is about how many a sample has, if that is known."""
        return None

    def positions(self) -> list[tuple[str, float | tuple[float, ...] | None]]:
        """The settings that must have one number, or one for each column of the data.

        If there are some and all are None, the scheme's rows are moved to the nearest possible ones.
        """
        return []

    @model_validator(mode="after")
    def _check_amount(self) -> Self:
        given = [name for name in robfw.Role.amounts_in(self) if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each set the amount. Keep one.")
        if self.mode == "add" and 1 in (self.fraction, self.probability):
            raise ValueError(
                f'{given[0]} = 1 cannot be reached by adding rows. Lower it, or set mode = "replace".'
            )
        if self.rows is not None and (self.mode == "add" or len(set(self.rows)) < len(self.rows)):
            raise ValueError('rows needs mode = "replace", and each row once')
        return self

    def check(self, data: robfw.DataSource) -> None:
        if shape := data.sample_shape():
            self._check_shape(*shape)

    def declared_mode(self) -> Literal["add", "replace"]:
        return self.mode

    def variants(self, labels: robfw.Ints) -> list[robfw.Contamination]:
        """Which rows go matters as much as what comes, so replacement is also aimed at each cluster."""
        if self.mode == "add" or self.rows is not None:
            return [self]
        clusters = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels[labels >= 0])]
        return [self, *(self.replace(rows=rows) for rows in sorted(clusters) if len(rows) < len(labels))]

    def apply(self, sample: robfw.Sample, rng: np.random.Generator) -> robfw.Sample:
        sample.require_accepted_by(self)
        n, columns = sample.x.shape
        self._check_shape(n, columns)
        count = self._draw_count(n, rng)
        if count == 0:
            return sample
        if self.mode == "add":
            return sample.add(self._possible(sample, self.bad_rows(sample.complete(), count, rng)))
        first = np.array(self.rows or (), dtype=np.int64)
        others = rng.permutation(np.delete(np.arange(n), first))
        replaced = np.concatenate([first, others])[:count]
        return sample.replace(replaced, self._possible(sample, self.replacements(sample, replaced, rng)))

    def population(self, clean: robfw.Population, n: int | None) -> robfw.Population | None:
        """A count stands for the share that it is of a sample of this size."""
        count = None if n is None else self._usual_count(n)
        if (share := self.probability if self.fraction is None else self.fraction) is None:
            if n is None or count is None:
                raise robfw.NotApplicable("a count is no share of the population while n is unknown")
            share = count / (n + count if self.mode == "add" else n)
        if share == 0:
            return clean
        if self.rows is not None and not is_independent(clean):
            raise robfw.NotApplicable("rows picks from data whose rows do not all have one distribution")
        if (bad := self.bad_population(clean, count)) is None:
            return None
        return clean.mixed_with(
            bad, share, fixed_share=self.probability is None, replacing=self.mode == "replace"
        )

    def placed_from_sample(self, remedy: str) -> robfw.NotApplicable:
        return robfw.NotApplicable(
            f"the contamination {self.name} is placed from the sample, so it has no population. {remedy}."
        )

    def replacements(
        self, clean: robfw.Sample, replaced: robfw.Ints, rng: np.random.Generator
    ) -> robfw.Floats:
        """The bad rows that take the place of these clean ones."""
        return self.bad_rows(clean.complete(), len(replaced), rng)

    def _possible(self, clean: robfw.Sample, rows: robfw.Floats) -> robfw.Floats:
        columns = clean.columns
        if columns.all_real or columns.guessed or not leaves_positions_open(self):
            return rows
        return columns.nearest(np.reshape(rows, (-1, len(columns))))

    def _draw_count(self, n: int, rng: np.random.Generator) -> int:
        if self.probability is None:
            return self._usual_count(n)
        if self.mode == "replace":
            return int(rng.binomial(n, self.probability))
        # Rows arrive, each bad with this probability, until n are clean.
        return int(rng.negative_binomial(n, 1 - self.probability))

    def _usual_count(self, n: int) -> int:
        """The count, or for a probability about its mean."""
        if self.count is not None:
            return self.count
        if self.unset():
            raise robfw.NotApplicable(f"{self.name} has no count, fraction or probability set")
        share = as_fraction(self.fraction or self.probability or 0.0)
        if self.mode == "add" and share == 1:
            return MAX_ROWS + 1
        return math.floor(n * share / (1 - share) if self.mode == "add" else n * share)

    def _check_shape(self, n: int, columns: int) -> None:
        for setting, position in self.positions():
            if position is not None:
                coordinates(position, columns, setting)
        if self.rows and max(self.rows) >= n:
            raise ValueError(f"rows names row {max(self.rows)}, and the data have rows 0 to {n - 1}")
        count = 0 if self.unset() else self._usual_count(n)
        if self.mode == "replace" and count > n:
            raise ValueError(f"count = {count} is more than the {n} rows that there are to replace")
        if count > MAX_ROWS:
            raise ValueError(f"this amount adds more than the limit of {MAX_ROWS:,} rows")


def leaves_positions_open(scheme: robfw.Contamination) -> bool:
    """Whether its rows are placed from the sample alone, so that they should keep to the columns' kinds."""
    positions = scheme.positions() if isinstance(scheme, Scheme) else []
    return bool(positions) and all(position is None for _, position in positions)
