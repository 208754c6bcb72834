"""What the regression models share: Normal carriers, factors, and their slopes."""

import itertools
import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw import Floats
from robfw_builtin.settings import Number, Rows

_MOST_COLUMNS = 10_000
_MOST_CELLS = 64  # of the crossed factors, for a population: it repeats every node in each


class CarrierModel(robfw.DataSource):
    """Standard Normal carriers, then the dummies of any factors, and in the last column a response."""

    n: Rows = Field(description="rows")
    slopes: tuple[Number, ...] = Field(
        default=(1.0,),
        min_length=1,
        description="one for all, or one for each carrier; with carriers set, each dummy's may follow",
    )
    carriers: int | None = Field(
        default=None, ge=1, le=_MOST_COLUMNS, description="how many Normal ones; if unset, as many as slopes"
    )
    correlation: float = Field(default=0.0, gt=-1, lt=1, description="between any two Normal carriers")
    factor_levels: tuple[Annotated[int, Field(ge=2, le=_MOST_COLUMNS)], ...] = Field(
        default=(), description="how many equally likely levels a factor has, or a list for several factors"
    )

    @field_validator("slopes", "factor_levels", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, int | float | np.number) else given

    @model_validator(mode="after")
    def _check_carriers(self) -> Self:
        count, dummies = self._normals(), self._dummy_count()
        if len(self.slopes) not in (1, count, count + dummies):
            further = f", or {count + dummies} with the dummies" * bool(dummies)
            raise ValueError(
                f"slopes has {len(self.slopes)} entries. Give 1, or {count} as carriers says{further}."
            )
        if self.correlation * (count - 1) <= -1:
            raise ValueError(f"{count} carriers need a correlation above {-1 / (count - 1):.4g}")
        return self

    def sample_shape(self) -> tuple[int, int]:
        return self.n, self._normals() + self._dummy_count() + 1

    def has_labels(self) -> bool:
        return False

    def has_response(self) -> bool:
        return True

    def axes(self) -> list[tuple[str, float]]:
        return [(name, 1.0) for name in [*self._kinds(), "response"]]

    def _normals(self) -> int:
        return self.carriers or len(self.slopes)

    def _dummy_count(self) -> int:
        return sum(self.factor_levels) - len(self.factor_levels)

    def _kinds(self) -> dict[str, str]:
        return {f"carrier {d}": "real" for d in range(self._normals())} | {
            f"factor {f} level {level}": f"dummy of factor {f}"
            for f, levels in enumerate(self.factor_levels)
            for level in range(1, levels)
        }

    def _all_slopes(self) -> Floats:
        """A list that ends with the Normal carriers leaves the factors without effect."""
        slopes = np.full(self._normals() + self._dummy_count(), self.slopes[0] * (len(self.slopes) == 1))
        slopes[: len(self.slopes)] = self.slopes
        return slopes

    def _root(self) -> Floats:
        """The Cholesky factor of the Normal carriers' covariance."""
        return np.linalg.cholesky(np.where(np.eye(self._normals()), 1.0, self.correlation)).astype(np.float64)

    def _draw_carriers(self, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((self.n, self._normals()))
        if self.correlation:
            normals = normals @ self._root().T
        if not self.factor_levels:
            return normals
        levels = rng.integers(self.factor_levels, size=(self.n, len(self.factor_levels)))
        return np.hstack([normals, self._dummies(levels)])

    def _dummies(self, levels: robfw.Ints) -> Floats:
        each = (levels[:, [f]] == np.arange(1, count) for f, count in enumerate(self.factor_levels))
        return np.hstack(list(each), dtype=np.float64)

    def _cells(self) -> tuple[Floats, Floats]:
        """The dummies at each combination of the factors' levels, and the chance of each."""
        if (count := math.prod(self.factor_levels)) > _MOST_CELLS:
            raise robfw.NotApplicable(
                f"{self.name} has a population only if its factors cross in at most {_MOST_CELLS} cells"
            )
        levels = np.array(list(itertools.product(*map(range, self.factor_levels))))
        return self._dummies(levels), np.full(count, 1 / count)
