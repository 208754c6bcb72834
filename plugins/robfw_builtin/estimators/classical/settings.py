"""The settings that the estimators of location and of regression share."""

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

import robfw
from robfw_builtin.estimators.classical.losses import (
    FLAG_LEVEL,
    Loss,
    LossName,
    least_efficiency,
    loss_with_efficiency,
)
from robfw_builtin.settings import Effort, Positive, kept_count, thorough_effort

Efficiency: TypeAlias = Annotated[
    float, Field(ge=0.001, le=0.9999, description="at the Normal; it sets the loss's corner")
]


class WithMad(robfw.Estimator):
    scale: Positive | Literal["mad"] = Field(
        default="mad",
        description='"mad", the median absolute deviation, or a known scale in the data\'s units',
    )

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scale",)

    def known_scale(self) -> float | None:
        return None if self.scale == "mad" else self.scale


class WithLoss(WithMad):
    loss: LossName = Field(default="huber", description='"huber" or "biweight"')
    efficiency: Efficiency = 0.95

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"loss": "biweight"}]

    @model_validator(mode="after")
    def _check_efficiency(self) -> Self:
        if self.loss == "huber" and self.efficiency < least_efficiency(self.loss):
            raise ValueError(f"Huber's efficiency must exceed the median's, {2 / math.pi:.3f}")
        return self

    def tuned_loss(self) -> Loss:
        return loss_with_efficiency(self.loss, self.efficiency)


class Searching(robfw.Estimator):
    effort: Effort = 1.0

    def prepare(self) -> None:
        from robfw_builtin.estimators.classical.subsets.search import compile_kernels

        compile_kernels(searching=True)

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_effort(self.effort))


class Trimming(Searching):
    alpha: float = Field(
        default=0.5,
        ge=0,
        le=0.5,
        description="the share of rows to trim; 0.5 gives the greatest breakdown point",
    )
    reweight: bool = Field(default=True, description="refit with every row that the raw fit does not flag")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"alpha": 0.25, "reweight": False}]

    def kept(self, rows: int, dimension: int) -> int:
        """h. Fewer than (rows + dimension + 1) // 2 would lower the breakdown point again."""
        return min(rows, max(kept_count(rows, self.alpha), (rows + dimension + 1) // 2))

    def reweights(self) -> bool:
        """Reweighting only takes rows back, so it has none to take if so few are trimmed."""
        return self.reweight and 1 - self.alpha < FLAG_LEVEL


def require_rows(rows: int, needed: int, what: str) -> None:
    if rows < needed:
        raise robfw.InputError(f"too few rows: {what} at least {needed}, and there are {rows}")
