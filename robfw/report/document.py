"""The report: one HTML file that needs nothing else."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from robfw.plugin.errors import InputError, describe
from robfw.registry.registry import Registry
from robfw.report import pictures
from robfw.report.canvas import Canvas, Drawing
from robfw.report.nested_loop import draw_nested_loop
from robfw.report.palette import estimator_styles
from robfw.report.pivot import pivot
from robfw.report.stored import Mean, StoredExperiment, measure_class, shown, stored_experiments
from robfw.report.trends import draw_trends
from robfw.store.query import run_query

_MAX_FIGURES, _MAX_TABLES, _MAX_ROWS = 60, 60, 300  # of one experiment; one measure; one table
_MARK = '<meta name="generator" content="robfw">'

_FAILURES = """SELECT status, estimator, measure, count(*), min(trial), message FROM failures
WHERE experiment = ? GROUP BY status, estimator, measure, message
ORDER BY status = 'skipped', count(*) DESC"""
_WARNINGS = """SELECT estimator, count(*), min(trial), message FROM warnings
WHERE experiment = ? GROUP BY estimator, message ORDER BY count(*) DESC"""
_LAST_RUN = "SELECT started, text, versions FROM runs WHERE experiment = ? ORDER BY run DESC LIMIT 1"


@dataclass
class _Album:
    """Turns drawings into pictures as they come, so that few figures are in memory at once."""

    folder: Path | None
    formats: Sequence[str]
    names: set[str] = field(default_factory=set)

    def take(self, canvas: Canvas) -> list[dict[str, Any]]:
        taken = [self._picture(canvas.experiment, drawing) for drawing in canvas.drawings]
        canvas.drawings.clear()
        return taken

    def _picture(self, experiment: str, drawing: Drawing) -> dict[str, Any]:
        stem = re.sub(r"\W+", "-", f"{experiment}-{drawing.name}".lower()).strip("-")[:60] or "figure"
        numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(each for each in numbered if each not in self.names)
        self.names.add(name)
        pictures.finish(drawing.figure)
        uri = pictures.as_data_uri(drawing.figure)
        for suffix in self.formats if self.folder else ():
            assert self.folder
            pictures.save(drawing.figure, self.folder / f"{name}.{suffix}")
        return {"name": name, "caption": drawing.caption, "uri": uri}


def write_report(
    store: Path,
    output: Path,
    *,
    experiment: str | None,
    figures: Path | None,
    formats: Sequence[str],
    registry: Registry,
) -> None:
    """With `figures`, each figure is also saved in that folder in each of the `formats`."""
    chosen = stored_experiments(store, experiment)
    if unknown := set(formats) - set(pictures.FIGURE_FORMATS):
        raise InputError(f"figures are saved as {', '.join(pictures.FIGURE_FORMATS)}, not {min(unknown)!r}")
    album = _Album(figures, formats)
    styles = estimator_styles(level for each in chosen for level in each.levels["estimator"].values())
    try:
        _refuse_to_overwrite(output)
        for folder in filter(None, (output.parent, figures)):
            folder.mkdir(parents=True, exist_ok=True)
        with pictures.drawing_style():
            sections = [_section(each, registry, styles, album) for each in chosen]
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        template = environment.from_string(files("robfw.report").joinpath("page.html").read_text("utf-8"))
        output.write_text(template.render(sections=sections, max_rows=_MAX_ROWS), "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or output}: {error.strerror}") from None


def _refuse_to_overwrite(output: Path) -> None:
    if output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if _MARK.encode() not in file.read(500):
                raise InputError(
                    f"{output} exists and is not a robfw report. Remove it, or choose another name."
                )


def _section(
    stored: StoredExperiment, registry: Registry, styles: Mapping[str, Mapping[str, str]], album: _Album
) -> dict[str, Any]:
    def query(sql: str, parameters: Mapping[str, Any]) -> pd.DataFrame:
        return run_query(stored.store, sql, parameters).as_frame()

    canvas = Canvas(stored.name, query, {kind: list(each) for kind, each in stored.levels.items()}, styles)
    findings, notes = [], []
    for name, draw in registry.functions("figure").items():
        try:
            draw(canvas)
            findings += album.take(canvas)
        except OSError:
            raise
        except Exception as error:  # one plugin's figure must not cost the report
            canvas.drawings.clear()
            notes.append(f"The figure {name} could not be drawn: {describe(error)}")

    notes += [f"Failed to load {provider}: {why}" for provider, why in registry.broken.items()]

    progress = {key: value for key, value in stored.progress.items() if key not in ("experiment", "file")}
    [(started, text, versions)] = stored.rows(_LAST_RUN)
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
        "failures": stored.rows(_FAILURES),
        "warnings": stored.rows(_WARNINGS),
        "findings": findings,
        "measures": list(_measures(stored, registry, canvas, album)),
        "notes": notes,
    }


def _settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {shown(value)[:200]}" for key, value in params.items() if value is not None)


def _measures(
    stored: StoredExperiment, registry: Registry, canvas: Canvas, album: _Album
) -> Iterator[dict[str, Any]]:
    """Each measure's tables and figures. Its headline quantities come first, and the others are folded."""
    plugins = {level.label: measure_class(registry, level) for level in stored.levels["measure"].values()}
    for label, plugin in plugins.items():
        means = {name: each for (measure, name), each in stored.by_quantity.items() if measure == label}
        main = plugin.headline_among(list(means))
        ordered = [*main, *sorted((name for name in means if name not in main), key=lambda name: "[" in name)]
        quantities, room = [], _MAX_FIGURES // len(plugins)
        for name in ordered[:_MAX_TABLES]:
            if _is_worth_drawing(means[name]) and (name in main or (room > 0 and "[" not in name)):
                draw_trends(canvas, label, name, means[name])
                draw_nested_loop(canvas, label, name, means[name])
            room -= len(canvas.drawings)
            table = pivot(
                means[name], [], ["estimator"], plugin.undefined_means, stored.unsettled_kinds
            ).as_text()
            quantities.append(
                {"name": name, "main": name in main, "table": table, "figures": album.take(canvas)}
            )
        yield {"label": label, "quantities": quantities, "left_out": max(0, len(ordered) - _MAX_TABLES)}


def _is_worth_drawing(means: Sequence[Mean]) -> bool:
    return len({each.mean for each in means if each.mean is not None}) > 1
