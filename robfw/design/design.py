"""The factorial design: every combination, with the measures to take of it."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from robfw.definition.experiment import FACTORS, Exclusion, Experiment
from robfw.design.levels import Choice, Level, LevelMaker, choices_of
from robfw.design.points import Point, aims_at, measurement_of, with_goals
from robfw.design.reference import combination_fields
from robfw.identity.code import digest
from robfw.identity.history import History, subjects_of
from robfw.identity.inputs import Present
from robfw.plugin.errors import InputError, NotApplicable, PluginError, describe, suggest
from robfw.plugin.measures import AnyMeasure, Measure, require_applicable
from robfw.plugin.roles import searched_in
from robfw.plugin.trial import Combination
from robfw.registry.session import Session
from robfw.registry.shortcuts import problem_of

MAX_TRIALS = 100_000_000
MAX_MEASUREMENTS = 1_000_000


@dataclass(frozen=True)
class Design:
    experiment: Experiment
    points: list[Point]
    excluded: int
    baseline: str | None  # the name of the estimator level that efficiencies are relative to

    @property
    def trials(self) -> int:
        return sum(point.trials for point in self.points)

    @property
    def unsettled(self) -> bool:
        """Whether some combination has yet to find its number of replicates."""
        return any(goal.status == "unfinished" for point in self.points for goal in point.goals)

    @property
    def trials_in_reserve(self) -> int:
        """How many more trials the combinations that have yet to reach their precision may take."""
        unsettled = (each for each in self.points if any(goal.status == "unfinished" for goal in each.goals))
        return sum(point.most_trials - point.trials for point in unsettled)

    def levels(self) -> list[Level]:
        """Every level in use, in the order of first use."""
        used = ((*point.levels, *(each.measure for each in point.measurements)) for point in self.points)
        return list(dict.fromkeys(itertools.chain.from_iterable(used)))

    def subjects(self, names: Iterable[str]) -> set[str]:
        """What to recompute for these names. A plugin's name stands for it with any settings."""
        known: dict[str, set[str]] = {}
        for level in self.levels():
            whole, configured = subjects_of(type(level.plugin), level.settings_hash)
            known.setdefault(level.plugin_name, set()).add(whole)
            for name in level.label, level.name:
                known.setdefault(name, set()).add(configured)
        for name in names:
            if name not in known:
                raise InputError(
                    f"there is no plugin, label or level {name!r} to recompute. {suggest(name, known)}"
                )
        return {subject for name in names for subject in known[name]}


def build_design(
    experiment: Experiment, history: History | None = None, only: Mapping[str, str] | None = None
) -> Design:
    """Expand and check the experiment, or `only` one named level of each factor. Nothing is fitted."""
    history = history or History(Present(experiment.files.folder, Session()))
    combinations = _check_size(experiment)
    choices = {kind: choices_of(tables) for kind, tables in experiment.tables.items()}
    exclusions = [_excluded_by(each, choices) for each in experiment.exclusions]
    maker = LevelMaker(experiment, choices["measure"], history)
    _check_targets(experiment, choices["measure"])
    baseline = _baseline(experiment, choices["estimator"])
    for factor, name in (only or {}).items():
        choices[factor] = [choice for choice in choices[factor] if choice.name == name]
        if not choices[factor]:
            raise InputError(f"{experiment.path} has no {factor} level named {name!r}")

    points = []
    for chosen, measures in _included(choices, exclusions):
        levels: dict[str, Level] = {}
        for factor in FACTORS:
            levels[factor] = maker.make(chosen[factor], levels)
        measure_levels = {choice: maker.make(choice, levels) for choice in measures}
        points.append(_point(experiment, chosen, levels, measure_levels))
    if not points:
        raise InputError(f"{experiment.path}: the [[exclude]] tables leave nothing to run")
    return Design(experiment, points, combinations - len(points), baseline)


def _check_size(experiment: Experiment) -> int:
    """The number of combinations, by arithmetic alone."""
    counts = {kind: sum(table.level_count for table in tables) for kind, tables in experiment.tables.items()}
    combinations = math.prod(counts[factor] for factor in FACTORS)
    for times, name, product, limit in (
        (experiment.most_replicates, "replicates", "trials", MAX_TRIALS),
        (counts["measure"], "measures", "pairs", MAX_MEASUREMENTS),
    ):
        if combinations * times > limit:
            raise InputError(
                f"{experiment.path}: the design is too large: {combinations:,} combinations x {times:,} "
                f"{name} make {combinations * times:,} {product}, and the limit is {limit:,}"
            )
    return combinations


def _check_targets(experiment: Experiment, measures: list[Choice]) -> None:
    names = {name: choice for choice in measures for name in (choice.table.label, choice.name)}
    for target in experiment.targets:
        where = f"{target.where}: measure = {target.measure!r}"
        if target.measure not in names:
            raise InputError(f"{where} matches nothing. {suggest(target.measure, names)}")
        if not issubclass(names[target.measure].table.plugin, Measure):
            raise InputError(f"{where} gives no value for each trial, so it has no standard error")
        most = min(
            choice.table.replicates or experiment.replicates
            for choice in measures
            if target.measure in (choice.table.label, choice.name)
        )
        if most < target.min_replicates:
            raise InputError(
                f"{target.where}: replicates = {most} is the most that a combination may take, and is less "
                f"than min_replicates = {target.min_replicates}. Raise replicates."
            )


