"""One figure, by name, at the size at which it will be printed."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from robfw.plugin.errors import InputError, describe, suggest
from robfw.report import pictures
from robfw.report.canvas import Canvas, Drawing
from robfw.report.derived import Summary
from robfw.report.factors import Filter, Wording, as_settings
from robfw.report.gallery import Gallery, Subject, slug
from robfw.report.plotted import Layout

_INCHES = {"in": 1, "mm": 1 / 25.4, "cm": 1 / 2.54, "pt": 1 / 72.27}  # TeX's point, as \the\linewidth gives
_WIDTHS = {"column": "84mm", "page": "174mm"}  # of a journal in two columns
_SHORTEST, _LONGEST = 1.5, 40  # inches


@dataclass(frozen=True)
class Request:
    name: str
    against: str | None
    filter: Filter
    wording: Wording
    summary: Summary
    layout: Layout


def print_figure(
    galleries: Sequence[Gallery], request: Request, width: str | float, height: str | float | None
) -> Drawing:
    inches, tall = _length(width), None if height is None else _length(height)
    with pictures.drawing_style(in_print=True, has_math=request.wording.has_math):
        found = [(gallery, drawing) for gallery in galleries for drawing in _draw(gallery, request, inches)]
        if not found:
            quantities = [name for each in galleries for _, name in each.stored.by_quantity]
            short = [name.removeprefix(g.stem("") + "-") for g in galleries for name in figure_names([g])]
            hint = suggest(request.name, [*short, *quantities])
            raise InputError(f"there is no figure or quantity named {request.name!r}. {hint}")
        if len(found) > 1:
            names = ", ".join(drawing.name for _, drawing in found)
            raise InputError(f"several figures fit {request.name!r}. Name one of: {names}")
        [(gallery, drawing)] = found
        request.wording.require_known(gallery.stored)
        _reword_ticks(drawing, request.wording)
        pictures.finish(drawing.figure, lambda label: Canvas.text(request.wording.level(label)), tall)
    return drawing


def figure_names(galleries: Sequence[Gallery]) -> list[str]:
    names = []
    for gallery in galleries:
        gallery.forget_drawings()
        with pictures.drawing_style():
            names += [each.name for each in _of_plugins(gallery, gallery.canvas(), "")]
        names += [each.name for each in gallery.subjects if "[" not in each.quantity and each.panels]
    return names


def _length(given: str | float) -> float:
    text = _WIDTHS.get(given, given) if isinstance(given, str) else f"{given}in"
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(in|mm|cm|pt)", text)
    inches = float(match[1]) * _INCHES[match[2]] if match else math.nan
    if not _SHORTEST <= inches <= _LONGEST:
        raise InputError(
            f"{given!r} is no size for a figure. Give column, page, or a length from {_SHORTEST}in to "
            f"{_LONGEST}in with its unit: in, mm, cm or pt."
        )
    return inches


def _draw(gallery: Gallery, request: Request, width: float) -> list[Drawing]:
    """A name may go without its experiment's."""
    names = (slug(request.name), gallery.stem(request.name))
    quantity = gallery.stored.stored_name(request.name)
    subjects = [each for each in gallery.subjects if each.quantity == quantity]
    if not request.against and (named := [each for each in gallery.subjects if each.name in names]):
        return _of_subjects(gallery, named[:1], request, width)
    if not request.against and (not subjects or request.name in gallery.of_plugins):
        shown = request.filter.apply(gallery.stored.means) if request.filter else None
        for drawing in _of_plugins(gallery, gallery.canvas(shown, width), request.name):
            if drawing.name in names:
                if request.summary or replace(request.layout, shared=True) != Layout():
                    raise InputError(
                        f"{request.name} is a measure's own figure: it takes no statistic, scale or grid"
                    )
                return [drawing]
    if request.against and subjects:
        offered = [each.factor for each in subjects if each.factor]
        subjects = [each for each in subjects if each.factor == request.against]
        if not subjects:
            near = [each for each in offered if each.endswith(f".{request.against}")]
            hint = suggest(near[0] if near else request.against, offered)
            raise InputError(f"{request.against!r} is not a varied setting. {hint}")
    elif subjects:
        merged = set(as_settings(request.summary.worst))
        left = [
            each
            for each in subjects
            if each.factor and not {each.factor, each.factor.partition(".")[0]} & merged
        ]
        subjects = left or [each for each in subjects if not each.factor]
    return _of_subjects(gallery, subjects, request, width) if subjects else []


def _of_subjects(gallery: Gallery, subjects: list[Subject], request: Request, width: float) -> list[Drawing]:
    means = list(dict.fromkeys(mean for each in subjects for mean in each.means))
    kept = request.summary.of(gallery.stored, means, request.filter, request.wording)
    narrowed = (
        replace(each, means=[mean for mean in kept if mean.levels["measure"].label == each.label])
        for each in subjects
    )
    drawable = [each for each in narrowed if each.panels]
    if not drawable:
        raise InputError(
            f"there is nothing to draw of {request.name}: no two of its means differ on one line"
        )
    if len(factors := dict.fromkeys(str(each.factor) for each in drawable)) > 1:
        raise InputError(f"say with --against what to draw {request.name} against: {', '.join(factors)}")
    if not drawable[0].factor and (request.layout.rows or request.layout.columns):
        raise InputError(f"a grid of panels needs a varied setting to draw {request.name} against")
    canvas = gallery.canvas(width=width)
    for subject in drawable:
        gallery.draw(canvas, subject, request.wording, layout=request.layout)
    return gallery.take(canvas)


def _of_plugins(gallery: Gallery, canvas: Canvas, wanted: str) -> Iterator[Drawing]:
    """A function may give its figures any names, but the one that is named alike is tried first."""
    names = (slug(wanted), gallery.stem(wanted))
    for name in sorted(gallery.of_plugins, key=lambda name: gallery.stem(name) not in names):
        try:
            gallery.of_plugins[name](canvas)
        except Exception as error:
            if wanted and gallery.stem(name) in names:
                raise InputError(f"the figure {name} could not be drawn: {describe(error)}") from error
            canvas.drawings.clear()
        yield from gallery.take(canvas)


def _reword_ticks(drawing: Drawing, wording: Wording) -> None:
    """Some figures have a row for each estimator."""
    for axes in drawing.figure.axes if wording.renamed else ():
        labels = [each.get_text() for each in axes.get_yticklabels()]
        reworded = [each if re.fullmatch(r"[\d.]*", each) else wording.level(each) for each in labels]
        if reworded != labels:
            axes.set_yticks(axes.get_yticks(), list(map(Canvas.text, reworded)))
