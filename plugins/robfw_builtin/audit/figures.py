"""The report's figures, each as a picture for the page."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import robfw
from robfw_builtin.audit import skew
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.phrases import METHODS, count, named
from robfw_builtin.audit.robustness import Break, Robustness
from robfw_builtin.audit.scatter import Scatter, colour, look, rows_to_draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH = 8.4  # inches
_MOST_PANELS = 12
_FARTHEST = 1e4  # on the plot of distances
_NAMED_OUTLIERS = 8


def overview(scatter: Scatter) -> str:
    return _panels(
        [""], lambda axes, _: scatter.overview(axes), 1, 4.6 if len(scatter.plane.titles) > 1 else 2.2
    )


def profiles(findings: Findings, columns: Sequence[int]) -> str:
    found, data = findings.found, findings.data
    clusters = range(found.k)

    def draw(axes: "Axes", panel: int) -> None:
        for j in clusters:
            levels = np.quantile(data.x[found.labels == j, columns[panel]], [0.05, 0.25, 0.5, 0.75, 0.95])
            axes.plot(levels[[0, 4]], [j, j], color=colour(j), linewidth=1)
            axes.plot(levels[[1, 3]], [j, j], color=colour(j), linewidth=7, solid_capstyle="butt")
            axes.plot(levels[2], j, "o", color="white", markeredgecolor=colour(j), markersize=4)
        if found.powers[columns[panel]] == skew.LOG:
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", nbins=4)
        axes.set(yticks=clusters, ylim=(found.k - 0.4, -0.6))
        axes.grid(axis="y", visible=False)

    return _panels([data.names[column] for column in columns], draw, 4, 0.65 + 0.2 * found.k)


def evidence(findings: Findings) -> str:
    weighed = findings.found.evidence

    def draw(axes: "Axes", _: int) -> None:
        axes.axhspan(-weighed.margin, weighed.margin, color="0.92", label="about as good")
        axes.plot(*zip(*((each.k, each.lead) for each in weighed.alternatives), strict=True), color="0.6")
        for each in weighed.alternatives:
            is_chosen = each.k == findings.found.k
            is_distinct = not findings.found.overlaps if is_chosen else not each.fault
            label = "separate clusters" if is_distinct else "some overlap, are unsure, or are taken for noise"
            style: dict[str, Any] = {
                "markerfacecolor": colour(0) if is_distinct else "white",
                "color": colour(0),
                "markersize": 8,
            }
            axes.plot(each.k, each.lead, "o", **style, label=label)
            note = "used here" if is_chosen else f"{round(each.lead):+,}".replace("-", "\u2212")
            axes.annotate(note, (each.k, each.lead), (0, 8), textcoords="offset points", ha="center")
        near = 10 ** math.ceil(math.log10(2 * weighed.margin))
        if max(abs(each.lead) for each in weighed.alternatives) > 3 * near:
            axes.set_yscale("symlog", linthresh=near)
        axes.set(
            xticks=[each.k for each in weighed.alternatives],
            xlabel="number of clusters",
            ylabel="lead in BIC",
        )
        axes.margins(0.08, 0.18)

    return _panels([""], draw, 1, 2.7)


def opinions(findings: Findings, scatter: Scatter) -> str:
    labels = {"recommended": findings.found.labels}
    labels |= {
        METHODS[name]: each.labels for name, each in findings.opinions.items() if not isinstance(each, str)
    }

    def draw(axes: "Axes", panel: int) -> None:
        scatter.draw(axes, list(labels.values())[panel])
        axes.set(xticks=[], yticks=[])

    return _panels(list(labels), draw, 2, 2.5 if len(scatter.plane.titles) > 1 else 1.3)


def distances(findings: Findings) -> str:
    found, data, rows = findings.found, findings.data, rows_to_draw(findings.found.labels)
    ratios = (found.distances / found.limits[found.nearest]).clip(max=_FARTHEST)
    places = np.array(data.row_names)[data.rows] if data.row_word == "line" else data.rows
    furthest = np.argsort(-ratios * found.is_outlier, kind="stable")[: int(found.is_outlier.sum())]
    rows = np.union1d(rows, furthest[:_NAMED_OUTLIERS])

    def draw(axes: "Axes", _: int) -> None:
        for label in np.unique(found.labels).tolist():
            own = rows[found.labels[rows] == label]
            axes.plot(places[own], ratios[own], **look(label, len(rows)))
        axes.axhline(1, color="0.2", linestyle="--", linewidth=1, label="the limit for an outlier")
        if len(furthest) <= _NAMED_OUTLIERS:
            for row, name in zip(furthest, data.names_of(furthest), strict=True):
                text = robfw.Canvas.text(name)[:20]
                axes.annotate(text, (places[row], ratios[row]), (4, 3), textcoords="offset points", size=8)
        if ratios.max() > 3:
            axes.set_yscale("symlog", linthresh=1)
        where = "line of the file" if data.row_word == "line" else "position in the table"
        axes.set(xlabel=where, ylabel="distance, over the limit", ylim=(0, 1.3 * max(ratios.max(), 1)))

    return _panels([""], draw, 1, 3.0)


def witnesses(robustness: Robustness, scatter: Scatter) -> str | None:
    broken: dict[bytes, tuple[Break, list[int]]] = {}
    for j, tests in robustness.clusters.items():
        for each in dict.fromkeys(filter(None, (tests.anywhere, tests.within_range))):
            broken.setdefault(each.points.tobytes(), (each, []))[1].append(j)
    if not (found := sorted(broken.values(), key=lambda pair: len(pair[0].points))[:_MOST_PANELS]):
        return None
    titles = [
        f"{count(len(each.points), 'point')}{' within range' * each.is_within_range} "
        f"against {named('cluster', clusters)}"
        for each, clusters in found
    ]
    height = 2.9 if len(scatter.plane.titles) > 1 else 1.7
    return _panels(titles, lambda axes, panel: scatter.witness(axes, found[panel][0].points), 2, height)


def _panels(titles: Sequence[str], draw: "Callable[[Axes, int], None]", across: int, height: float) -> str:
    across = min(across, len(titles))
    down = math.ceil(len(titles) / across)

    def draw_all(figure: "Figure") -> None:
        for panel, title in enumerate(titles):
            axes = figure.add_subplot(down, across, panel + 1)
            axes.set_title(textwrap.fill(robfw.Canvas.text(title), 110 // across, max_lines=2))
            draw(axes, panel)

    return robfw.Canvas.picture(draw_all, (_WIDTH, height * down))
