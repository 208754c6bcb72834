"""From Matplotlib figures to pictures for the page and files for a paper."""

import base64
import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

FIGURE_FORMATS = ("pdf", "svg", "png")

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a label's $ is a dollar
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
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.dpi": 200,
    "svg.hashsalt": "robfw",
}
_UNDATED = {
    "svg": {"Date": None, "Creator": None, "Type": None, "Format": None},
    "pdf": {"CreationDate": None},
}


@contextlib.contextmanager
def drawing_style() -> Iterator[None]:
    """Matplotlib's defaults and ours, whatever the user's own settings are."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        yield


def finish(figure: Figure) -> None:
    """Give the figure one legend, and plain numbers on logarithmic axes."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections, *axes.patches):
            label = str(artist.get_label() or "")
            if label and not re.fullmatch(r"_child\d+|_nolegend_", label):  # a user's may begin with _ too
                entries.setdefault(label, artist)
        for axis in axes.xaxis, axes.yaxis:
            if axis.get_scale() in ("log", "symlog"):
                axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                low, high = sorted(axis.get_view_interval())
                few = FuncFormatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else "")
                axis.set_minor_formatter(few if 0 < high < 30 * low else NullFormatter())
    if entries:
        width, height = figure.get_size_inches()
        columns = max(1, min(len(entries), int(width / (0.6 + 0.07 * max(map(len, entries))))))
        figure.set_size_inches(width, height + 0.2 * -(-len(entries) // columns))
        figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def as_data_uri(figure: Figure) -> str:
    """SVG whose text is left to the browser, which has glyphs for more scripts than Matplotlib's font."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", metadata=_UNDATED["svg"])
    figure.set_layout_engine("none")  # saving it again need not lay it out again
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata=_UNDATED.get(path.suffix[1:]))
