"""The factorial design: every combination, with the measures to take of it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from robfw.definition.experiment import FACTORS, Experiment
from robfw.design.exclusions import Exclusions
from robfw.design.levels import Choice, Level, LevelMaker, choices_of
from robfw.plugin.code import digest
from robfw.plugin.errors import InputError, NotApplicable, describe
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.measures import AggregateMeasure, AnyMeasure, Measure, require_applicable
from robfw.plugin.trial import Combination

MAX_TRIALS = 100_000_000
MAX_CELLS = 1_000_000


@dataclass(frozen=True, slots=True)
class Cell:
    """One measure of one combination, with the hashes that its results are stored under.

    `each` is for what every trial gives, and `once` for what the combination gives as a whole.
    A plain measure has the first, a population measure the second, and an aggregate measure both.
    """

    measure: Level
    each: str | None
    once: str | None
    skipped: str | None  # the reason, if it is known before the run


@dataclass(frozen=True, slots=True)
class Point:
    """One combination of the design. `key` hashes the seed and its three levels."""

    data: Level
    contamination: Level
    estimator: Level
    key: str
    cells: tuple[Cell, ...]

    @property
    def levels(self) -> tuple[Level, Level, Level]:
        return self.data, self.contamination, self.estimator


@dataclass(frozen=True)
class Design:
    experiment: Experiment
    points: list[Point]
    excluded: int

    @property
    def trials(self) -> int:
        sampled = sum(any(cell.each for cell in point.cells) for point in self.points)
        return sampled * self.experiment.replicates

    def levels(self) -> list[Level]:
        """Every level in use, in the order of first use."""
        used = ((*point.levels, *(cell.measure for cell in point.cells)) for point in self.points)
        return list(dict.fromkeys(itertools.chain.from_iterable(used)))


def build_design(experiment: Experiment) -> Design:
    """Expand and check the whole experiment. Nothing is drawn or fitted."""
    combinations = _check_size(experiment)
    choices = {kind: choices_of(tables) for kind, tables in experiment.tables.items()}
    exclusions = Exclusions(experiment.exclusions, choices)
    maker = LevelMaker(experiment, choices["measure"])

    points = []
    for chosen, measures in _included(choices, exclusions):
        levels: dict[str, Level] = {}
        for factor in FACTORS:
            levels[factor] = maker.make(chosen[factor], levels)
        measure_levels = {choice: maker.make(choice, levels) for choice in measures}
        points.append(_point(experiment, chosen["contamination"], levels, measure_levels))
    if not points:
        raise InputError(f"{experiment.path}: the [[exclude]] tables leave nothing to run")
    return Design(experiment, points, combinations - len(points))


def _check_size(experiment: Experiment) -> int:
    """The number of combinations, by arithmetic alone."""
    counts = {kind: sum(table.level_count for table in tables) for kind, tables in experiment.tables.items()}
    combinations = math.prod(counts[factor] for factor in FACTORS)
    for times, name, product, limit in (
        (experiment.replicates, "replicates", "trials", MAX_TRIALS),
        (counts["measure"], "measures", "pairs", MAX_CELLS),
    ):
        if combinations * times > limit:
            raise InputError(
                f"{experiment.path}: the design is too large: {combinations:,} combinations x {times:,} "
                f"{name} make {combinations * times:,} {product}, and the limit is {limit:,}"
            )
    return combinations


def _included(
    choices: Mapping[str, list[Choice]], exclusions: Exclusions
) -> Iterator[tuple[dict[str, Choice], list[Choice]]]:
    for crossed in itertools.product(*(choices[factor] for factor in FACTORS)):
        chosen = dict(zip(FACTORS, crossed, strict=True))
        if measures := [
            each for each in choices["measure"] if not exclusions.drop(chosen | {"measure": each})
        ]:
            yield chosen, measures


def _point(
    experiment: Experiment, scheme: Choice, levels: dict[str, Level], measures: dict[Choice, Level]
) -> Point:
    combination = Combination(
        data=cast(DataSource, levels["data"].plugin),
        contamination=cast(Contamination, levels["contamination"].plugin),
        estimator=cast(Estimator, levels["estimator"].plugin),
        seed=experiment.seed,
        left_out=levels["contamination"].left_out,
    )
    searched = {name for level in measures.values() for name in cast(AnyMeasure, level.plugin).searches()}
    for setting in combination.unset:
        if setting not in searched:
            raise scheme.table.error(f"{setting} is missing, and no measure searches over it")
    try:
        combination.contamination.check(combination.data)
    except NotApplicable:
        pass  # each cell records it
    except Exception as error:
        raise scheme.table.error(f"{_refusal(error)} (with data {levels['data'].name})") from error

    key = digest(experiment.seed, [levels[factor].identity for factor in FACTORS])
    cells = []
    for choice, level in measures.items():
        skipped = None
        try:
            require_applicable(cast(AnyMeasure, level.plugin), combination)
        except NotApplicable as reason:
            skipped = str(reason)
        except Exception as error:
            names = ", ".join(each.name for each in levels.values())
            raise choice.table.error(f"{_refusal(error)} (with {names})") from error
        cells.append(_cell(key, level, experiment.replicates, skipped))
    return Point(levels["data"], levels["contamination"], levels["estimator"], key, tuple(cells))


def _cell(key: str, measure: Level, replicates: int, skipped: str | None) -> Cell:
    identity = digest(key, measure.identity)
    if isinstance(measure.plugin, Measure):
        return Cell(measure, identity, None, skipped)
    if isinstance(measure.plugin, AggregateMeasure):
        return Cell(measure, identity, digest(identity, replicates), skipped)
    return Cell(measure, None, identity, skipped)


def _refusal(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError) else f"its check raised {describe(error)}"
