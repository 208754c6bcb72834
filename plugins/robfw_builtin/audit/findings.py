"""All that an audit finds before its slow searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit import methods, skew
from robfw_builtin.audit.doubts import Doubts, doubts_about
from robfw_builtin.audit.measurements import Measurements
from robfw_builtin.audit.recommendation import Recommendation, recommend
from robfw_builtin.audit.requirements import given_powers, given_units
from robfw_builtin.audit.settings import Settings

SURE = 0.8
"""A row whose cluster is less likely than this is doubtful."""


@dataclass(frozen=True)
class Findings:
    data: Measurements
    settings: Settings
    found: Recommendation
    doubts: Doubts
    units: Floats  # what each column is divided by, for the methods that depend on it
    estimators: dict[str, dict[str, Any]]  # the other methods' settings
    opinions: dict[str, methods.Opinion | str]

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
        return {
            f"cluster_{name}": labels for name, labels in (others | {"mixture": found.labels}).items()
        } | {
            "outlier": found.is_outlier.astype(np.int64),
            "cluster": found.labels,
            "probability": np.where(found.is_outlier, np.nan, found.probabilities.max(axis=1).round(3)),
            "outlier_group": groups,
        }


def examine(data: Measurements, settings: Settings) -> Findings:
    found = recommend(data.x, settings.k, given_powers(data, settings))
    if settings.scale == "within":  # unlike the whole column's spread, it cannot hide a gap
        units = np.array([float(f"{each:.3g}") for each in np.sqrt(np.diag(found.within))])
    else:
        units = given_units(data, found.x, settings.scale)
    alpha = methods.outlier_share(found) if settings.alpha is None else settings.alpha
    estimators = methods.estimator_settings(found, units, alpha)
    opinions = {
        name: methods.opinion(name, each, found.x / units, found.labels, settings.seed)
        for name, each in estimators.items()
    }
    return Findings(data, settings, found, doubts_about(found), units, estimators, opinions)
