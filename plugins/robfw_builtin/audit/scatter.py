"""Pictures of the rows in the audit's plane."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.audit.findings import Findings
from robfw_builtin.audit.projection import best_plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's and Paul Tol's sets for colour-blind readers. Black is for outliers.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#882255", "#999933", "#332288", "#44AA99")
_ADDED = "#D62700"
_MARKERS = "osDph"
_MOST_DRAWN, _LEAST_DRAWN = 4000, 150  # rows in all; of each cluster
_MOST_VECTORS = 600  # more rows are drawn as an image, to keep the page small
_REACH = 0.6  # of the clusters' width, on each side: points beyond are drawn at the edge


def colour(cluster: int) -> str:
    return _COLOURS[cluster % len(_COLOURS)]


def look(label: int, rows: int) -> dict[str, Any]:
    """For a row with this label, among so many."""
    size = float(np.clip(9 / rows**0.15, 2.2, 5.5))
    shared = {"linestyle": "none", "rasterized": rows > _MOST_VECTORS}
    if label < 0:
        return shared | {"color": "black", "marker": "x", "markersize": size + 1, "markeredgewidth": 0.9}
    marker = _MARKERS[label // len(_COLOURS) % len(_MARKERS)]
    return shared | {
        "color": colour(label),
        "marker": marker,
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": 0.75,
    }


def rows_to_draw(labels: Ints) -> Ints:
    """An even share of each cluster and of the outliers, but no small one is thinned."""
    chosen = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        size = max(_LEAST_DRAWN, round(_MOST_DRAWN * len(rows) / len(labels)))
        chosen.append(rows[np.unique(np.linspace(0, len(rows) - 1, size).astype(np.int64))])
    return np.sort(np.concatenate(chosen))


class Scatter:
    """One column is drawn as a strip, with rows spread upward so that they do not hide each other."""

    def __init__(self, findings: Findings) -> None:
        self._found, self.plane = findings.found, best_plane(findings)
        self.rows = rows_to_draw(self._found.labels)
        clustered = self.plane.project(self._found.x[~self._found.is_outlier])
        low, high = clustered.min(axis=0), clustered.max(axis=0)
        reach = _REACH * np.where(high > low, high - low, 1.0)
        self._box = low - reach, high + reach
        points = self.plane.project(self._found.x[self.rows])
        near = points[self._edge_markers(points) == ""]
        self._edge = near.min(axis=0) - reach / 6, near.max(axis=0) + reach / 6

    def draw(self, axes: "Axes", labels: Ints, *, faint: bool = False) -> None:
        points, labels = self.plane.project(self._found.x[self.rows]), labels[self.rows]
        shown = self._on_page(points, np.random.default_rng(0).random(len(points)))
        edges = self._edge_markers(points)
        for label in np.roll(np.unique(labels), -int(labels.min() < 0)).tolist():
            style: dict[str, Any] = look(label, len(points)) | ({"alpha": 0.3} if faint else {})
            for marker in np.unique(edges[labels == label]).tolist():
                own = shown[(labels == label) & (edges == marker)]
                at_edge: dict[str, Any] = {"marker": marker, "markersize": 6} if marker else {}
                axes.plot(*own.T, **style | at_edge)
        axes.grid(visible=False)
        if points.shape[1] == 1:
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)

    def overview(self, axes: "Axes") -> None:
        """The recommended clusters, with their numbers, and a ring around each tight group of outliers."""
        found = self._found
        self.draw(axes, found.labels)
        titles = (textwrap.fill(title, 70) for title in self.plane.titles)
        axes.set(**dict(zip(("xlabel", "ylabel"), titles, strict=False)))
        for j in range(found.k) if found.k > 1 else ():
            box = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": colour(j), "alpha": 0.9}
            axes.annotate(
                str(j),
                tuple(self._middle(found.labels == j)),
                ha="center",
                va="center",
                weight="bold",
                bbox=box,
            )
        for number, rows in enumerate(found.groups[:6]):
            axes.annotate(
                f"group {number}: {len(rows):,} rows",
                tuple(self._middle(rows)),
                (0, 24),
                textcoords="offset points",
                ha="center",
                arrowprops={"arrowstyle": "-", "color": "0.3"},
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            )
        if found.is_outlier.any():
            axes.plot([], [], **look(-1, 100), label="outlier")
        if self._edge_markers(self.plane.project(found.x[self.rows])).astype(bool).any():
            axes.plot([], [], ">", color="black", label="outlier beyond the edge")

    def witness(self, axes: "Axes", added: Floats) -> None:
        """Added points, with a count where they coincide. One that only seems near the rows is hollow."""
        self.draw(axes, self._found.labels, faint=True)
        points, is_hidden = self.plane.project(added), self.plane.hides(added)
        shown, edges = self._on_page(points, np.full(len(points), 1.15)), self._edge_markers(points)
        kinds = np.where(edges != "", edges, np.where(is_hidden, "D", "o"))
        for marker in np.unique(kinds).tolist():
            meaning = {"o": "", "D": ", far off in a direction that is not shown"}.get(
                marker, " beyond the edge"
            )
            face, edge = ("white", _ADDED) if marker == "D" else (_ADDED, "white")
            style: dict[str, Any] = {
                "markerfacecolor": face,
                "markeredgecolor": edge,
                "markersize": 7,
                "linestyle": "none",
            }
            axes.plot(*shown[kinds == marker].T, marker=marker, **style, label=f"added point{meaning}")
        cells = np.floor(shown / np.ptp(np.transpose([axes.get_xlim(), axes.get_ylim()]), axis=0) * 25)
        _, first, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
        for row, count in zip(first[counts > 2], counts[counts > 2], strict=True):
            if count >= len(added) / 8:
                axes.annotate(str(count), tuple(shown[row]), (5, 5), textcoords="offset points", color=_ADDED)
        axes.margins(0.1)

    def _middle(self, rows: Ints | np.ndarray) -> Floats:
        middle = np.median(self.plane.project(self._found.x[rows]), axis=0, keepdims=True)
        return self._on_page(middle, np.array([0.5])).ravel()

    def _on_page(self, points: Floats, heights: Floats) -> Floats:
        points = np.where((self._edge_markers(points) == "")[:, None], points, points.clip(*self._edge))
        return np.column_stack([points, heights]) if points.shape[1] == 1 else points

    def _edge_markers(self, points: Floats) -> np.ndarray:
        """For a point beyond the box, a triangle that points to it."""
        low, high = self._box
        beyond = (points - points.clip(low, high)) / (high - low)
        axis = np.abs(beyond).argmax(axis=1)
        side = np.sign(beyond[np.arange(len(points)), axis]).astype(np.int64)
        return np.asarray(np.array([["", ">", "<"], ["", "^", "v"]])[axis, side])
