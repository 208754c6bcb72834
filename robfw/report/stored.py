"""An experiment as a store has it: its levels in the file's order, and the means of its quantities."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robfw.definition.experiment import FACTORS
from robfw.plugin.arrays import Floats
from robfw.plugin.errors import InputError, suggest
from robfw.plugin.measures import AnyMeasure
from robfw.plugin.naming import with_names
from robfw.plugin.quantity import Quantity, declared_for
from robfw.registry.registry import KINDS, Registry
from robfw.report.levels import FIT_SECONDS, TIME, StoredLevel
from robfw.report.raised import raised_counts
from robfw.store.bulk import driver_of
from robfw.store.connect import reading
from robfw.store.contents import list_experiments
from robfw.store.origins import stored_origin
from robfw.store.query import run_query
from robfw.store.schema import FAILED
from robfw.store.summaries import summarise

SCENARIO = ("measure", "data", "contamination")

_OWN = "experiment_id = (SELECT id FROM robfw_experiments WHERE name = ?)"
_LEVELS = f"""SELECT id, kind, name, label, plugin, params, origin, varied, quantities, columns
FROM robfw_levels WHERE {_OWN} ORDER BY id"""
_SLOTS = f"""SELECT {", ".join(f"{kind}_id" for kind in KINDS)}, cell_id, span, once, collected_id NOT NULL
FROM robfw_slots WHERE {_OWN}"""
_SUMMARY = f"""SELECT {", ".join(KINDS)}, quantity, n, mean, mcse, replicates, failed, missing
FROM summary WHERE experiment = ? ORDER BY quantity"""
# Not from the view `timings`, since a user's own table may have that name.
_TIMES = f"""SELECT data_id, contamination_id, estimator_id,
    replicate, min(fit_seconds), max(status IN {FAILED}), max(n)
