"""All that an audit finds before its slow searches."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit import methods, skew
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.doubts import Doubts, doubts_about
from robfw_builtin.audit.measurements import Measurements
from robfw_builtin.audit.phrases import three_digits
from robfw_builtin.audit.recommendation import recommend
from robfw_builtin.audit.requirements import given_powers, given_units
from robfw_builtin.audit.settings import Settings

SURE = 0.8
"""A row whose cluster is less likely than this is doubtful."""


@dataclass(frozen=True)
class Findings:
    data: Measurements
    settings: Settings
    found: Clustering

    @functools.cached_property
    def doubts(self) -> Doubts:
        return doubts_about(self.found)

    @functools.cached_property
    def units(self) -> Floats:
        """What each column is divided by, for the methods that depend on it."""
        if self.found.units is not None:
            return self.found.units
        if self.settings.scale == "within":  # unlike the whole column's spread, it cannot hide a gap
            return three_digits(np.sqrt(np.diag(self.found.within)))
        return given_units(self.data, self.found.x, self.settings.scale)

    @functools.cached_property
    def estimators(self) -> dict[str, dict[str, Any]]:
        """The settings of the methods that the recommended one is compared with."""
        alpha = methods.outlier_share(self.found) if self.settings.alpha is None else self.settings.alpha
        every = methods.estimator_settings(self.found, self.units, alpha)
        return {name: each for name, each in every.items() if name != self.found.method}

    @functools.cached_property
    def opinions(self) -> dict[str, methods.Opinion | str]:
        found = self.found
        return {
            name: methods.opinion(name, each, found.x / self.units, found.labels, self.settings.seed)
            for name, each in self.estimators.items()
        }

    @property
    def axis_names(self) -> list[str]:
        """Of the columns as they are clustered."""
        prefixes = {skew.PLAIN: "", skew.CUBE_ROOT: "cube root of ", skew.LOG: "log "}
        pairs = zip(self.data.names, self.found.powers.tolist(), strict=True)
        return [prefixes[power] + robfw.Canvas.text(name) for name, power in pairs]

    def doubtful_rows(self) -> Ints:
        """With the most doubtful first."""
        certainty = self.found.probabilities.max(axis=1)
        rows = np.flatnonzero((certainty < SURE) & ~self.found.is_outlier)
        return rows[np.argsort(certainty[rows], kind="stable")]

    def row_labels(self) -> dict[str, np.ndarray]:
        """The columns that an audit adds to the user's rows."""
        found, groups = self.found, np.full(len(self.found.x), -1)
        for number, rows in enumerate(found.groups):
            groups[rows] = number
        others = {name: each.labels for name, each in self.opinions.items() if not isinstance(each, str)}
        every = others | {"mixture": np.full(len(groups), np.nan)} | {found.method: found.labels}
        return {f"cluster_{name}": labels for name, labels in every.items()} | {
            "outlier": found.is_outlier.astype(np.int64),
            "cluster": found.labels,
            "probability": np.where(found.is_outlier, np.nan, found.probabilities.max(axis=1).round(3)),
            "outlier_group": groups,
        }


def examine(
    data: Measurements, settings: Settings, second_fit: Callable[[Findings], tuple[int, ...]]
) -> Findings:
    """`second_fit` gives the clusters that a second fit of the rows lacks."""
    findings_of = functools.partial(Findings, data, settings)
    powers = given_powers(data, settings)
    return findings_of(
        recommend(data.x, settings.k, powers, settings.scale, lambda found: second_fit(findings_of(found)))
    )