def _baseline(experiment: Experiment, estimators: list[Choice]) -> str | None:
    wanted, names = experiment.baseline, [choice.name for choice in estimators]
    if wanted is None or wanted in names:
        return wanted
    levels = [choice.name for choice in estimators if choice.table.label == wanted]
    where = f"{experiment.path}: baseline = {wanted!r}"
    if not levels:
        raise InputError(f"{where} matches no estimator. {suggest(wanted, names)}")
    if len(levels) > 1:
        raise InputError(f"{where} has {len(levels)} levels. Name one, such as {levels[0]!r}.")
    return levels[0]


def _excluded_by(exclusion: Exclusion, choices: Mapping[str, list[Choice]]) -> dict[str, set[Choice]]:
    """By kind. A name that matches nothing is an error, so that a slip cannot leave a combination in."""
    matched = {}
    for kind, names in exclusion.names.items():
        known = [each for choice in choices[kind] for each in (choice.table.label, choice.name)]
        for name in names:
            if name not in known:
                raise InputError(
                    f"{exclusion.where}: {kind} = {name!r} matches nothing. {suggest(name, known)}"
                )
        matched[kind] = {each for each in choices[kind] if each.name in names or each.table.label in names}
    return matched


def _included(
    choices: Mapping[str, list[Choice]], exclusions: list[dict[str, set[Choice]]]
) -> Iterator[tuple[dict[str, Choice], list[Choice]]]:
    def is_excluded(chosen: dict[str, Choice]) -> bool:
        return any(all(chosen[kind] in rule[kind] for kind in rule) for rule in exclusions)

    for crossed in itertools.product(*(choices[factor] for factor in FACTORS)):
        chosen = dict(zip(FACTORS, crossed, strict=True))
        if measures := [each for each in choices["measure"] if not is_excluded(chosen | {"measure": each})]:
            yield chosen, measures


def _point(
    experiment: Experiment, chosen: dict[str, Choice], levels: dict[str, Level], measures: dict[Choice, Level]
) -> Point:
    factors = list(levels.values())
    plugins = [each.plugin for each in factors]
    combination = Combination(**combination_fields(factors, plugins), seed=experiment.seed)
    scheme, with_data = chosen["contamination"], f"data {levels['data'].name}"
    searched = {
        name
        for level in measures.values()
        for name in searched_in(combination.contamination, cast(AnyMeasure, level.plugin).searches())
    }
    for setting in combination.unset:
        if setting not in searched:
            raise scheme.table.error(f"{setting} is missing, and no measure searches over it")
    try:
        combination.contamination.check(combination.data)
    except NotApplicable:
        pass  # each measurement records it
    except Exception as error:
        raise scheme.table.error(_refusal(error, with_data)) from error
    try:
        _check_response(combination)
        _check_shape(combination)
    except Exception as error:
        raise chosen["estimator"].table.error(_refusal(error, with_data)) from error

    key = digest(experiment.seed, [each.identity for each in factors])
    measurements = []
    for choice, level in measures.items():
        skipped = None
        try:
            require_applicable(cast(AnyMeasure, level.plugin), combination)
        except NotApplicable as reason:
            skipped = str(reason)
        except Exception as error:
            names = ", ".join(each.name for each in levels.values())
            raise choice.table.error(_refusal(error, names)) from error
        # A measure's own number is exact, unless a target is set for it.
        most = choice.table.replicates or experiment.replicates
        is_exact = choice.table.replicates and not any(aims_at(each, level) for each in experiment.targets)
        allowed = range(most if is_exact else 1, most + 1)
        measurements.append(measurement_of(key, level, skipped, most, allowed))
    point = Point(levels["data"], levels["contamination"], levels["estimator"], key, tuple(measurements))
    return with_goals(point, experiment.targets) if experiment.targets else point


def _check_response(combination: Combination) -> None:
    """Whichever column happens to be last would give a plausible fit of the wrong model."""
    if problem_of(combination.estimator).has_response and combination.data.has_response() is False:
        raise ValueError('it needs a response, and the data name none. Give them response = "COLUMN".')
    data, fitted = (getattr(each, "intercept", None) for each in (combination.data, combination.estimator))
    if data is False and fitted is True:
        raise ValueError("it fits an intercept, and the data's formula has none. Give it intercept = false.")


def _check_shape(combination: Combination) -> None:
    if not (shape := combination.data.sample_shape()):
        return
    try:
        combination.estimator.check_shape(*shape)
    except ValueError:
        if combination.unset or combination.contamination.is_idle():
            raise
        # The contamination may add the rows that are lacking, which only a sample can tell.
        with contextlib.suppress(PluginError, NotApplicable):  # the trials will record it
            combination.estimator.check_shape(*combination.trial().sample.x.shape)


def _refusal(error: Exception, levels: str) -> str:
    cause = str(error) if isinstance(error, ValueError) else f"its check raised {describe(error)}"
    return f"{cause} (with {levels})"
