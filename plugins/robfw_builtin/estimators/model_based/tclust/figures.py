"""The objective over k and alpha: the curves of García-Escudero, Gordaliza, Matrán and Mayo-Iscar (2011)."""

import json
from typing import Any

import robfw

_OBJECTIVES = """
SELECT data, contamination, estimator, estimator_label, estimator_params, mean FROM summary
WHERE experiment = :experiment AND quantity = 'objective' AND mean IS NOT NULL"""

_MARKERS = "osD^v<>ph*"
_DARK_PART = 0.85  # of the colour map, whose last part is too pale on white
_MARKER_SIZE = 4  # points: small, since curves run close
_PANEL = (4.2, 3.2)  # inches


def draw_objectives(canvas: robfw.Canvas) -> None:
    groups: dict[tuple[str, ...], dict[int, dict[float, float]]] = {}
    rows = canvas.query(_OBJECTIVES)
    for data, contamination, _, label, text, mean in rows.to_numpy():
        others = json.loads(text)
        k, alpha = others.pop("k", None), others.pop("alpha", None)
        if isinstance(k, int) and isinstance(alpha, int | float):
            curves = groups.setdefault((data, contamination, label, json.dumps(others)), {})
            curves.setdefault(k, {})[alpha] = mean
    panels = [
        (_title(key, list(groups)), curves)
        for key, curves in groups.items()
        if len(curves) > 1 and max(map(len, curves.values())) > 1
    ]
    if not panels:
        return
    caption = (
        "The mean objective against the share trimmed, for each number of clusters. Where the curves for k "
        "and k + 1 come together, k clusters are enough, and the trimming has taken the outliers."
    )
    from matplotlib import colormaps

    counts = sorted({k for _, curves in panels for k in curves})
    for axes, curves in canvas.panels_for("trimming", caption, panels, size=_PANEL):
        for k in sorted(curves):
            rank = counts.index(k)
            axes.plot(
                *zip(*sorted(curves[k].items()), strict=True),
                color=colormaps["viridis"](_DARK_PART * rank / (len(counts) - 1)),
                marker=_MARKERS[rank % len(_MARKERS)],
                markersize=_MARKER_SIZE,
                label=f"k = {k}",
            )
        axes.set(xlabel="alpha", ylabel="objective")


def _title(key: tuple[str, ...], keys: list[tuple[str, ...]]) -> str:
    """With the further settings that tell it from the other panels of its estimator."""
    data, contamination, label, text = key
    siblings: list[dict[str, Any]] = [json.loads(each[3]) for each in keys if each[2] == label]
    varied = [
        f"{name}={value}"
        for name, value in json.loads(text).items()
        if any(each.get(name) != value for each in siblings)
    ]
    return ", ".join([data, *[contamination] * (contamination != "none"), label, *varied])
