"""The greatest bias that a share of contamination can cause in the limit."""

import functools
import importlib
import math
import warnings
from typing import Any, ClassVar

from pydantic import Field, field_validator

import robfw
from robfw_builtin.contaminations.none import NoContamination
from robfw_builtin.measures.bias.search import LEAST_ROWS, Search, WorstCase
from robfw_builtin.measures.bias.stand_in import Question
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED
from robfw_builtin.measures.selection import Selection
from robfw_builtin.theory.population import columns_of, population_of
from robfw_builtin.theory.rows import EvenRows

_LEAST_SHARE = 0.001  # one row of the smallest stand-in
_USELESS = 0.25  # a relative error at which what is measured may be the stand-in's error alone


class MaxBias(robfw.PopulationMeasure, Selection):
    """The greatest bias found for a share of contamination in the limit. It bounds the supremum from below.

    Bias is the problem's discrepancy between the estimator's limits with and without the contamination
    (Huber 1964). It is infinite past breakdown. The search is over point masses and splits between a few
    points, and needs only the estimator's `fit` and the data's population.
    """

    name = "max_bias"
    headline = ("max_bias",)
    declared_quantities: ClassVar = {
        "max_bias": robfw.Quantity(title="maximum bias", better="lower", low=0),
    }
    applies_contamination = False
    checked_on = "location"

    fraction: float = Field(
        default=0.1, ge=0, le=1 - _LEAST_SHARE, description="the contamination's share of the population"
    )
    points: int = Field(default=3, ge=1, le=10, description="the most points to split it between")
    tolerance: float = Field(
        default=0.01, ge=1e-4, le=0.1, description="the numerical error to aim for, relative to the bias"
    )
    max_rows: int = Field(
        default=16 * LEAST_ROWS,
        ge=4 * LEAST_ROWS,
        le=10_000_000,
        description="the most rows that may stand in for the population",
    )
    effort: float = Field(default=1.0, gt=0, le=1000, description="multiplies the contaminations tried")

    @field_validator("fraction")
    @classmethod
    def _check_resolved(cls, fraction: float) -> float:
        if 0 < fraction < _LEAST_SHARE:
            raise ValueError(
                f"should be 0 or at least {_LEAST_SHARE}. The measure influence covers smaller shares."
            )
        return fraction

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"effort": 0.1, "points": 1, "tolerance": 0.1, "max_rows": 4 * LEAST_ROWS}]

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role="max_bias")

    def prepare(self) -> None:
        importlib.import_module("scipy.stats")

    def check(self, combination: robfw.Combination) -> None:
        population_of(combination.data, NoContamination())

    def evaluate(self, combination: robfw.Combination) -> robfw.Result:
        details: dict[str, Any] = {
            "fraction": self.fraction,
            "parameters": self.parameters,
            # Only then is an influence that is stored for this combination the clean population's.
            "idle_contamination": combination.contamination.is_idle(),
        }
        if not self.fraction:
            return robfw.Result({"max_bias": 0.0, "max_bias_error": 0.0}, details)
        search = Search(
            Question(
                combination.estimator,
                _rows_of(combination.data),
                self.fraction,
                self.selected,
                columns_of(combination, self),
            ),
            points=self.points,
            tolerance=self.tolerance,
            effort=self.effort,
            max_rows=self.max_rows,
            seed=combination.seed,
        )
        with warnings.catch_warnings(action="ignore", category=robfw.ExactFitWarning):  # made on purpose
            worst = search.worst_case()
        details |= {"rounding_cause": search.rounding} if search.rounding else {}
        if worst.error > _USELESS * worst.bias:
            raise robfw.NotApplicable(
                f"the bias found, {worst.bias:.2g}, has a numerical error of {worst.error:.2g} on "
                f"{worst.stand_in.size:,} rows. The estimator may have no unique limit, or the share may be "
                "next to its breakdown point. Otherwise raise max_rows."
            )
        values = {"max_bias": worst.bias, "max_bias_error": worst.error if worst.bias < math.inf else None}
        values |= {"from_error": 1} if (worst.outcome.cause or "").startswith(FIT_FAILED) else {}
        return robfw.Result(values, details | _described(worst))


def _described(worst: WorstCase) -> dict[str, Any]:
    (masses, _, fit, cause, _), stand_in = worst.outcome, worst.stand_in
    found = {"at": masses.points, "shares": masses.shares, "rows": stand_in.size}
    if cause or fit is None:
        return found | {"cause": cause}
    return found | {
        "bound": "lower: this is the worst contamination found, and another may do more",
        "discrepancy_per_length": stand_in.discrepancy_per_length(fit),
    }


def _rows_of(data: robfw.DataSource) -> EvenRows:
    """They are remembered, since every estimator and share asks for the same."""
    try:
        hash(data)
    except TypeError:  # it has a list or an array as a setting
        return _remembered_rows.__wrapped__(data)
    return _remembered_rows(data)


@functools.lru_cache(maxsize=2)
def _remembered_rows(data: robfw.DataSource) -> EvenRows:
    return EvenRows(population_of(data, NoContamination()))
