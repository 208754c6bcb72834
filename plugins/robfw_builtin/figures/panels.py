"""Pairing what is to be drawn with axes to draw it on."""

from typing import TYPE_CHECKING, Any

import robfw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 24


def panels_of(
    canvas: robfw.Canvas, name: str, caption: str, groups: list[tuple[str, Any]], size: tuple[float, float]
) -> "list[tuple[Axes, Any]]":
    """`groups` are titles with their contents."""
    panels = canvas.panels(name, caption, [title for title, _ in groups], size=size, most=MAX_PANELS)
    return [(axes, content) for axes, (_, content) in zip(panels, groups, strict=False)]
