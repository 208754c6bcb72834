"""What a store already has for a design, and what it has that the design makes stale."""

import functools
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, func, select

from robfw.definition.experiment import COMMON, Experiment
from robfw.design.design import Design
from robfw.design.levels import Level
from robfw.identity.history import History
from robfw.registry.configure import show
from robfw.registry.registry import KINDS
from robfw.runner.task import library_versions
from robfw.store.bulk import batches
from robfw.store.register import cell_hashes, cell_ids, level_row
from robfw.store.schema import FAILED, cells, experiments, levels, outcomes, runs, slots

_MAX_NAMED_INPUTS = 3  # an upgrade changes dozens of modules


def stored_replicates(
    connection: Connection, design: Design, *, retry_failed: bool, run_id: int | None
) -> dict[str, list[range]]:
    """For each hash, the runs of consecutive replicates that need no computing.

    The failures of the run with this id are not to be retried, or it would never end.
    """
    usable = outcomes.c.replicate < design.experiment.most_replicates
    if retry_failed:
        usable &= outcomes.c.status.not_in(FAILED) | (outcomes.c.run_id == run_id)
    hashes = {cell_id: key for key, cell_id in cell_ids(connection, cell_hashes(design)).items()}
    replicate = outcomes.c.replicate

    stored = {}
    for batch in batches(hashes):
        extents = select(outcomes.c.cell_id, func.min(replicate), func.max(replicate), func.count())
        extents = extents.where(outcomes.c.cell_id.in_(batch), usable).group_by(outcomes.c.cell_id)
        for cell_id, first, last, count in connection.execute(extents).all():
            stretches = [range(first, last + 1)]
            if count < len(stretches[0]):
                stretches = []
                each = select(replicate).where(outcomes.c.cell_id == cell_id, usable).order_by(replicate)
                for number in connection.scalars(each):
                    start = stretches.pop().start if stretches and stretches[-1].stop == number else number
                    stretches.append(range(start, number + 1))
            stored[hashes[cell_id]] = stretches
    return stored


def collected_rows(connection: Connection, key: str, replicates: int) -> tuple[str, ...]:
    rows = select(outcomes.c.details).join(cells).where(cells.c.hash == key, outcomes.c.status == "ok")
    return tuple(
        connection.scalars(rows.where(outcomes.c.replicate < replicates).order_by(outcomes.c.replicate))
    )


def stale_results(connection: Connection, design: Design, history: History) -> Counter[str]:
    """For each reason, how many results that the views now show would leave them under this design."""
    experiment = design.experiment
    known = connection.execute(select(experiments).where(experiments.c.name == experiment.name)).first()
    if known is None:
        return Counter()
    in_experiment = select(levels).where(levels.c.experiment_id == known.id)
    old_levels = {row["id"]: dict(row) for row in connection.execute(in_experiment).mappings()}
    new_names = {(level.kind, level.name) for level in design.levels()}
    slots_now = ((*point.levels, each.measure) for point in design.points for each in point.measurements)
    new_slots = {tuple(level.name for level in each): each for each in slots_now}
    changes = functools.cache(lambda old, new: level_changes(old_levels[old], new, experiment, history))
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
                each for row, level in zip(old, new, strict=True) for each in changes(row["id"], level)
            ]
            reasons = reasons or ["they are to be recomputed"]
        stale["; ".join(dict.fromkeys(reasons)) or "now excluded"] += count
    return stale


def level_changes(
    old: Mapping[Any, Any], level: Level, experiment: Experiment, history: History
) -> list[str]:
    """How the level differs from its stored row, or from the inputs that it had at the last run."""
    new = level_row(level, experiment)
    subject = f"{new['kind']} {new['name']}"
    if old["plugin"] != new["plugin"]:
        return [f"{subject} now uses {new['plugin']}"]
    changes = []
    if old["fingerprint"] not in (level.revision.fingerprint, level.revision.token):
        changes.append(f"the code of {subject} changed")
    elif latest := history.latest(level.revision.plugin, level.revision.fingerprint):
        changes += [
            f"{used}, which {subject} uses, changed" for used in history.changes(latest)[:_MAX_NAMED_INPUTS]
        ]
    if level.stem in history.mismatches:
        changes.append(
            f"the probe of {subject} gave another result, so something that it depends on changed, "
            "such as an environment variable or a file"
        )
    before, after = json.loads(old["settings"]), json.loads(new["settings"])
    if before and (COMMON in before) != (COMMON in after):
        changes.append("common_random_numbers changed")
    for key, value in after.items():
        if key in before and before[key] != value:
            change = f"the setting {key} of {subject} changed from {show(before[key])} to {show(value)}"
            if '"sha256"' in json.dumps(value):
                change = f"the content of the file {json.loads(new['params'])[key]} of {subject} changed"
            changes.append(change)
    return changes


def other_versions(connection: Connection, design: Design) -> dict[str, list[str]]:
    """For each library, the versions other than the present one that made results of this design."""
    present = library_versions()
    differing = {}
    for run_id, text in connection.execute(select(runs.c.id, runs.c.versions)):
        versions = json.loads(text)
        if others := {name: versions[name] for name in present if versions[name] != present[name]}:
            differing[run_id] = others
    found: dict[str, set[str]] = {}
    for batch in batches(cell_ids(connection, cell_hashes(design)).values() if differing else ()):
        for run_id in connection.scalars(
            select(outcomes.c.run_id).where(outcomes.c.cell_id.in_(batch)).distinct()
        ):
            for name, version in differing.get(run_id, {}).items():
                found.setdefault(name, set()).add(version)
    return {name: sorted(versions) for name, versions in found.items()}
