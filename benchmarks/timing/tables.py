"""The real and made-up tables that fits are timed on, in two halves.

The searches were tuned on the half "tuning". A real set's help page, in its package, has its source.
"""

import io
import re
import subprocess
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import robfw
from labelled_sets import R_PACKAGES
from peers import HERE, rscript
from robfw import Floats


class Table(NamedTuple):
    name: str
    half: str
    shape: str  # "real", or for a made-up table "tiny", "usual", "wide", "factor" or "tall"
    load: Callable[[], Floats]
    ks: tuple[int, ...] = ()  # the numbers of clusters to ask for


def from_r(source: str, code: str) -> Floats:
    """The complete rows of an R expression, in which `d` is the set that `source` names as package::set."""
    package, name = source.split("::")
    saved = HERE / ".sets" / f"{name}-{zlib.crc32(code.encode()):x}.npy"
    if not saved.exists():
        program = (
            f'data({name}, package = "{package}"); d <- as.data.frame({name}); '
            f"write.table(na.omit({code}), row.names = FALSE, col.names = FALSE)"
        )
        text = subprocess.check_output([rscript("sets", *R_PACKAGES), "-e", program], text=True)
        saved.parent.mkdir(exist_ok=True)
        np.save(saved, np.loadtxt(io.StringIO(text)))
    return np.asarray(np.load(saved))


def _halves(make: Callable[..., Table], tuning: list[str], held_out: list[str]) -> list[Table]:
    return [make(each, "tuning") for each in tuning] + [make(each, "held-out") for each in held_out]


def _made_up(draw: Callable[..., Floats], line: str, half: str) -> Table:
    """From a line such as "tiny 21 x 4". All its numbers go to `draw`, and a clustering's last is k."""
    shape, name = line.split(maxsplit=1)
    numbers = [int(each) for each in re.findall(r"\d+", name)]
    ks = (numbers[-1],) if "k =" in name else ()
    return Table(name, half, shape, lambda: draw(np.random.default_rng(numbers), *numbers), ks)


# Regression and scatter


def _real_regression(line: str, half: str) -> Table:
    source, formula = line.split(maxsplit=1)
    code = f"cbind(model.matrix({formula}, d)[, -1], model.response(model.frame({formula}, d)))"
    return Table(source.split("::")[1], half, "real", partial(from_r, source, code))


