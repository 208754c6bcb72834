"""Samples with known classes, on which the default fits are judged. Label -1 is noise.

The default's rules were settled on TUNING. HELD_OUT played no part in that.
"""

import io
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from peers import rscript
from robfw import Floats, Ints

R_PACKAGES = ["r-dslabs", "r-mass", "r-mclust", "r-palmerpenguins", "r-robustbase", "r-rrcov", "r-sn"]

Labelled: TypeAlias = tuple[Floats, Ints]
Noise: TypeAlias = Callable[[Generator, Floats, int], Floats]


@dataclass(frozen=True)
class Design:
    """Clusters about `centers` in the first columns. Any further columns have no clusters in them."""

    n: int
    columns: int
    centers: Sequence[Sequence[float]]
    scales: Sequence[float | Sequence[float]] = ()  # of each cluster: one for all columns, or for the first
    shares: Sequence[float] = ()
    correlation: float = 0.0  # of every pair of columns
    elongation: float = 1.0  # each cluster's longest axis over its shortest, in directions of its own
    df: float = np.inf
    skew: float = 0.0  # the log-scale of lognormal coordinates
    noise: tuple[float, Noise] | None = None
    step: float = 0.0  # of the rounding
    mixed: bool = False  # by a random linear map, with columns in very different units

    def __call__(self, rng: Generator) -> Labelled:
        noisy = rng.binomial(self.n, self.noise[0]) if self.noise else 0
        labels = rng.choice(len(self.centers), self.n - noisy, p=self.shares or None)
        x = np.empty((len(labels), self.columns))
        for j, center in enumerate(self.centers):
            x[labels == j] = self._cluster(rng, j, int(np.sum(labels == j)))
            x[labels == j, : len(center)] += center
        if self.noise:
            x, labels = np.vstack([x, self.noise[1](rng, x, noisy)]), np.append(labels, np.full(noisy, -1))
        if self.mixed:
            x = x @ rng.normal(size=(self.columns,) * 2) * 10 ** rng.uniform(-3, 3, self.columns)
        return (np.round(x / self.step) * self.step if self.step else x), labels

    def _cluster(self, rng: Generator, j: int, size: int) -> Floats:
        p = self.columns
        rows = rng.normal(size=(size, p))
        if self.skew:
            mean = np.exp(self.skew**2 / 2)
            rows = (np.exp(self.skew * rows) - mean) / (mean * np.sqrt(np.expm1(self.skew**2)))
        if self.df < np.inf:
            rows /= np.sqrt(rng.chisquare(self.df, (size, 1)) / self.df)
        if self.elongation > 1:
            axes = np.linalg.qr(rng.normal(size=(p, p)))[0]
            rows = rows * np.geomspace(self.elongation**-0.5, self.elongation**0.5, p) @ axes
        rows = rows @ np.linalg.cholesky(self.correlation + (1 - self.correlation) * np.eye(p)).T
        if self.scales:
            rows[:, : np.size(self.scales[j]) if np.ndim(self.scales[j]) else p] *= self.scales[j]
        return rows


def box(low: float, high: float, columns: int | None = None) -> Noise:
    """Uniform in so many columns, or all, and N(0, 1) in the others."""

    def draw(rng: Generator, clean: Floats, count: int) -> Floats:
        rows = rng.normal(size=(count, clean.shape[1]))
        rows[:, :columns] = rng.uniform(low, high, rows[:, :columns].shape)
        return rows

    return draw


def around(margin: float) -> Noise:
    """Uniform on the clean rows' box, widened on each side by this share of it."""

    def draw(rng: Generator, clean: Floats, count: int) -> Floats:
        extra = margin * np.ptp(clean, axis=0)
        return rng.uniform(clean.min(axis=0) - extra, clean.max(axis=0) + extra, (count, clean.shape[1]))

    return draw


def cloud(at: float, scale: float, df: float = 1e9) -> Noise:
    def draw(rng: Generator, clean: Floats, count: int) -> Floats:
        radii = scale / np.sqrt(rng.chisquare(df, (count, 1)) / df)
        return at + radii * rng.normal(size=(count, clean.shape[1]))

    return draw


