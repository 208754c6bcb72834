"""The fewest rows whose deletion overturns a conclusion, or breaks a clustering."""

import importlib
from typing import Any, ClassVar, Literal, Self, cast

from pydantic import Field, model_validator

import robfw
from robfw_builtin.measures.breakdown.detector import criterion_named
from robfw_builtin.problems.clustering import Clustering
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.parameters import require_of_interest
from robfw_builtin.problems.partitions import require_partition

_OF_A_PARAMETER = ("sign", "significance", "reversal")


class DeletionBreakdown(robfw.Measure):
    """The fewest rows whose deletion overturns a conclusion, with a proved lower bound for least squares.

    It deletes rows of the sample as contaminated. Each set is confirmed by a refit, whose seed is 0.
    """

    name = "deletion_breakdown"
    accepts = ("weights", "groups")
    checked_on = "regression"
    headline = ("count", "lower_count")
    undefined_means = "unknown"
    declared_quantities: ClassVar = {
        "count": robfw.Quantity(title="fewest deletions found", better="higher", low=0, censored=True),
        "lower_count": robfw.Quantity(title="lower bound on the count", low=0),
        "point": robfw.Quantity(title="share deleted", better="higher", low=0, high=1, censored=True),
        "censored": robfw.Quantity(title="share censored", low=0, high=1),
    }

    parameter: str | None = Field(
        default=None, description='such as "slope[0]", or a term\'s name; if unset, the first of interest'
    )
    criterion: str = Field(
        default="sign",
        description='the parameter changes its "sign", loses its "significance", or undergoes a "reversal" '
        'and is significant with the other sign; or a rule for clusters, such as "classification"',
    )
    errors: Literal["auto", "sandwich", "hc1", "hc3"] = Field(
        default="auto", description="the standard errors of the test, which the sample's groups cluster"
    )
    whole_groups: bool = Field(default=False, description="delete and count the sample's groups, not rows")
    effort: float = Field(default=1.0, ge=0, description="multiplies the work that the proof may do")
    components: int = Field(default=1, ge=1, description="how many clusters must break")
    cluster: int | None = Field(default=None, ge=0, description="the one that must break; if unset, any")

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.criterion in _OF_A_PARAMETER and (self.components > 1 or self.cluster is not None):
            raise ValueError('components and cluster need a criterion such as "classification"')
        if self.criterion not in _OF_A_PARAMETER and (self.parameter or self.whole_groups):
            raise ValueError(
                f"parameter and whole_groups need one of the criteria {', '.join(_OF_A_PARAMETER)}"
            )
        if self.cluster is not None and self.components > 1:
            raise ValueError("cluster needs components = 1")
        return self

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(
            role="breakdown_deletion",
            criterion=self.criterion,
            components=self.components,
            cluster=self.cluster,
        )

    def prepare(self) -> None:
        importlib.import_module("robfw_builtin.deletion")

    def check(self, combination: robfw.Combination) -> None:
        problem = robfw.problem_of(combination.estimator)
        if self.criterion not in _OF_A_PARAMETER:
            if self.criterion not in (
                known := [*_OF_A_PARAMETER, *{**Clustering().criteria(), **problem.criteria()}]
            ):
                raise ValueError(f"there is no criterion {self.criterion!r}, only {', '.join(known)}")
            require_partition(combination.estimator)
        elif problem.has_clusters:
            raise robfw.NotApplicable('clusters have no fixed order; use criterion = "classification"')

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        self.check(trial.combination)
        sample = trial.sample
        if self.whole_groups and sample.groups is None:
            raise robfw.NotApplicable("the sample has no groups to delete")
        units = (
            len(set(sample.groups.tolist()))
            if self.whole_groups and sample.groups is not None
            else len(sample.x)
        )
        search = self._of_parameter if self.criterion in _OF_A_PARAMETER else self._of_clusters
        values, details = search(trial)
        count = values["count"]
        point = None if count is None else count / units
        return robfw.Result(values | {"point": point, "censored": int(count is None)}, details)

    def _of_parameter(self, trial: robfw.Trial) -> tuple[dict[str, int | None], dict[str, Any]]:
        from robfw_builtin.deletion import Conclusion, fewest_deletions

        sample, fit = trial.sample, trial.fit
        parameter = self.parameter or require_of_interest(robfw.problem_of(trial.estimator), fit)[0]
        found = fewest_deletions(
            trial.estimator,
            sample,
            parameter,
            criterion=cast(Conclusion, self.criterion),
            errors=self.errors,
            by=sample.groups if self.whole_groups else None,
        ).proved(effort=self.effort)
        details = {"parameter": parameter, "rows": found.rows.tolist()}
        values = {"count": found.count, "lower_count": found.lower_count}
        return values, details | ({} if found.count is None else {"estimate": found.estimate})

    def _of_clusters(self, trial: robfw.Trial) -> tuple[dict[str, int | None], dict[str, Any]]:
        from robfw_builtin.deletion.clusters import breaking_rows

        given = trial.sample
        # Its rows are their own origins here, so that the bad ones count as members of their clusters.
        sample = robfw.Sample(
            x=given.x, columns=given.columns, row_weights=given.row_weights, groups=given.groups
        )
        estimator = trial.estimator.frozen_at(sample.x) or trial.estimator
        require_partition(estimator, fit := estimator.fit(sample))
        criterion: robfw.Criterion | None = criterion_named(self.criterion, robfw.problem_of(estimator))(
            sample, fit, components=self.components, floored=estimator.has_scale_floor()
        )
        if criterion and self.cluster is not None:
            labels = {number: label for label, number in cluster_numbers(trial, fit, sample.x).items()}
            criterion = criterion.of_cluster(labels[self.cluster]) if self.cluster in labels else None
        if criterion is None:
            raise robfw.NotApplicable(f"this criterion cannot single out a cluster {self.cluster} of the fit")
        if criterion.at_stake < self.components:
            raise robfw.NotApplicable(
                f"the fit has {criterion.at_stake} clusters, so {self.components} cannot break"
            )
        rows, cause = breaking_rows(estimator, criterion, trial.rng) or ([], None)
        return {"count": len(rows) or None, "lower_count": None}, {"rows": rows, "cause": cause}
