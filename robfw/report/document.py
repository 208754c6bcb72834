"""The report: one HTML file that needs nothing else."""

import contextlib
import gc
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Protocol

import jinja2

from robfw.machine.redaction import Redactor
from robfw.plugin.errors import describe
from robfw.registry.registry import Registry
from robfw.report import pictures
from robfw.report.canvas import Canvas
from robfw.report.contents import Part, left_out, plan_parts
from robfw.report.derived import Summary
from robfw.report.factors import Filter, Wording
from robfw.report.findings import find
from robfw.report.formats import printable
from robfw.report.gallery import Gallery, galleries
from robfw.report.levels import shown
from robfw.report.page import Page, refuse_to_overwrite, writing
from robfw.report.stored import declaration, shown_name
from robfw.report.table import Table

_MAX_ROWS = 300  # of one table

_FAILURES = """SELECT status, estimator, measure, count(*), min(trial), message FROM failures
WHERE experiment = ? GROUP BY status, estimator, measure, message
ORDER BY status = 'skipped', count(*) DESC"""
_WARNINGS = """SELECT estimator, count(*), min(trial), message FROM warnings
WHERE experiment = ? GROUP BY estimator, message ORDER BY count(*) DESC"""
_LAST_RUN = "SELECT started, text, versions FROM runs WHERE experiment = ? ORDER BY run DESC LIMIT 1"


class Progress(Protocol):
    def say(self, message: str) -> None: ...

    def expect(self, count: int) -> None: ...

    def advance(self, count: int) -> None: ...


@dataclass
class _Album:
    """Turns drawings into pictures as they come, so that few figures are in memory at once."""

    folder: Path | None
    formats: Sequence[str]

    def take(self, gallery: Gallery, canvas: Canvas) -> list[dict[str, Any]]:
        taken = []
        for drawing in gallery.take(canvas):
            pictures.finish(drawing.figure)
            uri = pictures.as_data_uri(drawing.figure)
            for suffix in self.formats if self.folder else ():
                assert self.folder
                pictures.save(drawing.figure, self.folder / f"{drawing.name}.{suffix}")
            taken.append({"name": drawing.name, "caption": drawing.caption, "uri": uri})
        return taken


def write_report(
    store: Path,
    output: Path,
    *,
    experiment: str | None,
    figures: Path | None,
    formats: Sequence[str],
    registry: Registry,
    progress: Progress,
) -> None:
    """With `figures`, each figure is also saved in that folder in each of the `formats`."""
    chosen = galleries(store, experiment, registry)
    pictures.require_formats(formats)
    with writing(output):
        refuse_to_overwrite(output)  # before the slow drawing
        if figures:
            figures.mkdir(parents=True, exist_ok=True)
        plans = []
        for each in chosen:
            count = each.stored.progress["combinations"]
            progress.say(
                printable(f"Reporting on {each.stored.name}: {count:,} combination{'s' * (count != 1)}")
            )
            plans.append(plan_parts(each))
            progress.expect(len(each.of_plugins) + sum(1 + len(part.drawn) for part in plans[-1]))
        with pictures.drawing_style(), _sparing_the_collector():
            album = _Album(figures, formats)
            sections = [
                _section(*pair, registry, album, progress) for pair in zip(chosen, plans, strict=True)
            ]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template, style = (
        files(__package__).joinpath(f"document.{each}").read_text("utf-8") for each in ("html", "css")
    )
    body = environment.from_string(template).render(sections=sections, max_rows=_MAX_ROWS)
    Page(f"{', '.join(each.stored.name for each in chosen)}: a robfw report", body, style).save(output)


@contextlib.contextmanager
def _sparing_the_collector() -> Iterator[None]:
    """Figures make much garbage, and each collection of it would go through all the means again."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _section(
    gallery: Gallery, parts: Sequence[Part], registry: Registry, album: _Album, display: Progress
) -> dict[str, Any]:
    stored, styles, canvas = gallery.stored, gallery.styles, gallery.canvas()
    figures, notes = [], _alarms(stored.progress)
    for name, draw in gallery.of_plugins.items():
        try:
            draw(canvas)
            figures += album.take(gallery, canvas)
        except OSError:
            raise
        except Exception as error:  # one plugin's figure must not cost the report
            canvas.drawings.clear()
            notes.append(f"The figure {name} could not be drawn: {describe(error)}")
        display.advance(1)
    notes += [f"Failed to load {provider}: {why}" for provider, why in registry.broken.items()]

    findings = []
    measures: dict[str, dict[str, Any]] = {
        label: {"label": label, "quantities": [], "left_out": count}
        for label, count in left_out(stored, parts).items()
    }
    for part in parts:
        table, drawn = Table(stored, part.quantity, part.means), []
        if part.is_main:
            findings += find(part.label, part.quantity, part.means, table.ranking)
        tables = [table]
        if declaration(part.quantity, part.means).spread_of:
            ratios = Summary("calibration").of(stored, part.means, Filter(), Wording())
            tables += [Table(stored, part.quantity, ratios)] * any(each.mean for each in ratios)
        for subject, most in part.drawn:
            gallery.draw(canvas, subject, most=most)
            drawn += album.take(gallery, canvas)
            display.advance(1)
        measures[part.label]["quantities"].append(
            {
                "name": shown_name(part.quantity, part.means),
                "main": part.is_main,
                "table": "".join(each.to_html(_MAX_ROWS) for each in tables),
                "rows": len(table),
                "figures": drawn,
                "undrawn": [each.name for each in part.undrawn],
            }
        )
        display.advance(1)

    progress = {key: value for key, value in stored.progress.items() if key not in ("experiment", "file")}
    [(started, text, versions)] = stored.rows(_LAST_RUN)
    redact = Redactor(stored.store.absolute().parent).text  # a report is made to be passed on
    return {
        "name": stored.name,
        "progress": (list(progress), [list(progress.values())]),
        "levels": [
            (
                kind,
                level.name,
                level.plugin,
                _settings(level.params),
                styles[level.name]["color"] if kind == "estimator" else None,
            )
            for kind, levels in stored.levels.items()
            for level in levels.values()
        ],
        "started": started,
        "text": text,
        "versions": json.loads(versions),
        "failures": [(*row, redact(message or "")) for *row, message in stored.rows(_FAILURES)],
        "warnings": [(*row, redact(message)) for *row, message in stored.rows(_WARNINGS)],
        "findings": findings,
        "figures": figures,
        "measures": list(measures.values()),
        "notes": list(map(redact, notes)),
    }


def _alarms(progress: Mapping[str, Any]) -> list[str]:
    """What a reader must know before any finding."""
    unfinished = "The run is {state}: this report has {done:,} of its {trials:,} trials."
    failures = "{failed:,} of the trials failed, and the means leave them out. See Failures, below."
    alarms = [unfinished] * (progress["state"] != "finished") + [failures] * bool(progress["failed"])
    return [each.format(**progress) for each in alarms]


def _settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {shown(value)[:200]}" for key, value in params.items() if value is not None)
