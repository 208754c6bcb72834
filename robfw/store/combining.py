"""Combining a merged store's rows for the aggregate measures that are built in, so with no stored code."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row
from threadpoolctl import threadpool_limits

from robfw.definition.experiment import COMMON
from robfw.identity.classes import code_fingerprint
from robfw.isolation.streams import Isolation, Stream
from robfw.machine.redaction import Redactor
from robfw.plugin.base import stream_key
from robfw.plugin.errors import InputError
from robfw.plugin.trust import settings_with_code
from robfw.registry.registry import Origin, Registry
from robfw.runner.outcomes import TrialWarnings, combined, failure, redacted
from robfw.runner.plan import WHOLE
from robfw.runner.task import ONCE, TrialReport
from robfw.store.inventory import collected_rows
from robfw.store.summaries import mark_outdated
from robfw.store.writer import Writer

_UNCOMBINED = """SELECT s.cell_id, s.span, c.hash, x.name AS experiment, x.seed, d.n, m.name, m.plugin,
    m.origin, m.fingerprint, m.params, m.settings,
    (SELECT max(id) FROM robfw_runs WHERE experiment = x.name) AS run_id,
    (SELECT max(seconds) FROM robfw_outcomes WHERE cell_id = c.id AND replicate < s.span) AS longest
FROM robfw_slots AS s JOIN robfw_cells AS c ON c.id = s.collected_id
JOIN robfw_experiments AS x ON x.id = s.experiment_id
JOIN robfw_levels AS d ON d.id = s.data_id JOIN robfw_levels AS m ON m.id = s.measure_id
WHERE NOT EXISTS (SELECT * FROM robfw_outcomes WHERE cell_id = s.cell_id)
    AND s.span = (SELECT count(*) FROM robfw_outcomes WHERE cell_id = c.id AND replicate < s.span)
GROUP BY s.cell_id"""


def combine_built_ins(connection: Connection, registry: Registry) -> tuple[int, set[tuple[str, str]]]:
    """Of the results whose rows are all there: how many it made, and the experiments and measures left."""
    count, left = 0, set()
    measures: dict[tuple[Any, ...], Any] = {}
    writers: dict[int, Writer] = {}
    for slot in connection.exec_driver_sql(_UNCOMBINED).all():
        if (level := (slot.plugin, slot.origin, slot.fingerprint, slot.params)) not in measures:
            measures[level] = _built_in(registry, *level)
        # If no trial ran to its end, only a run can tell whether the plugins can be set up at all.
        if measures[level] is None or not slot.longest:
            left.add((slot.experiment, slot.name))
            continue
        if slot.run_id not in writers:
            writers[slot.run_id] = Writer(connection, registry, slot.run_id)
        report = _combine(measures[level], slot, collected_rows(connection, slot.hash, slot.span))
        writers[slot.run_id].insert([slot.cell_id], WHOLE, [report])
        mark_outdated(connection, [slot.cell_id])
        count += 1
    return count, left


def _built_in(registry: Registry, name: str, origin: int | None, fingerprint: str, params: str) -> Any:
    """The measure, ready for use, if it is built in and has the very code that collected the rows."""
    settings = json.loads(params)
    with contextlib.suppress(InputError, ValueError):
        cls = registry.plugin("measure", name)
        is_built_in = origin == Origin.BUILT_IN == registry.origin("measure", name)
        if is_built_in and code_fingerprint(cls) == fingerprint and not settings_with_code(cls, settings):
            (measure := cls.model_validate(settings)).prepare()
            return measure
    return None


def _combine(measure: Any, slot: Row[Any], rows: tuple[str, ...]) -> TrialReport:
    """As a worker would."""
    started, redactor = time.perf_counter(), Redactor(Path.cwd())
    stream = Stream(int(slot.seed), ONCE, stream_key(measure, common=COMMON in json.loads(slot.settings)))
    with threadpool_limits(1), Isolation() as isolation, TrialWarnings(1) as warned:
        try:
            outcome = isolation.call(stream, combined, measure, rows, redactor.json)
        except Exception as error:
            outcome = redacted(failure(error, slot.plugin), redactor)
    heard = sorted((place, redactor.text(message)) for place, message in warned.heard)
    return slot.n, time.perf_counter() - started, [outcome], heard, None, None