def linear_rows(rng: np.random.Generator, n: int, columns: int, dummies: int = 0) -> Floats:
    """Correlated carriers, any dummies of one factor, and the response. A tenth of the rows are bad."""
    numbers = columns - 1 - dummies
    carriers = rng.standard_normal((n, numbers)) + 0.5 * rng.standard_normal((n, 1))
    carriers = np.c_[carriers, np.eye(dummies + 1)[rng.permutation(n) % (dummies + 1), 1:]]
    y = carriers @ rng.standard_normal(columns - 1) + rng.standard_normal(n)
    y[: n // 10] += 12
    carriers[: n // 20, 0] += 8
    return np.column_stack([carriers, y])[rng.permutation(n)]


REGRESSIONS = _halves(
    _real_regression,
    [
        "datasets::stackloss stack.loss ~ .",
        "robustbase::aircraft Y ~ .",
        "robustbase::alcohol logSolubility ~ .",
        "robustbase::ambientNOxCH ad ~ . - date",
        "robustbase::Animals2 log(brain) ~ log(body)",
        "robustbase::bushfire V5 ~ .",
        "robustbase::coleman Y ~ .",
        "robustbase::hbk Y ~ .",
        "robustbase::NOxEmissions LNOx ~ LNOxEm + sqrtWS",
        "robustbase::salinity Y ~ .",
        "robustbase::starsCYG log.light ~ .",
        "robustbase::toxicity toxicity ~ .",
        "robustbase::wagnerGrowth y ~ PA + GPA + HS + GHS",
        "robustbase::wood y ~ .",
    ],
    [
        "datasets::attitude rating ~ .",
        "datasets::LifeCycleSavings sr ~ .",
        "datasets::mtcars mpg ~ disp + hp + drat + wt + qsec",
        "MASS::Boston medv ~ crim + indus + nox + rm + age + dis + tax + ptratio + lstat",
        "MASS::UScrime y ~ . - So",
        "robustbase::airmay Y ~ .",
        "robustbase::cloud CloudPoint ~ .",
        "robustbase::condroz log(Ca) ~ pH",
        "robustbase::delivery delTime ~ .",
        "robustbase::education Y ~ X1 + X2 + X3",
        "robustbase::heart clength ~ .",
        "robustbase::kootenay Newgate ~ .",
        "robustbase::lactic Y ~ .",
        "robustbase::milk X8 ~ .",
        "robustbase::pension Reserves ~ .",
        "robustbase::phosphor plant ~ .",
        "robustbase::pilot Y ~ .",
        "robustbase::pulpfiber Y1 ~ X1 + X2 + X3 + X4",
        "robustbase::radarImage Band.3 ~ .",
        "robustbase::telef Calls ~ .",
    ],
) + _halves(
    partial(_made_up, linear_rows),
    [
        *("tiny 21 x 4", "tiny 38 x 5", "usual 50 x 5", "usual 75 x 4", "usual 1000 x 5", "wide 200 x 21"),
        *("wide 2000 x 50", "factor 600 x 32, 29 dummies", "tall 100000 x 10"),
    ],
    [
        *("tiny 24 x 3", "tiny 32 x 6", "usual 60 x 5", "usual 100 x 3", "usual 120 x 8", "usual 200 x 6"),
        *("usual 700 x 9", "wide 160 x 17", "wide 1500 x 40", "factor 90 x 7, 4 dummies"),
        *("factor 500 x 27, 23 dummies", "tall 40000 x 7"),
    ],
)

SCATTERS = [each for each in REGRESSIONS if each.shape != "factor"]
SCATTERS += _halves(partial(_made_up, linear_rows), ["wide 2000 x 100"], ["wide 1200 x 80"])


def _real_binary(line: str, half: str) -> Table:
    source, formula = line.split(maxsplit=1)
    response = f"as.integer(factor(model.response(model.frame({formula}, d)))) - 1"
    code = f"cbind(model.matrix({formula}, d)[, -1], {response})"
    return Table(source.split("::")[1], half, "real", partial(from_r, source, code))


def binary_rows(rng: np.random.Generator, n: int, columns: int) -> Floats:
    carriers = rng.standard_normal((n, columns - 1))
    return np.column_stack([carriers, carriers.sum(axis=1) / np.sqrt(columns) + rng.logistic(size=n) > 0])


BINARY = _halves(
    _real_binary,
    ["robustbase::vaso Y ~ .", "MASS::Pima.te type ~ ."],
    [
        "robustbase::foodstamp participation ~ .",
        "MASS::birthwt low ~ age + lwt + factor(race) + smoke",
        "datasets::infert case ~ age + education + induced + spontaneous",
    ],
) + _halves(
    partial(_made_up, binary_rows),
    ["tiny 40 x 3", "usual 200 x 6", "wide 2000 x 50", "tall 100000 x 10"],
    ["tiny 35 x 2", "usual 150 x 5", "wide 1500 x 40", "tall 40000 x 7"],
)


# Clustering


def _real_clusters(line: str, half: str) -> Table:
    source, columns = line.split()

    def standardised() -> Floats:
        if source.startswith("sklearn"):
            from sklearn import datasets

            x = getattr(datasets, f"load_{source.split('::')[1]}")().data
        else:
            x = from_r(source, f"d[, {columns}]")
        return np.asarray((x - x.mean(axis=0)) / x.std(axis=0))

    return Table(source, half, "real", standardised, (2, 3, 5, 8))


def noisy_clusters(rng: np.random.Generator, n: int, columns: int, k: int) -> Floats:
    """Unit Normal clusters at random places, with a twentieth of the rows in uniform noise."""
    means = rng.normal(0, max(3, 8 / np.sqrt(columns)), (k, columns))
    clean = robfw.data_source("normal", n=n - n // 20, means=means).draw(rng)
    return robfw.contamination("uniform_noise", count=n // 20).apply(clean, rng).x


CLUSTERINGS = _halves(
    _real_clusters,
    [
        *("mclust::banknote -1", "sklearn::wine all", "sklearn::iris all", "MASS::crabs 4:8", "sn::ais 3:13"),
        *("mclust::diabetes -1", "datasets::faithful 1:2", "datasets::quakes 1:5", "datasets::USArrests 1:4"),
        "MASS::fgl 1:7",
    ],
    [
        *(
            "mclust::thyroid -1",
            "palmerpenguins::penguins 3:6",
            "dslabs::olive 3:10",
            "rrcov::hemophilia 1:2",
        ),
        *("MASS::Pima.tr 1:7", "robustbase::milk 1:8", "datasets::airquality 1:4", "rrcov::fish 1:6"),
        *("sklearn::diabetes all", "datasets::swiss 1:6"),
    ],
) + _halves(
    partial(_made_up, noisy_clusters),
    [
        *("tiny 51 x 1, k = 2", "usual 200 x 4, k = 3", "usual 2000 x 2, k = 3", "wide 90 x 40, k = 3"),
        "tall 10000 x 10, k = 5",
    ],
    [
        *("tiny 30 x 2, k = 2", "tiny 60 x 1, k = 3", "usual 100 x 3, k = 3", "usual 240 x 5, k = 4"),
        *("usual 1000 x 4, k = 6", "wide 120 x 30, k = 2", "tall 15000 x 6, k = 4"),
    ],
)


def saved(table: Table, folder: Path) -> dict[str, object]:
    """Write the table as doubles by rows, and return what a timing process needs to read it."""
    x = np.ascontiguousarray(table.load(), dtype=np.float64)
    x.tofile(file := folder / "rows")
    return {"file": str(file), "rows": len(x), "columns": x.shape[1]}
