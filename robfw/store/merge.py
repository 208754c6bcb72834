"""Joining stores, and telling what their experiments still lack."""

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, select

from robfw.design.shard import Shard, places
from robfw.plugin.errors import InputError
from robfw.registry.registry import Registry
from robfw.runner.plan import WHOLE
from robfw.runner.task import LIBRARIES
from robfw.store import schema
from robfw.store.absorb import Absorber
from robfw.store.agreement import Disagreement
from robfw.store.combining import combine_built_ins
from robfw.store.connect import holds_store, writing
from robfw.store.lock import locked
from robfw.store.provenance import shard_of
from robfw.store.snapshot import scratch_store, snapshot
from robfw.store.summaries import refresh_summaries

_CELLS = """SELECT combination_hash, coalesce(collected_id, cell_id), once AND collected_id IS NULL, max(span)
FROM robfw_slots WHERE experiment_id = ? GROUP BY 2 ORDER BY min(id)"""
# The inverse of `Shard.share`
_DONE = """SELECT (:place + replicate + :parts) % :parts + 1, count(*) FROM robfw_outcomes
WHERE cell_id = :cell AND replicate < :span GROUP BY 1"""


@dataclass
class Merged:
    """`lacking` has, by experiment and unfinished part, the results that it has and those that it should."""

    changed: bool = False
    notices: list[str] = field(default_factory=list)
    lacking: dict[str, dict[Shard, tuple[int, int]]] = field(default_factory=dict)
    uncombined: set[tuple[str, str]] = field(default_factory=set)  # experiments and measures


def merge_stores(inputs: Sequence[Path], store: Path) -> Merged:
    """The inputs are pooled in a temporary store first, so that `store` gains all of them or none."""
    if not inputs:
        raise InputError("there are no stores to merge")
    merged, pooled, registry = Merged(), list[str](), Registry()
    is_input = any(each.exists() and store.exists() and each.samefile(store) for each in inputs)
    if not is_input:
        holds_store(store)  # raises if the file is something else

    def absorb(connection: Connection, part: Path, refusal: str) -> bool:
        absorber = Absorber(connection, part, registry)
        try:
            absorber.absorb()
        except Disagreement as reason:
            raise InputError(
                f"{refusal}: {reason}. Nothing was merged. Run the parts from the same files into new "
                "stores, or keep these results apart."
            ) from None
        merged.notices += absorber.notices
        return absorber.changed

    with scratch_store() as pool, contextlib.ExitStack() as stack:
        for each in inputs:
            with snapshot(each) as copy:
                if not copy:
                    merged.notices.append(f"{each} holds nothing yet.")
                    continue
                with writing(pool) as connection:
                    others = pooled[0] if len(pooled) == 1 else "the stores before it"
                    absorb(connection, copy, f"{each} cannot be merged with {others}")
                    connection.commit()
                pooled.append(str(each))
        if not pooled:
            raise InputError(f"there is nothing to merge: {merged.notices[0]}")
        # An input is only rehearsed on, so that a repeated `merge *.sqlite` finds that it has nothing to do.
        target = stack.enter_context(snapshot(store) if is_input else locked(store))
        if is_input and not target:
            raise _input_as_target(store)
        with writing(target or store) as connection:
            merged.changed = absorb(connection, pool, f"these stores cannot be merged into {store}")
            combined, merged.uncombined = combine_built_ins(connection, registry)
            merged.changed |= combined > 0
            _take_stock(connection, merged)
            if merged.changed and is_input:
                raise _input_as_target(store)
            if merged.changed:
                refresh_summaries(connection)
                connection.commit()
    return merged


def _input_as_target(store: Path) -> InputError:
    return InputError(
        f"{store} is one of the stores to merge, and those are never changed. To add the others to it, "
        "name it only after --store."
    )


def _take_stock(connection: Connection, merged: Merged) -> None:
    for id_, name, *_ in connection.execute(select(schema.experiments)).all():
        own = select(schema.runs).where(schema.runs.c.experiment == name).order_by(-schema.runs.c.id)
        runs = connection.execute(own).all()
        shard = next(filter(None, map(shard_of, runs)), Shard(1, 1))
        if lacking := _unfinished_parts(connection, id_, shard.parts):
            merged.lacking[name] = lacking
        for library in LIBRARIES:
            if len(versions := {json.loads(run.versions)[library] for run in runs}) > 1:
                used = " and ".join(sorted(versions))
                merged.notices.append(f"The runs of {name} used {library} {used}, whose numbers may differ.")


def _unfinished_parts(connection: Connection, experiment_id: int, parts: int) -> dict[Shard, tuple[int, int]]:
    cells = connection.exec_driver_sql(_CELLS, (experiment_id,)).all()
    place = places(key for key, *_ in cells)
    done, due = Counter[int](), Counter[int]()
    for key, cell_id, is_theory, span in cells:
        which = {"place": place[key], "parts": parts, "cell": cell_id, "span": span}
        done.update(dict(connection.exec_driver_sql(_DONE, which).all()))
        replicates = WHOLE if is_theory else range(span)
        for first in replicates[:parts]:
            due[(place[key] + first) % parts + 1] += len(range(first, replicates.stop, parts))
    return {Shard(each, parts): (done[each], due[each]) for each in sorted(due) if done[each] < due[each]}
