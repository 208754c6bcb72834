"""How often the default 95% intervals for a robust regression's slopes hold the truth, and their length.

    python benchmarks/regression_intervals.py [intervals [estimator ...]]

A design gets as many samples as give that many intervals, counting at most 4 for a sample.
A length is the mean over that of 1.96 true standard deviations each way. The rule's constants were settled on
the designs in SETTLED_ON, and those in HELD_OUT played no part in that.
"""

import sys
import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy import special

import robfw
from robfw_builtin.inference import covariance_of


class Design(NamedTuple):
    """Every coefficient is 0, which costs nothing since the estimators are equivariant."""

    rows: int
    predictors: int
    errors: str = "normal"  # or "t3", "t5", "outliers", "skewed", "unequal" or "fan"
    levels: tuple[int, ...] = ()  # the sizes of a factor's levels. Its reference level has the other rows.
    groups: int = 0  # they share half the variance of the errors and of each predictor
    skewed_predictors: bool = False

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        n, x, groups = self.rows, rng.normal(size=(self.rows, self.predictors + 1)), None
        if self.groups:
            groups = np.arange(n) % self.groups
            x = (x + rng.normal(size=(self.groups, self.predictors + 1))[groups]) / np.sqrt(2)
        x, y = np.exp(x[:, :-1]) if self.skewed_predictors else x[:, :-1], x[:, -1]
        if self.errors.startswith("t"):
            y = y / np.sqrt(rng.chisquare(df := int(self.errors[1:]), n) / df)
        elif self.errors == "outliers":
            y[rng.choice(n, n // 10, replace=False)] += 20
        elif self.errors == "skewed":
            y = rng.exponential(size=n)
        elif self.errors != "normal":
            y = y * (np.abs(x[:, 0]) if self.errors == "unequal" else np.exp(x[:, 0] / 2))
        level = np.repeat(np.arange(len(self.levels) + 1), [*self.levels, n - sum(self.levels)])
        dummies = level[:, None] == np.arange(len(self.levels))
        return robfw.Sample(x=np.column_stack([x, dummies, y]), groups=groups)

    def judged(self) -> slice:
        """Of the slopes: the one that the variance depends on, or the dummies, or all."""
        return (
            slice(1)
            if self.errors in ("unequal", "fan")
            else slice(self.predictors * bool(self.levels), None)
        )

    def __str__(self) -> str:
        notes = [f"levels of {self.levels}"] * bool(self.levels) + [f"{self.groups} groups"] * bool(
            self.groups
        )
        notes += ["skewed predictors"] * self.skewed_predictors
        return ", ".join([f"{self.rows} x {self.predictors}", self.errors, *notes])


SETTLED_ON = [
    *(
        Design(*shape, errors)
        for shape in [(20, 1), (20, 5), (40, 10), (50, 5)]
        for errors in ("normal", "t3", "outliers")
    ),
    Design(100, 25),
    Design(200, 3),
    *(Design(40, 2, errors, (3, 4, 6)) for errors in ("normal", "t3", "outliers")),
    Design(200, 2, "unequal"),
    Design(200, 10, "unequal"),
    Design(200, 2, "fan"),
    Design(100, 2, groups=10),
]
HELD_OUT = [
    *(
        Design(*shape, errors)
        for shape in [(20, 4), (30, 3), (60, 15), (100, 5)]
        for errors in ("normal", "t3", "outliers")
    ),
    Design(25, 5, "t5"),
    Design(50, 3, "skewed"),
    Design(30, 3, skewed_predictors=True),
    Design(1000, 3),
    *(Design(60, 1, errors, (3, 5, 5, 8, 10)) for errors in ("normal", "t3", "outliers")),
    Design(24, 1, "normal", (4, 4, 4, 4)),
    Design(300, 2, "t5", (2, 3, 5)),
    Design(200, 1, "unequal"),
    Design(200, 5, "unequal"),
    Design(200, 5, "fan"),
    Design(1000, 3, "unequal"),
    Design(120, 3, groups=6),
    Design(150, 3, "outliers", groups=30),
]


def fits(estimator: robfw.Estimator, design: Design, samples: int) -> list[tuple[robfw.Sample, robfw.Fit]]:
    rng = np.random.default_rng(zlib.crc32(str(design).encode()))
    return [(sample := design.draw(rng), estimator.fit(sample, rng)) for _ in range(samples)]


def summary(estimator: robfw.Estimator, design: Design, fitted: list[tuple[robfw.Sample, robfw.Fit]]) -> str:
    """The coverage and length of the intervals, and the share of terms that have none."""
    margins = []
    for sample, fit in fitted:
        found = covariance_of(estimator, sample, fit)
        margins.append(
            (special.stdtrit(found.degrees_of_freedom, 0.975) * found.standard_errors)[1 : sample.x.shape[1]]
        )
    margin = np.array(margins)[:, design.judged()]
    slopes = np.array([fit.parameters["slope"] for _, fit in fitted])[:, design.judged()]
    slopes[np.isnan(margin)] = np.nan
    length = np.mean(np.nanmean(margin, axis=0) / (1.96 * np.sqrt(np.nanmean(slopes**2, axis=0))))
    covered = np.sum(np.abs(slopes) <= margin) / np.sum(margin > 0)
    return f"{covered:.3f} {length:.2f} {np.isnan(margin).mean():5.1%}"


def main(intervals: str = "1600", *names: str) -> None:
    warnings.simplefilter("ignore", robfw.ExactFitWarning)
    estimators = [robfw.estimator(name) for name in names or ("mm_regression", "lts", "m_regression")]
    print(f"{'coverage, length, undefined':52}", *(f"{each.name:18}" for each in estimators))
    for design in HELD_OUT:
        samples = int(intervals) // min(
            len(range(design.predictors + len(design.levels))[design.judged()]), 4
        )
        cells = [summary(each, design, fits(each, design, samples)) for each in estimators]
        print(f"{design!s:52}", *(f"{cell:18}" for cell in cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
