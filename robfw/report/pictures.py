"""From Matplotlib figures to pictures for the page and files for a paper."""

import base64
import contextlib
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from robfw.plugin.errors import InputError
from robfw.report.mathematics import wrapped

_FORMATS = ("pdf", "svg", "png")
_LEGEND_KEY, _LETTER = 4.3, 0.56  # the widths of a legend's line with its gaps, and of a letter, in ems

_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 2.8,  # long enough to tell dashes from dots
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "figure.labelsize": "medium",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.dpi": 300,
    "svg.hashsalt": "robfw",
}
_IN_PRINT: dict[Any, Any] = {  # journals ask for lettering of 7 to 9 points
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
}
_UNDATED = {
    "svg": {"Date": None, "Creator": None, "Type": None, "Format": None},
    "pdf": {"CreationDate": None},
}


@contextlib.contextmanager
def drawing_style(*, in_print: bool = False, has_math: bool = False) -> Iterator[None]:
    """Matplotlib's defaults and ours, whatever the user's own settings are."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS | (_IN_PRINT if in_print else {}))
        matplotlib.rcParams["text.parse_math"] = has_math  # otherwise a label's $ is a dollar
        yield


def finish(figure: Figure, reword: Callable[[str], str] = str, height: float | None = None) -> None:
    """Give the figure one legend and plain numbers on logarithmic axes, and lay it out for good."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections, *axes.patches):
            label = str(artist.get_label() or "")
            if label and not re.fullmatch(r"_child\d+|_nolegend_", label):  # a user's may begin with _ too
                entries.setdefault(reword(label), artist)
        for axis in axes.xaxis, axes.yaxis:
            if axis.get_scale() in ("log", "symlog"):
                axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                low, high = sorted(axis.get_view_interval())
                few = FuncFormatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else "")
                axis.set_minor_formatter(few if 0 < high < 30 * low else NullFormatter())
    width, drawn_height = figure.get_size_inches()
    if entries:
        em = matplotlib.rcParams["font.size"] / 72
        room = int((width / em - _LEGEND_KEY) / _LETTER)
        labels = [wrapped(label, room) for label in entries]
        longest = min(max(map(len, entries)), room)
        fitting = max(1, int((width / em + 0.5) / (_LEGEND_KEY + _LETTER * longest)))
        rows = math.ceil(len(entries) / fitting)
        drawn_height += 1.6 * em * rows * math.ceil(max(map(len, entries)) / room)
        columns = math.ceil(len(entries) / rows)
        figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)
    figure.set_size_inches(width, height or drawn_height)
    _lay_out(figure)


def _lay_out(figure: Figure) -> None:
    """Left to `savefig`, the layout would be found anew for each format, by drawing everything twice."""
    if not (engine := figure.get_layout_engine()):
        return
    # Measuring an axis is most of the work, and the inner ones of a grid have no words to make room for.
    bare = [
        axis
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        if axis.get_visible()
        and not any(each.get_visible() for each in (axis.majorTicks[0].label1, axis.majorTicks[0].label2))
        and not axis.get_label_text()
    ]
    for axis in bare:
        axis.set_visible(False)
    with _any_glyphs():
        engine.execute(figure)
    for axis in bare:
        axis.set_visible(True)
    figure.set_layout_engine(None)


@contextlib.contextmanager
def _any_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_data_uri(figure: Figure) -> str:
    """SVG whose text is left to the browser, which has glyphs for more scripts than Matplotlib's font."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), _any_glyphs():
        figure.savefig(picture, format="svg", metadata=_UNDATED["svg"])
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return picture.getvalue()


def require_formats(formats: Iterable[str]) -> None:
    if unknown := set(formats) - set(_FORMATS):
        raise InputError(f"figures are saved as {', '.join(_FORMATS)}, not {min(unknown)!r}")


def save(figure: Figure, path: Path) -> None:
    require_formats([suffix := path.suffix[1:].lower()])
    figure.savefig(path, metadata=_UNDATED.get(suffix))
