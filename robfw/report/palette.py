"""One look for each estimator, throughout a report."""

from collections.abc import Iterable

from robfw.report.levels import StoredLevel

# Okabe and Ito's colour-blind-safe set, with its pale yellow replaced by three of Paul Tol's muted colours.
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#882255",
    "#999933",
    "#332288",
)
_MARKERS = "os^Dv<>pPh"
_LINES = ("-", "--", ":", "-.")


def estimator_styles(levels: Iterable[StoredLevel]) -> dict[str, dict[str, str]]:
    """Each label has a colour, or each level if there is one label. In grey, markers and lines differ."""
    names_by_label: dict[str, dict[str, None]] = {}
    for level in levels:
        names_by_label.setdefault(level.label, {})[level.name] = None
    styles, place = {}, 0
    for number, (label, names) in enumerate(names_by_label.items()):
        for name in names:
            hue = place if len(names_by_label) == 1 else number
            styles[name] = {
                "color": _COLOURS[hue % len(_COLOURS)],
                "marker": _MARKERS[(place + place // len(_COLOURS)) % len(_MARKERS)],
                "linestyle": _LINES[place % len(_LINES)],
            }
            place += 1
        styles.setdefault(label, styles[next(iter(names))])
    return styles
