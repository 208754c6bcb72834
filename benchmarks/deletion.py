"""The fewest deletions, on published regressions and on simulated ones.

python benchmarks/deletion.py studies FOLDER [NAME ...]   published regressions, from their replication files
python benchmarks/deletion.py random [SEED] [PROBLEMS]    how often the count is exact
python benchmarks/deletion.py fragile [SEED] [SAMPLES]    how often a finding is called fragile
python benchmarks/deletion.py large                       100,000 rows and 20 predictors

Times are CPU seconds.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from typing import Any

import formulaic
import numpy as np
import pandas as pd

import robfw
from robfw_builtin.deletion import fewest_deletions, normal_counts

LEAST_SQUARES = robfw.estimator("least_squares")
CASH = (
    "consumption ~ treated + shock + age + C(sex) + C(language) + C(literate) + C(spouse) + village_poverty"
    " + C(region) + poverty + log_land + households"
)
RUGGED = "np.log(gdp) ~ africa * (rugged + diamonds + soil + tropical + dist_coast)"
LIGHTS = "log_gdp ~ lights_fiw + fiw + fiw2 + log_lights + C(year) + C(country)"
VOTING = "rate ~ covered_after + urban + C(state) + C(year)"


def studies_in(folder: Path) -> Iterator[tuple[Any, pd.DataFrame, str, str, str | None]]:
    """Each one's name, table, formula and term, and any column whose groups are deleted whole."""
    for country, table in pd.read_csv(folder / "microcredit.csv.gz").groupby("country"):
        yield country, table, "profit ~ treated", "treated", None
    wage = pd.read_csv(folder / "minimum_wage.csv")
    yield "wage", wage, "employment ~ new_jersey * after", "new_jersey:after", "store"
    yield "ruggedness", pd.read_csv(folder / "ruggedness.csv"), RUGGED, "africa:rugged", None
    for period, table in pd.read_csv(folder / "cash_transfers.csv.gz").groupby("period"):
        yield f"cash{period}", table, CASH, "treated", None
    yield "voting", pd.read_csv(folder / "voting_rights.csv"), VOTING, "covered_after", None
    yield "lights", pd.read_csv(folder / "night_lights.csv"), LIGHTS, "lights_fiw", None


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    started = process_time()
    return function(*args, **kwargs), process_time() - started


def studies(folder: str, *names: str) -> None:
    for name, table, formula, term, by in studies_in(Path(folder)):
        if names and name not in names:
            continue
        response, carriers = formulaic.model_matrix(formula, table)
        columns = [*carriers.columns[1:], "response"]
        sample = robfw.Sample(x=np.column_stack([carriers.iloc[:, 1:], response]), columns=columns)
        groups = table[by] if by else None
        found, searching = timed(fewest_deletions, LEAST_SQUARES, sample, term, by=groups)
        proved, proving = timed(found.proved)
        significance, reversal = (
            fewest_deletions(LEAST_SQUARES, sample, term, criterion=each, by=groups).count
            for each in ("significance", "reversal")
        )
        print(
            f"{name:12} found {found.count} in {searching:.1f} s; proved {proved.lower_count} to "
            f"{proved.count} in {proving:.1f} s; significance {significance}, reversal {reversal}"
        )


def with_t_value(x: robfw.Floats, t: float) -> robfw.Floats:
    """The response gets the first slope that gives this classical t value."""
    design = np.column_stack([np.ones(len(x)), x[:, :-1]])
    coefficients, squares, *_ = np.linalg.lstsq(design, x[:, -1])
    error = np.sqrt(squares[0] / (len(x) - x.shape[1]) * np.linalg.inv(design.T @ design)[1, 1])
    return np.column_stack([x[:, :-1], x[:, -1] + (t * error - coefficients[1]) * x[:, 0]])


def random(seed: str = "0", problems: str = "40") -> None:
    rng, exact, slowest = np.random.default_rng(int(seed)), 0, 0.0
    for _ in range(int(problems)):
        rows, predictors, t = rng.integers(30, 301), rng.integers(1, 7), rng.uniform(0.5, 2.5)
        x = with_t_value(rng.standard_normal((rows, predictors + 1)), t)
        found, searching = timed(fewest_deletions, LEAST_SQUARES, x, "slope[0]")
        proved, proving = timed(found.proved)
        exact, slowest = exact + (proved.lower_count == proved.count), max(slowest, searching + proving)
        print(f"{rows} x {predictors}, t = {t:.2f}: found {found.count}, then {proved} in {proving:.2f} s")
    print(f"{exact} of {problems} are exact, and the slowest took {slowest:.1f} s")


def fragile(seed: str = "0", samples: str = "100") -> None:
    rng = np.random.default_rng(int(seed))
    for rows, predictors, planted in (
        (30, 5, 0),
        (100, 1, 0),
        (300, 3, 0),
        (100, 1, 3),
        (200, 1, 3),
        (300, 1, 3),
    ):
        calls, sizes = [], []
        for _ in range(int(samples)):
            x = rng.standard_normal((rows, predictors + 1))
            x[:planted] = 3
            x = x if planted else with_t_value(x, rng.uniform(0, 5))
            covariance = np.linalg.inv(np.cov(x.T))
            correlation = -covariance[0, -1] / np.sqrt(covariance[0, 0] * covariance[-1, -1])
            sizes.append(t := correlation * np.sqrt((rows - predictors - 1) / (1 - correlation**2)))
            count = fewest_deletions(LEAST_SQUARES, x, "slope[0]").fractional_count
            calls.append(normal_counts(rows, predictors + 1, t).is_fragile(count))
        significant = np.array(calls)[np.abs(sizes) > 2]
        print(
            f"{rows} x {predictors}, {planted} planted: {np.mean(calls):.1%} are fragile, and "
            f"{significant.mean():.1%} of the {len(significant)} with |t| > 2"
        )


def large() -> None:
    x = np.random.default_rng(0).standard_normal((100_000, 21))
    for t in 2.5, 20, 200:
        found, seconds = timed(fewest_deletions, LEAST_SQUARES, with_t_value(x, t), "slope[0]")
        print(f"t = {t}: found {found.count} in {seconds:.1f} s")


if __name__ == "__main__":
    LEAST_SQUARES.prepare()
    parts: list[Callable[..., None]] = [studies, random, fragile, large]
    {each.__name__: each for each in parts}[sys.argv[1]](*sys.argv[2:])
