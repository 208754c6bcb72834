"""Applying an experiment's targets of precision to what a store holds."""

from collections.abc import Mapping, Sequence

import numpy as np
from sqlalchemy import Connection, select

from robfw.design.design import Design
from robfw.design.points import Goal
from robfw.design.stopping import Evidence, advance
from robfw.plugin.errors import InputError, suggest
from robfw.runner.plan import gaps_in
from robfw.store.bulk import driver_of
from robfw.store.schema import cells, quantities, values
from robfw.store.summaries import summarise

_DEFINED = """SELECT value FROM robfw_values
WHERE cell_id = (SELECT id FROM robfw_cells WHERE hash = ?) AND replicate < ?
AND quantity_id = (SELECT id FROM robfw_quantities WHERE name = ?) AND value IS NOT NULL ORDER BY replicate"""


def advance_by_precision(
    connection: Connection, design: Design, stored: Mapping[str, Sequence[range]]
) -> Design:
    """`stored` gives, for each hash, the runs of replicates that need no computing."""

    def look(goal: Goal, count: int) -> Evidence | None:
        if gaps_in(stored.get(goal.key, ()), range(count)):
            return None
        found = driver_of(connection).execute(_DEFINED, (goal.key, count, goal.target.quantity))
        sample = np.fromiter((value for (value,) in found), float)
        statistics = summarise(sample)
        return Evidence(len(sample), statistics["mean"], statistics["sd"])

    _check_quantities(connection, design, stored)
    return advance(design, look)


def _check_quantities(connection: Connection, design: Design, stored: Mapping[str, Sequence[range]]) -> None:
    """Only trials tell what a measure gives, so a misspelt quantity shows at the first checkpoint."""
    names = select(quantities.c.name).select_from(cells).join(values).join(quantities).distinct()
    for target in design.experiment.targets:
        goals = (goal for point in design.points for goal in point.goals if goal.target is target)
        given: set[str] = set()
        for goal in (goal for goal in goals if goal.status != "skipped"):
            given.update(connection.scalars(names.where(cells.c.hash == goal.key)))
            if target.quantity in given or gaps_in(stored.get(goal.key, ()), range(target.min_replicates)):
                break
        else:
            if given:
                raise InputError(
                    f"{target.where}: no trial of {target.measure} has given the quantity "
                    f"{target.quantity!r}. {suggest(target.quantity, sorted(given))}"
                )