def from_r(package: str, name: str, columns: str, classes: str) -> Callable[..., Labelled]:
    """A data set of an R package, whose help page has its source. The others are R code, in which it is d."""

    def read(_: Generator) -> Labelled:
        code = (
            f'data({name}, package = "{package}"); d <- as.data.frame({name}); d <- na.omit(d); '
            f"write.table(cbind(d[, {columns}], as.integer(factor({classes})) - 1), "
            "row.names = FALSE, col.names = FALSE)"
        )
        text = subprocess.check_output([rscript("sets", *R_PACKAGES), "-e", code], text=True)
        table = np.loadtxt(io.StringIO(text))
        return table[:, :-1], table[:, -1].astype(np.int64)

    return read


def from_sklearn(name: str, _: Generator) -> Labelled:
    from sklearn import datasets

    x, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    return x, labels


def digits(wanted: list[int], components: int, rng: Generator) -> Labelled:
    """The leading principal components of some of scikit-learn's handwritten digits."""
    x, labels = from_sklearn("digits", rng)
    x, labels = x[np.isin(labels, wanted)], labels[np.isin(labels, wanted)]
    scores = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    return (scores.U * scores.S)[:, :components], np.searchsorted(wanted, labels)


def m5(rng: Generator) -> Labelled:
    import robfw

    sample = robfw.data_source("m5").draw(rng)
    assert sample.labels is not None
    return sample.x, sample.labels


_CORNER = [[0, 0], [6, 0], [0, 6]]
_SQUARE = [[0, 0], [8, 0], [0, 8], [8, 8]]
_three = partial(Design, centers=[[0, 0], [7, 0], [3, 7]], scales=[(1, 1), (1.5, 0.7), (0.7, 1.5)])

TUNING: dict[str, Callable[[Generator], Labelled]] = {
    "clean 200 x 20": Design(200, 20, _CORNER),
    "30% noise 1000 x 2": _three(1000, 2, noise=(0.3, box(-15, 22, 2))),
    "10% noise in two columns of 2000 x 20": _three(2000, 20, noise=(0.1, box(-15, 22, 2))),
    "wide beside tight 300 x 2": Design(300, 2, [[0, 0], [100, 100]], [1, 10], [0.9, 0.1]),
    "correlated 200 x 6": Design(200, 6, [[0], [6]], correlation=0.95),
    "far apart 200 x 2": Design(200, 2, [[0], [50]]),
    "40% noise 600 x 1": Design(600, 1, [[0], [12]], noise=(0.4, box(-60, 70))),
    "40% noise 800 x 5": Design(800, 5, _CORNER, noise=(0.4, around(0.3))),
    "20% noise 600 x 30": Design(600, 30, [[0], [8]], noise=(0.2, around(0.1))),
    "t(3) 500 x 3": Design(500, 3, _SQUARE, df=3),
    "skewed 600 x 4": Design(600, 4, _CORNER, skew=0.5),
    "elongated 400 x 10": Design(400, 10, _SQUARE, elongation=6),
    "small cluster, 5% noise 1000 x 4": Design(
        1000, 4, _CORNER, [1, 0.7, 0.3], [0.8, 0.16, 0.04], noise=(0.05, around(0.5))
    ),
    "unequal spreads 300 x 15": Design(300, 15, [[0, 0], [10, 0], [0, 10]], [0.3, 1, 3]),
    "far cloud 400 x 3": Design(400, 3, _CORNER, noise=(0.04, cloud(60, 1))),
    "Cauchy noise 500 x 6": Design(500, 6, _CORNER, noise=(0.15, cloud(2, 8, df=1))),
    "rounded 400 x 2": Design(400, 2, _CORNER, step=1, noise=(0.05, around(1))),
    "mixed, 10% noise 500 x 8": Design(500, 8, _CORNER, noise=(0.1, around(0.3)), mixed=True),
    "correlated, 10% noise 400 x 16": Design(400, 16, [[0], [3]], correlation=0.9, noise=(0.1, around(0.2))),
    "iris": partial(from_sklearn, "iris"),
    "wine": partial(from_sklearn, "wine"),
    "breast cancer": partial(from_sklearn, "breast_cancer"),
    "digits 0, 1, 4": partial(digits, [0, 1, 4], 10),
    "diabetes": from_r("mclust", "diabetes", "-1", "d$class"),
    "crabs": from_r("MASS", "crabs", "4:8", "paste(d$sp, d$sex)"),
    "banknotes": from_r("mclust", "banknote", "-1", "d$Status"),
    "athletes": from_r("sn", "ais", "3:13", "d$sex"),
    "biopsies": from_r("MASS", "biopsy", "2:10", "d$class"),
    "pottery": from_r("rrcov", "pottery", "1:6", "d$origin"),
}

