"""The zip plot of Morris, White and Crowther (2019): every replicate's interval, the worst at the top."""

from typing import TYPE_CHECKING, Any

import numpy as np

import robfw
from robfw_builtin.measures.intervals import Intervals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 20
_MOST_COLUMNS = 6  # of estimators side by side
_MOST_LINES = 400  # in a panel, evenly spaced in rank: a page resolves no more
_SEEN_SHARE = 0.95  # of the intervals' ends, so that a few wild ones do not squeeze the others

_RATES = """
SELECT data, contamination, estimator, measure, quantity, mean, failed + missing AS lacking FROM summary
WHERE experiment = :experiment AND measure_role = 'intervals'
    AND (quantity LIKE 'coverage[%' AND replicates > 0 OR quantity = 'nominal_coverage')"""

_INTERVALS = """
SELECT max(value) FILTER (WHERE quantity = :error), max(value) FILTER (WHERE quantity = :length) FROM results
WHERE experiment = :experiment AND data = :data AND contamination = :contamination AND estimator = :estimator
    AND measure = :measure AND quantity IN (:error, :length) AND value IS NOT NULL GROUP BY replicate"""


def draw_zips(canvas: robfw.Canvas) -> None:
    rows = canvas.query(_RATES)
    if not (lengths := [each.replace("coverage", "length", 1) for each in rows["quantity"] if "[" in each]):
        return
    indices = Intervals.headline_among(sorted(set(lengths)))[0].removeprefix("length")
    levels = dict(rows.loc[rows["quantity"] == "nominal_coverage", ["measure", "mean"]].to_numpy())
    rows = rows[rows["quantity"] == f"coverage{indices}"]
    kinds = ["data", "contamination", "estimator", "measure"]
    panels = rows.sort_values("measure", kind="stable").to_dict("records")
    telling = [kind for kind in kinds if rows[kind].nunique() > 1]
    caption = (
        f"Zip plot of {canvas.named(indices[1:-1], panels[0]['data'], panels[0]['estimator'])}: each "
        "replicate's interval less the true value, ranked by the estimate's distance from it in standard "
        "errors. Those that miss are orange, and should be those above the dashed nominal level. "
        "Below each panel is the coverage."
    )
    caption += "".join(f" The {kind} is {panels[0][kind]}." for kind in kinds[:3] if kind not in telling)
    across = rows["estimator"].nunique()
    is_grid = (
        across <= _MOST_COLUMNS and rows.value_counts(["data", "contamination", "measure"]).min() == across
    )

    def words(panel: dict[Any, Any], *, of_column: bool) -> str:
        own = (kind for kind in telling if not is_grid or (kind == "estimator") == of_column)
        return ", ".join(panel[kind].replace("(", " (", 1) for kind in own)

    all_axes = canvas.panels(
        "zip",
        caption,
        [words(each, of_column=True) for each in panels],
        size=(11 / max(across, 5), 2.3) if is_grid else (2.7, 2.5),
        most=_MOST_PANELS - _MOST_PANELS % across * is_grid,
        across=across,
        margins=[words(each, of_column=False) for each in panels[::across]] if is_grid else (),
    )
    for axes, panel in zip(all_axes, panels, strict=False):
        which = {kind: panel[kind] for kind in kinds}
        found = canvas.query(_INTERVALS, **which, error=f"error{indices}", length=f"length{indices}")
        _draw_zip(axes, *found.to_numpy(dtype=float).T)
        axes.axhline(100 * levels[panel["measure"]], color="black", linestyle="--", linewidth=0.8)
        lacking = f"\nno interval in {panel['lacking']:,}" * bool(panel["lacking"])
        axes.set_xlabel(f"{panel['mean']:.1%} of {len(found):,}{lacking}")
    all_axes[0].figure.supylabel("centile of |error| / standard error")


def _draw_zip(axes: "Axes", errors: robfw.Floats, lengths: robfw.Floats) -> None:
    order = np.argsort(np.arctan2(np.abs(errors), lengths))  # as their ratio, but a length may be 0
    ranks = np.linspace(0, len(order) - 1, min(len(order), _MOST_LINES)).round().astype(int)
    middles, reaches = errors[order[ranks]], lengths[order[ranks]] / 2
    colours = np.where(np.abs(middles) <= reaches, "#56B4E9", "#D55E00").tolist()
    heights, thickness = 100 * (ranks + 0.5) / len(order), min(1.5, 150 / len(ranks))
    axes.hlines(heights, middles - reaches, middles + reaches, colors=colours, linewidth=thickness)
    axes.axvline(0, color="black", linewidth=0.6)
    widest = 1.2 * np.quantile(np.abs(middles) + reaches, _SEEN_SHARE) or 1.0
    tick = float(f"{0.7 * widest:.1g}")  # a panel has room for three
    axes.set(xlim=(-widest, widest), ylim=(0, 100), xticks=[-tick, 0, tick])
    axes.tick_params(labelleft=bool((place := axes.get_subplotspec()) and place.is_first_col()))
