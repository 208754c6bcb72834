"""What a store already has for a design, and what it has that the design makes stale."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, func, select

from robfw.design.design import Design
from robfw.registry.configure import show
from robfw.registry.registry import KINDS
from robfw.store.bulk import batches
from robfw.store.register import cell_hashes, cell_ids, level_row
from robfw.store.schema import FAILED, cells, experiments, levels, outcomes, slots


def stored_replicates(
    connection: Connection, design: Design, *, retry_failed: bool, run_id: int | None
) -> dict[str, list[range]]:
    """For each hash, the runs of consecutive replicates that need no computing.

    The failures of the run with this id are not to be retried, or it would never end.
    """
    usable = outcomes.c.replicate < design.experiment.replicates
    if retry_failed:
        usable &= outcomes.c.status.not_in(FAILED) | (outcomes.c.run_id == run_id)
    hashes = {cell_id: key for key, cell_id in cell_ids(connection, cell_hashes(design)).items()}
    replicate = outcomes.c.replicate

    stored = {}
    for batch in batches(hashes):
        extents = select(outcomes.c.cell_id, func.min(replicate), func.max(replicate), func.count())
        extents = extents.where(outcomes.c.cell_id.in_(batch), usable).group_by(outcomes.c.cell_id)
        for cell_id, first, last, count in connection.execute(extents).all():
            runs = [range(first, last + 1)]
            if count < len(runs[0]):
                runs = []
                each = select(replicate).where(outcomes.c.cell_id == cell_id, usable).order_by(replicate)
                for number in connection.scalars(each):
                    start = runs.pop().start if runs and runs[-1].stop == number else number
                    runs.append(range(start, number + 1))
            stored[hashes[cell_id]] = runs
    return stored


def collected_rows(connection: Connection, cell: str, replicates: int) -> tuple[str, ...]:
    rows = select(outcomes.c.details).join(cells).where(cells.c.hash == cell, outcomes.c.status == "ok")
    return tuple(
        connection.scalars(rows.where(outcomes.c.replicate < replicates).order_by(outcomes.c.replicate))
    )


def stale_results(connection: Connection, design: Design) -> Counter[str]:
    """For each reason, how many results that the views now show would leave them under this design."""
    experiment = design.experiment
    known = connection.execute(select(experiments).where(experiments.c.name == experiment.name)).first()
    if known is None:
        return Counter()
    in_experiment = select(levels).where(levels.c.experiment_id == known.id)
    old_levels = {row["id"]: dict(row) for row in connection.execute(in_experiment).mappings()}
    new_rows = {level: level_row(level) for level in design.levels()}
    new_names = {(row["kind"], row["name"]) for row in new_rows.values()}
    new_slots = {
        tuple(level.name for level in (*point.levels, cell.measure)): (*point.levels, cell.measure)
        for point in design.points
        for cell in point.cells
    }
    current = set(cell_hashes(design))

    shown = (outcomes.c.cell_id == cells.c.id) & (outcomes.c.replicate < slots.c.span)
    old_slots = (
        select(*(slots.c[f"{kind}_id"] for kind in KINDS), cells.c.hash)
        .add_columns(select(func.count()).where(shown).scalar_subquery())
        .join_from(slots, cells, cells.c.id == func.coalesce(slots.c.collected_id, slots.c.cell_id))
        .where(slots.c.experiment_id == known.id)
    )
    stale: Counter[str] = Counter()
    for *level_ids, key, count in connection.execute(old_slots):
        if key in current or not count:
            continue
        old = [old_levels[level_id] for level_id in level_ids]
        new = new_slots.get(tuple(row["name"] for row in old))
        if known.seed != str(experiment.seed):
            reasons = [f"the seed changed from {known.seed} to {experiment.seed}"]
        elif new is None:
            gone = [row for row in old if (row["kind"], row["name"]) not in new_names]
            reasons = [f"{row['kind']} {row['name']} is no longer in the design" for row in gone]
        else:
            reasons = [
                each
                for row, level in zip(old, new, strict=True)
                for each in level_changes(row, new_rows[level])
            ]
        stale["; ".join(reasons) or "now excluded"] += count
    return stale


def level_changes(old: Mapping[Any, Any], new: Mapping[str, Any]) -> Iterator[str]:
    subject = f"{new['kind']} {new['name']}"
    if old["plugin"] != new["plugin"]:
        yield f"{subject} now uses {new['plugin']}"
        return
    if old["fingerprint"] != new["fingerprint"]:
        yield f"the code of {subject} changed"
    before, after = json.loads(old["settings"]), json.loads(new["settings"])
    for key, value in after.items():
        if key in before and before[key] != value:
            if isinstance(value, dict) and "sha256" in value:
                yield f"the content of the file {json.loads(new['params'])[key]} of {subject} changed"
            else:
                yield f"the setting {key} of {subject} changed from {show(before[key])} to {show(value)}"