HELD_OUT: dict[str, Callable[[Generator], Labelled]] = {
    "M5": m5,
    "clean 150 x 30": Design(150, 30, [[0, 0], [6, 6]]),
    "clean 90 x 1": Design(90, 1, [[0], [6], [15]], [1, 0.5, 2]),
    "six clusters, 15% noise 1200 x 3": Design(
        1200, 3, [[7 * i, 7 * j] for i in range(3) for j in range(2)], noise=(0.15, around(0.4))
    ),
    "35% noise 700 x 12": Design(700, 12, _SQUARE, noise=(0.35, around(0.2))),
    "25% noise in three columns of 1500 x 10": _three(1500, 10, noise=(0.25, box(-20, 25, 3))),
    "noise to one side 500 x 2": _three(500, 2, noise=(0.2, box(12, 50))),
    "wide Normal noise 800 x 25": Design(800, 25, _CORNER, noise=(0.1, cloud(0, 4))),
    "tight inside wide 500 x 3": Design(500, 3, [[0], [2]], [0.2, 4], [0.3, 0.7]),
    "tight beside wide 600 x 8": Design(600, 8, [[0], [40], [0, 9]], [1, 8, 0.1], [0.75, 0.15, 0.1]),
    "correlated, 20% noise 500 x 10": Design(500, 10, _CORNER, correlation=0.7, noise=(0.2, around(0.3))),
    "elongated, 20% noise 900 x 5": Design(900, 5, _SQUARE, elongation=10, noise=(0.2, around(0.3))),
    "t(5) 400 x 12": Design(400, 12, [[0, 0], [9, 0], [0, 9]], df=5),
    "skewed, 10% noise 500 x 2": Design(500, 2, _SQUARE, skew=0.4, noise=(0.1, around(0.8))),
    "overlapping 600 x 2": Design(600, 2, [[0, 0], [3.5, 0], [0, 3.5]]),
    "missing-value codes 300 x 4": Design(300, 4, [[0], [7]], noise=(0.03, cloud(9999, 0))),
    "rounded 300 x 7": Design(300, 7, _CORNER, [0.7, 1, 1.3], step=1),
    "mixed 240 x 12": Design(240, 12, _SQUARE, shares=[0.4, 0.3, 0.2, 0.1], mixed=True),
    "digits 2, 6, 7, 9": partial(digits, [2, 6, 7, 9], 15),
    "thyroid": from_r("mclust", "thyroid", "-1", "d$Diagnosis"),
    "penguins": from_r("palmerpenguins", "penguins", "3:6", "d$species"),
    "olive oils": from_r("dslabs", "olive", "3:10", "d$region"),
    "olive oils by area": from_r("dslabs", "olive", "3:10", "d$area"),
    "haemophilia": from_r("rrcov", "hemophilia", "1:2", "d$gr"),
    "salmon": from_r("rrcov", "salmon", "2:3", "d$Origin"),
    "digits 4, 5, 6": partial(digits, [4, 5, 6], 25),
}


def is_made_up(source: Callable[[Generator], Labelled]) -> bool:
    return isinstance(source, Design) or source is m5
