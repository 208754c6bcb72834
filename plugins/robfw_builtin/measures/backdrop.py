"""A stored sketch of the data, as the backdrop of a figure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import robfw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GREYS, _MARKERS = ("0.45", "0.72", "0.25"), "o^sDv"


@dataclass(frozen=True)
class Backdrop:
    """Colour is kept for the estimators, so clusters differ in shade and marker."""

    columns: list[int]
    names: list[str]
    units: robfw.Floats
    x: robfw.Floats  # in the data's original units
    labels: robfw.Ints
    unseen: list[tuple[int, str, float, float, float]]  # the other columns: place, name, unit, low and high

    @classmethod
    def of(cls, sketch: dict[str, Any]) -> "Backdrop":
        names, units = zip(*sketch["axes"], strict=True)
        x = np.array(sketch["x"]) * units
        labels, unseen = np.array(sketch["labels"]), sketch.get("unseen", [])
        return cls(sketch["columns"], list(names), np.array(units), x, labels, unseen)

    def project(self, rows: Any) -> robfw.Floats:
        return np.asarray(np.array(rows, dtype=float)[:, self.columns] * self.units)

    def reach(self, spans: float) -> tuple[robfw.Floats, robfw.Floats]:
        """The box of the clustered rows, widened on each side by so many of its widths."""
        held = self.x[self.labels >= 0] if self.labels.max() >= 0 else self.x
        low, high = np.quantile(held, [0.02, 0.98], axis=0)
        width = np.where(high > low, high - low, 1.0)
        return low - spans * width, high + spans * width

    def far_off(self, row: list[float], spans: float) -> str:
        """The row's value in the unseen column where it is furthest out, if by over so many widths."""
        excess = [
            max(low - row[d], row[d] - high) / (high - low or 1.0) for d, _, _, low, high in self.unseen
        ]
        if max(excess, default=0.0) <= spans:
            return ""
        column, name, unit, _, _ = self.unseen[int(np.argmax(excess))]
        return f"{robfw.Canvas.text(name)[:20]} = {row[column] * unit:.2g}"

    def draw(self, canvas: robfw.Canvas, axes: "Axes") -> None:
        """One column is drawn as a strip, with rows spread upward so that they do not hide each other."""
        low, high = self.reach(3)
        heights = self.x[:, 1] if len(self.columns) > 1 else np.random.default_rng(0).random(len(self.x))
        for label in np.unique(self.labels).tolist():
            rows = (self.labels == label) & ((low <= self.x) & (self.x <= high)).all(axis=1)
            look: dict[str, Any] = {
                "color": _GREYS[label % 3],
                "marker": _MARKERS[label % 5],
                "markeredgewidth": 0,
            }
            if label < 0:
                look = {"color": "0.55", "marker": "+", "markeredgewidth": 0.6, "label": "trimmed or noise"}
            axes.plot(self.x[rows, 0], heights[rows], linestyle="none", markersize=3.2, **look)
        axes.set_xlabel(canvas.text(self.names[0]))
        if len(self.columns) > 1:
            axes.set_ylabel(canvas.text(self.names[1]))
        else:
            axes.set_yticks([])
        axes.grid(visible=False)