FROM robfw_slots AS s JOIN robfw_outcomes AS o ON o.cell_id IN (s.cell_id, s.collected_id)
WHERE {_OWN} AND replicate BETWEEN 0 AND span - 1
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4"""
_VALUES = """SELECT o.replicate, v.value FROM robfw_outcomes AS o CROSS JOIN robfw_values AS v
ON v.cell_id = o.cell_id AND v.replicate = o.replicate AND v.quantity_id = :quantity
WHERE o.cell_id = :cell AND o.replicate < :span"""
_CONTRIBUTIONS = "SELECT replicate, value FROM robfw_contributions WHERE cell_id = :cell"


class Slot(NamedTuple):
    """Where the results of one measure of one combination are kept."""

    cell: int
    span: int
    is_once: bool
    is_aggregate: bool


@dataclass(frozen=True, eq=False)
class Mean:
    """A row of `summary`, or a mean fitting time. `quantity` is None if the measure gave no value at all."""

    levels: Mapping[str, StoredLevel]
    quantity: str | None
    n: int | None
    mean: float | None
    mcse: float | None
    replicates: int
    failed: int
    missing: int
    source: Slot | Floats  # of the replicates' values, or those values themselves
    from_error: int = 0  # the replicates whose value is where a fit raised
    nominal: float | None = None  # the value that it should be near
    influence: Floats | None = None  # of each replicate, if `mean` holds another statistic: see derived.py
    note: str = ""  # on that statistic
    has_unused: bool = False  # whether `missing` counts values that it could not use, as without a baseline's

    @property
    def is_once(self) -> bool:
        """Whether it is one value for the whole combination, from theory or from all replicates together."""
        return isinstance(self.source, Slot) and self.source.is_once

    @property
    def is_theory(self) -> bool:
        return isinstance(self.source, Slot) and self.source.is_once and not self.source.is_aggregate

    @property
    def is_average(self) -> bool:
        return not self.is_once and self.influence is None

    @property
    def scenario(self) -> tuple[str, ...]:
        """What estimators must share to be compared."""
        return tuple(self.levels[kind].name for kind in SCENARIO)

    @property
    def shown(self) -> str:
        """The quantity, with the names of any columns that it is about."""
        return with_names(self.quantity or "", self.levels["data"].columns, self.levels["estimator"].columns)


class StoredExperiment:
    def __init__(self, store: Path, name: str, registry: Registry) -> None:
        self.store, self.name = store, name
        self.levels: dict[str, dict[str, StoredLevel]] = {kind: {} for kind in KINDS}
        self._by_id: dict[int, StoredLevel] = {}  # levels of one name may differ in a linked setting
        measures = {cls.name: cls for cls, _ in registry.listing() if issubclass(cls, AnyMeasure)}
        for id_, kind, level, label, plugin, params, origin, varied, declared, columns in self.rows(_LEVELS):
            is_installed = kind == "measure" and registry.stands_for(
                kind, plugin, stored_origin(kind, plugin, origin)
            )
            measure = measures[plugin] if is_installed else AnyMeasure
            quantities = (
                measure.declared_quantities  # format 1 did not keep them
                if declared is None
                else {key: Quantity(**each) for key, each in json.loads(declared).items()}
            )
            params, varied, columns = (json.loads(each or "null") for each in (params, varied, columns))
            self._by_id[id_] = StoredLevel(level, label, plugin, params, varied, measure, quantities, columns)
            self.levels[kind].setdefault(level, self._by_id[id_])

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of a query whose one parameter is the experiment's name."""
        return run_query(self.store, sql, [self.name]).rows

    @cached_property
    def progress(self) -> dict[str, Any]:
        """Its row of `robfw experiments`."""
        columns, rows = list_experiments(self.store)
        return next(dict(zip(columns, row, strict=True)) for row in rows if row[0] == self.name)

    @property
    def unsettled_kinds(self) -> list[str]:
        """The factors that vary in the file, if the results so far may not show it."""
        is_finished = self.progress["state"] == "finished"
        return [] if is_finished else [kind for kind in FACTORS if len(self.levels[kind]) > 1]

    @cached_property
    def means(self) -> list[Mean]:
        """In the file's order."""
        slots = {}
        for *ids, cell, span, is_once, is_aggregate in self.rows(_SLOTS):
            levels = self._levels_of(ids)
            slot = Slot(cell, span, bool(is_once), bool(is_aggregate))
            slots[tuple(level.name for level in levels.values())] = levels, slot
        means, raised = [], raised_counts(self.store, self.name)
        for row in self.rows(_SUMMARY):
            if found := slots.get(row[: len(KINDS)]):  # a run may have changed the design meanwhile
                mean = Mean(found[0], *row[len(KINDS) :], source=found[1])  # type: ignore[misc]
                errors = raised[row[: len(KINDS) + 1]]
                means.append(replace(mean, from_error=errors) if errors else mean)
        return self.in_order(means)

    @cached_property
    def by_quantity(self) -> dict[tuple[str, str], list[Mean]]:
        """The means of each measure's label and quantity, with the combinations where it gave nothing."""
        grouped: dict[str, dict[str, list[Mean]]] = {
            each.label: {} for each in self.levels["measure"].values()
        }
        for each in self.means:
            if each.quantity is not None:
                grouped[each.levels["measure"].label][each.quantity] = []
        for each in self.means:
            lists = grouped[each.levels["measure"].label]
            for quantity in lists if each.quantity is None else [each.quantity]:
                lists[quantity].append(each)
        nominals = {q.nominal for each in self.levels["measure"].values() for q in each.quantities.values()}
        measured = {
            (label, name): _with_nominals(name, _with_errors(name, lists), lists)
            for label, lists in grouped.items()
            for name in sorted(lists)
            if name.partition("[")[0] not in nominals
        }
        is_taken = TIME.label in grouped or any(name == FIT_SECONDS for _, name in measured)
        times = [] if is_taken else self._times()
        return measured | ({(TIME.label, FIT_SECONDS): times} if times else {})

    def stored_name(self, quantity: str) -> str:
        """Such as `slope[2]` for `slope[income]`, if it is the same in all the data."""
        stored = {each.quantity for each in self.means if "[" in quantity and each.shown == quantity}
        return str(stored.pop()) if len(stored) == 1 else quantity

    def _times(self) -> list[Mean]:
        """Empty if no fit was timed, as in a store of format 1."""
        means = []
        for ids, group in itertools.groupby(self.rows(_TIMES), lambda row: row[: len(FACTORS)]):
            replicates, seconds, failed, sizes = np.array([row[len(FACTORS) :] for row in group], float).T
            values = np.full(int(replicates.max()) + 1, np.nan)
            values[replicates.astype(int)] = seconds
            is_timed = ~np.isnan(seconds)
            found, lost = summarise(seconds[is_timed]), int(failed[~is_timed].sum())
            known = set(sizes[~np.isnan(sizes)].tolist())
            n = int(known.pop()) if len(known) == 1 else None
            levels = self._levels_of(ids) | {"measure": TIME}
            if (timed := int(is_timed.sum())) or lost:
                means.append(
                    Mean(levels, FIT_SECONDS, n, found["mean"], found["mcse"], timed, lost, 0, values)
                )
        return self.in_order(means) if any(each.replicates for each in means) else []

    def _levels_of(self, ids: Sequence[int]) -> dict[str, StoredLevel]:
        return {kind: self._by_id[id_] for kind, id_ in zip(KINDS, ids, strict=False)}

    def in_order(self, means: list[Mean]) -> list[Mean]:
        ranks = {kind: {name: rank for rank, name in enumerate(self.levels[kind])} for kind in KINDS}
        return sorted(means, key=lambda each: [ranks[k].get(each.levels[k].name, 0) for k in KINDS])


