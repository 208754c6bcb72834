"""Mixtures of Normal or t clusters."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.holed import KnownClusters
from robfw_builtin.settings import Number, Positive, Rows

Matrix: TypeAlias = tuple[tuple[Number, ...], ...]
Scatters: TypeAlias = Positive | Matrix | tuple[Positive | Matrix, ...] | None

_SCATTERS = "one for all clusters or a list with one each: a matrix, or a number times the identity"


class EllipticalMixture(robfw.DataSource):
    scatter_setting: ClassVar[str]

    n: Rows = Field(description="rows")
    means: Matrix = Field(
        default=((0.0,),), description="a row for each cluster, or a number each for one column"
    )
    weights: tuple[Annotated[float, Field(gt=0, le=1)], ...] | None = Field(
        default=None, description="each cluster's probability; equal if unset"
    )

    @field_validator("means", mode="before")
    @classmethod
    def _one_column(cls, means: Any) -> Any:
        means = means.tolist() if isinstance(means, np.ndarray) else means
        if isinstance(means, list | tuple) and all(isinstance(mean, int | float) for mean in means):
            return [[mean] for mean in means]
        return means

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if not self.means or not self.means[0] or len(set(map(len, self.means))) > 1:
            raise ValueError("means should have a row for each cluster, all of the same length")
        if self.weights is not None:
            if len(self.weights) != self.k:
                raise ValueError(f"weights has {len(self.weights)} entries for {self.k} means")
            if abs(sum(self.weights) - 1) > 0.002:  # lets 0.333 stand for a third
                raise ValueError(f"weights should sum to 1, not {sum(self.weights):g}")
        self._roots()
        return self

    @property
    def k(self) -> int:
        return len(self.means)

    def sample_shape(self) -> tuple[int, int]:
        return self.n, len(self.means[0])

    def has_labels(self) -> bool:
        return True

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        weights = np.array(self.weights or [1.0] * self.k)
        labels = rng.choice(self.k, size=self.n, p=weights / weights.sum())
        x, roots = self._spherical(rng), self._roots()
        for cluster, (mean, root) in enumerate(zip(self.means, roots, strict=True)):
            members = labels == cluster
            x[members] = mean + x[members] @ root.T
        scatters = np.array([root @ root.T for root in roots])
        scale = {"scale": np.sqrt(np.diag(scatters[0]))} if self.k == 1 else {}
        return robfw.Sample(
            x=x, labels=labels, centers=self.means, parameters={"scatters": scatters, **scale}
        )

    def population(self) -> robfw.Population:
        clusters = zip(np.array(self.means), self._roots(), strict=True)
        return KnownClusters(
            [Elliptical(mean, root @ root.T, self._df()) for mean, root in clusters], self.weights
        )

    def _df(self) -> float | None:
        return None

    @abstractmethod
    def _spherical(self, rng: np.random.Generator) -> robfw.Floats:
        """n rows with centre 0 and the identity as scatter."""

    def _roots(self) -> list[robfw.Floats]:
        """Each cluster's Cholesky factor."""
        name, columns = self.scatter_setting, self.sample_shape()[1]
        given = getattr(self, name) or 1.0
        is_matrix = isinstance(given, tuple) and all(
            isinstance(row, tuple) and not any(isinstance(entry, tuple) for entry in row) for row in given
        )
        scatters = [given] * self.k if isinstance(given, float) or is_matrix else given
        if len(scatters) != self.k:
            raise ValueError(f"{name} has {len(scatters)} entries for {self.k} means")
        return [_cholesky(scatter, columns, name) for scatter in scatters]


def _cholesky(scatter: float | Matrix, columns: int, name: str) -> robfw.Floats:
    if not isinstance(scatter, tuple):
        return np.asarray(np.sqrt(scatter) * np.eye(columns))
    if [len(row) for row in scatter] != [columns] * columns:
        raise ValueError(f"a matrix in {name} should be {columns} by {columns}, like the means")
    matrix = np.array(scatter)
    if not np.allclose(matrix, matrix.T, rtol=1e-9, atol=0):
        raise ValueError(f"a matrix in {name} is not symmetric")
    try:
        return np.linalg.cholesky(matrix).astype(np.float64)
    except np.linalg.LinAlgError:
        raise ValueError(f"a matrix in {name} is not positive definite") from None


class Normal(EllipticalMixture):
    """A mixture of Normal clusters. Each row picks its cluster independently."""

    name = "normal"
    scatter_setting = "covariances"

    covariances: Scatters = Field(default=None, description=_SCATTERS)

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "means": [[0, 0], [5, 0]]}]

    def _spherical(self, rng: np.random.Generator) -> robfw.Floats:
        return rng.standard_normal(self.sample_shape())


class StudentT(EllipticalMixture):
    """A mixture of multivariate t clusters. Each row picks its cluster independently."""

    name = "student_t"
    scatter_setting = "scatters"

    df: Positive = Field(description="degrees of freedom")
    scatters: Scatters = Field(default=None, description=_SCATTERS)

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"n": 50, "means": [[0, 0], [5, 0]], "df": 1}]

    def _df(self) -> float:
        return self.df

    def _spherical(self, rng: np.random.Generator) -> robfw.Floats:
        return rng.standard_normal(self.sample_shape()) / np.sqrt(
            rng.chisquare(self.df, (self.n, 1)) / self.df
        )
