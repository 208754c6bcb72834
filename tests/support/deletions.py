"""Small hard regressions, and the fewest deletions by refitting every subset with NumPy alone."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

import robfw

KINDS = (
    "normal",
    "heavy",
    "leverage",
    "masked",
    "factor",
    "two factors",
    "ties",
    "weights",
    "groups",
    "origin",
)
SIDES = {"sign": 0, "significance": 1, "reversal": -1}


@dataclass(frozen=True)
class Case:
    """The term is the first carrier."""

    x: np.ndarray
    weights: np.ndarray | None = None
    by: np.ndarray | None = None
    clusters: np.ndarray | None = None
    intercept: bool = True
    errors: str = "auto"

    def sample(self):
        return robfw.Sample(x=self.x, row_weights=self.weights, groups=self.clusters)

    def estimator(self):
        return robfw.estimator("least_squares", intercept=self.intercept)

    def units(self):
        return np.arange(len(self.x)) if self.by is None else np.unique(self.by, return_inverse=True)[1]

    def shifted(self, change):
        """Every subset's estimate moves by this much, and no standard error does."""
        return replace(self, x=np.column_stack([self.x[:, :-1], self.x[:, -1] + change * self.x[:, 0]]))

    def refit(self, deleted=()):
        """The estimate and its critical value times its error. Either may be NaN."""
        kept = ~np.isin(self.units(), deleted)
        roots = np.sqrt(np.ones(len(self.x)) if self.weights is None else self.weights)[kept]
        design = (
            np.column_stack([self.x[kept, :-1], np.ones((kept.sum(), int(self.intercept)))]) * roots[:, None]
        )
        y, scales = self.x[kept, -1] * roots, np.linalg.norm(design, axis=0)
        if not scales[0]:
            return np.nan, np.nan
        left, values, right = np.linalg.svd(design[:, scales > 0] / scales[scales > 0], full_matrices=False)
        rank = (values > 1e-11).sum()
        left, values, right = left[:, :rank], values[:rank], right[:rank]
        if right[:, 0] @ right[:, 0] < 1 - 1e-9:
            return np.nan, np.nan
        z, residuals, n = left @ (right[:, 0] / values) / scales[0], y - left @ (left.T @ y), len(y)
        if (freedom := n - rank) == 0:
            return z @ y, np.nan
        if self.clusters is not None:
            sums = np.bincount(np.unique(self.clusters[kept], return_inverse=True)[1], z * residuals)
            if len(sums) < 2:
                return z @ y, np.nan
            variance, freedom = sums @ sums * len(sums) / (len(sums) - 1) * (n - 1) / freedom, len(sums) - 1
        else:
            variance = {
                "auto": z @ z * (residuals @ residuals) / freedom,
                "hc1": np.sum((z * residuals) ** 2) * n / freedom,
                "hc3": np.sum((z * residuals / (1 - (left**2).sum(axis=1)).clip(min=1e-9)) ** 2),
            }[self.errors]
        return z @ y, stdtrit(freedom, 0.975) * np.sqrt(variance)

    def margin(self, deleted, criterion):
        estimate, reach = self.refit(deleted)
        return estimate - (SIDES[criterion] * reach if SIDES[criterion] else 0)

    def least_margins(self, most, criterion):
        """Over the sets of 0, 1, ..., `most` units, for an estimate that is taken as positive."""
        units = range(self.units().max() + 1)
        return np.array(
            [
                np.fmin.reduce([self.margin(each, criterion) for each in itertools.combinations(units, size)])
                for size in range(most + 1)
            ]
        )


def hard_case(kind, rows, rng):
    x = rng.standard_normal((rows, rng.integers(2, 5)))

    def with_factors(x, *levels):
        dummies = [np.eye(each.max() + 1)[each][:, np.unique(each)[1:]] for each in levels]
        return np.column_stack([x[:, :-1], *dummies, x[:, -1] + levels[0]])

    def factor(count):
        return rng.choice(count, rows, p=rng.dirichlet(np.full(count, 2)))

    match kind:
        case "heavy":
            x = rng.standard_t(1.5, x.shape)
        case "leverage":
            x[0] *= np.where(rng.random(x.shape[1]) < 0.6, 10 ** rng.uniform(1, 4), 1)
        case "masked":
            x[:2, rng.integers(x.shape[1] - 1)] += 10 ** rng.uniform(1, 3)
        case "factor":
            x = with_factors(x, factor(rows // 3))
        case "two factors":
            x = with_factors(x[:, -2:], factor(rows // 4), factor(3))
        case "ties":
            x = np.rint(x)
        case "weights":
            return Case(
                with_factors(x, factor(rng.integers(1, 5))), weights=np.exp(2 * rng.standard_normal(rows))
            )
        case "groups":
            by = np.repeat(np.arange(rows), rng.integers(1, 4, rows))
            levels = by if rng.random() < 0.5 else rng.integers(3, size=len(by))
            return Case(with_factors(rng.standard_t(4, (len(by), x.shape[1])), levels), by=by)
        case "origin":
            return Case(with_factors(x, factor(4)), intercept=False)
    return Case(x)


def on_the_edge(case, most, criterion):
    """The case moved so that the best set of up to `most` units only just overturns it, and that set's size.

    A bound that is at all too high then shows. None if the whole sample would not uphold the conclusion.
    """
    if np.linalg.matrix_rank(np.column_stack([case.x[:, :-1], np.ones(len(case.x))])) < case.x.shape[1]:
        return None
    margins = np.nan_to_num(case.least_margins(most, criterion), nan=np.inf)
    margins -= (least := margins.min() + 1e-4 * (margins[0] - margins.min()))
    moved = case.shifted(-least)
    return (moved, int(np.argmax(margins < 0))) if moved.refit()[0] > 0 and margins[0] > 1e-9 else None