def _with_errors(name: str, by_name: Mapping[str, list[Mean]]) -> list[Mean]:
    """An aggregate measure stores a standard error as a quantity of its own."""
    means = by_name[name]
    suffix = declaration(name, means).error_suffix
    if not suffix or name + suffix not in by_name:
        return means
    errors = {each.source: each.mean for each in by_name[name + suffix]}
    return [replace(each, mcse=errors.get(each.source)) for each in means]


def _with_nominals(name: str, means: list[Mean], by_name: Mapping[str, list[Mean]]) -> list[Mean]:
    """A nominal value that varies is stored as a quantity too."""
    levels = {each.levels["measure"] for each in means}
    declared = {level: declared_for(name, level.quantities).nominal for level in levels}
    holders = [each for each in declared.values() if isinstance(each, str)]
    holders += [each + indices_of(name) for each in holders]
    held = {each.source: each.mean for holder in holders for each in by_name.get(holder, ())}

    def with_nominal(mean: Mean) -> Mean:
        own = declared[mean.levels["measure"]]
        return (
            mean
            if own is None
            else replace(mean, nominal=held.get(mean.source) if isinstance(own, str) else own)
        )

    return list(map(with_nominal, means))


def indices_of(name: str) -> str:
    return "".join(name.partition("[")[1:])


Reader = Callable[[str, Mean], Floats]


@contextlib.contextmanager
def replicate_reader(store: Path) -> Iterator[Reader]:
    """It gives each replicate's value of a quantity, or its bearing on any other result. NaN is for none."""
    with reading(store) as connection:
        driver = driver_of(connection)

        @functools.cache
        def id_of(quantity: str) -> Any:
            return driver.execute(
                "SELECT max(id) FROM robfw_quantities WHERE name = ?", [quantity]
            ).fetchone()[0]

        def read(quantity: str, mean: Mean) -> Floats:
            if mean.influence is not None:
                return mean.influence
            if not isinstance(slot := mean.source, Slot):
                return slot
            which = {"quantity": id_of(quantity), "cell": slot.cell, "span": slot.span}
            rows = driver.execute(_CONTRIBUTIONS if slot.is_once else _VALUES, which).fetchall()
            replicates, found = np.array(rows, dtype=float).reshape(-1, 2).T
            values = np.full(int(replicates.max(initial=0)) + 1, np.nan)
            values[replicates.astype(int)] = found
            return values

        yield read


def shown_name(name: str, means: Sequence[Mean]) -> str:
    """With its columns' names. Data with other columns give it other names, of which two are shown."""
    names = {each.shown: 0 for each in means if "[" in name and each.quantity}
    return " or ".join(names) if 0 < len(names) <= 2 else name


def declaration(name: str, means: Sequence[Mean]) -> Quantity:
    """What the means' measures declare of this quantity, in so far as they agree."""
    measures = dict.fromkeys(each.levels["measure"] for each in means)
    first, *others = (asdict(declared_for(name, level.quantities)) for level in measures)
    return Quantity(**{key: value for key, value in first.items() if all(o[key] == value for o in others)})


def stored_experiments(store: Path, only: str | None, registry: Registry) -> list[StoredExperiment]:
    names = [name for (name,) in run_query(store, "SELECT name FROM robfw_experiments ORDER BY id").rows]
    if only is not None and only not in names:
        raise InputError(f"{store} has no experiment named {only!r}. {suggest(only, names)}")
    if not names:
        raise InputError(f"{store} holds no experiment")
    return [StoredExperiment(store, name, registry) for name in names if only in (None, name)]
