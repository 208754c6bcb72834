"""Variance by theory and by simulation, efficiency against breakdown, influence, and tolerance zones."""

import json
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import robfw
from robfw_builtin.measures.backdrop import Backdrop

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_MAX_CURVES = 3  # parameters drawn for each population, beside the radius

_VARIANCES = """
SELECT data, contamination, estimator, asymptotic, monte_carlo, monte_carlo_se, failed + missing AS left_out
FROM variances WHERE experiment = :experiment AND parameter = other AND asymptotic > 0 AND monte_carlo > 0"""

_LABELS = (
    "SELECT DISTINCT estimator, estimator_label FROM measure_declarations WHERE experiment = :experiment"
)

_CURVES = """
SELECT data, contamination, estimator, measure, replicate IS NULL AS is_limit, details FROM results
WHERE experiment = :experiment AND quantity = 'gross_error_sensitivity'"""

_ZONES = """
SELECT data, contamination, estimator, measure, value, details FROM results
WHERE experiment = :experiment AND replicate = 0 AND quantity = 'sample_coverage'"""


def draw_variances(canvas: robfw.Canvas) -> None:
    rows = canvas.query(_VARIANCES)
    caption = (
        "Each parameter's variance times the number of rows, by simulation and in the limit. They agree on "
        "the diagonal. Bars are two Monte Carlo standard errors each way."
    ) + " Some replicates failed or had another number of clusters, and are left out." * bool(
        rows["left_out"].any()
    )
    for axes, panel in canvas.panels_for("variances", caption, _by_population(rows), size=(3.6, 3.3)):
        both = panel[["asymptotic", "monte_carlo"]].to_numpy(dtype=float)
        ends = both.min() / 1.4, both.max() * 1.4
        axes.plot(ends, ends, color="0.6", linewidth=0.8)
        for estimator, own in panel.groupby("estimator", sort=False):
            style: dict[str, Any] = canvas.style(str(estimator)) | {"linestyle": "none"}
            x, y, error = own[["asymptotic", "monte_carlo", "monte_carlo_se"]].to_numpy(dtype=float).T
            axes.vlines(
                x, (y - 2 * error).clip(min=ends[0]), y + 2 * error, color=style["color"], linewidth=0.8
            )
            axes.plot(x, y, label=canvas.text(estimator), **style)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="asymptotic", ylabel="simulated")


def draw_efficiencies(canvas: robfw.Canvas) -> None:
    named = files(__package__).joinpath("queries/efficiency_breakdown.sql").read_text("utf-8")
    rows = canvas.query(f"SELECT * FROM (\n{named}) WHERE experiment = :experiment")
    labels = dict(canvas.query(_LABELS).to_numpy())
    rows = rows.astype(dict.fromkeys(["breakdown_point", "efficiency", "monte_carlo_efficiency"], float))
    groups, omitted = [], int(rows["contamination"].isna().sum())
    keys = ["data", "contamination", "criterion", "components", "mode"]
    for (data, contamination, criterion, components, mode), panel in _grouped(rows, keys):
        # One panel never mixes ratios from theory with ratios from simulation.
        kind = max(("efficiency", "monte_carlo_efficiency"), key=lambda column: panel[column].count())
        shown = panel.dropna(subset=["breakdown_point", kind]).rename(columns={kind: "shown"})
        omitted += len(panel) - len(shown)
        what = f"{criterion} breakdown" + f" of {components}" * (components > 1)
        if len(shown):
            label = what + {"replace": " by replacement", "delete": " by deletion"}.get(mode, "")
            groups.append(
                (_title(data, contamination), shown.assign(label=label, simulated=kind != "efficiency"))
            )
    caption = (
        "Efficiency, relative to the file's baseline or else the most precise estimator, against the least "
        "median breakdown point found. Lines join one estimator's levels."
    ) + f" {omitted} with no variance or no breakdown found are left out." * bool(omitted)
    if rows["from_error"].notna().any():
        caption += " A breakdown point in a square comes from an error: the fit raised one there."
    for axes, panel in canvas.panels_for("efficiency", caption, groups, size=(3.6, 2.9)):
        for _, levels in panel.groupby(panel["estimator"].map(labels)):
            colour = canvas.style(levels["estimator"].iloc[0])["color"]
            axes.plot(levels["breakdown_point"], levels["shown"], color=colour, alpha=0.3)
        for estimator, own in panel.groupby("estimator", sort=False):
            style: dict[str, Any] = canvas.style(str(estimator)) | {
                "linestyle": "none",
                "markersize": 6,
                "clip_on": False,
            }
            axes.plot(own["breakdown_point"], own["shown"], label=canvas.text(estimator), **style)
        if len(erring := panel[panel["from_error"].notna()]):
            square: dict[str, Any] = {"color": "0.2", "fillstyle": "none", "markersize": 11, "clip_on": False}
            axes.plot(erring["breakdown_point"].to_numpy(), erring["shown"].to_numpy(), "s", **square)
        top = max(1.0, panel["shown"].replace(np.inf, 1.0).max())
        kind = "simulated" if panel["simulated"].any() else "asymptotic"
        axes.set(xlabel=panel["label"].iloc[0], ylabel=f"{kind} efficiency", ylim=(0, 1.05 * top))
        axes.set_xlim(0, 1.08 * panel["breakdown_point"].max())


def draw_influences(canvas: robfw.Canvas) -> None:
    groups: list[tuple[str, Any]] = []
    for title, panel in _by_population(_having("curves", canvas.query(_CURVES))):
        lines = [
            _Curves(estimator, bool(is_limit), list(own["details"]))
            for (estimator, _, is_limit), own in _grouped(panel, ["estimator", "measure", "is_limit"])
        ]
        spans = np.ptp([row for line in lines for row in line.details[0]["at"]], axis=0)
        column = int(spans.argmax())
        # Without trimming, a radius is only the distance of the farthest row.
        trims = {line.estimator for line in lines if line.is_limit and line.has("radius")}
        names = [f"center[{j},{column}]" for j in range(_MAX_CURVES)]
        if not any(line.has(names[0]) for line in lines):  # another problem's parameters
            names = list(dict.fromkeys(name for line in lines for name in line.details[0]["curves"]))
        elif not trims and not any(line.has(names[1]) for line in lines):  # a lone centre
            spreads = f"scale[{column}]", f"scatter[0,{column},{column}]"
            names[1:] = spreads if all(any(map(line.has, spreads)) for line in lines) else ()
        for name in dict.fromkeys([*names[:_MAX_CURVES], "radius"]):
            having = [
                each for each in lines if each.has(name) and (name != "radius" or each.estimator in trims)
            ]
            if having:
                shown = canvas.named(name, panel["data"].iloc[0], having[0].estimator)
                groups.append((f"{title}: {shown}", (name, having)))
    caption = "How a row at each place on the grid moves an estimate, times the number of rows."
    if not all(line.is_limit for _, (_, lines) in groups for line in lines):
        caption += (
            " Lines are influence functions, and markers the median of the replicates' sensitivity curves."
        )
    for axes, (name, lines) in canvas.panels_for("influence", caption, groups, size=(3.6, 2.7)):
        axes.axhline(0, color="0.6", linewidth=0.8)
        peaks = [peak for line in lines if (peak := _draw_curve(canvas, axes, name, line)) > 0]
        if peaks and max(peaks) > 100 * (usual := np.quantile(peaks, 0.5, method="lower")):
            axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(max(usual, 1e-6 * max(peaks)))))
        along, *others = {line.details[0].get("along") for line in lines}
        axes.set(
            xlabel=canvas.text(along) if along and not others else "position on the grid", ylabel="influence"
        )


class _Curves(NamedTuple):
    """One measure's details for one estimator, from each replicate or from the limit."""

    estimator: str
    is_limit: bool
    details: list[dict[str, Any]]

    def has(self, name: str) -> bool:
        return name in self.details[0]["curves"]


def _draw_curve(canvas: robfw.Canvas, axes: "Axes", name: str, line: _Curves) -> float:
    """Returns the greatest height drawn."""
    order = np.argsort(line.details[0]["position"])
    position = np.array(line.details[0]["position"])[order]
    curves = np.array([each["curves"][name] for each in line.details if name in each["curves"]], dtype=float)
    finite = [values[np.isfinite(values)] for values in curves.T[order]]
    heights = np.array([np.median(values) if len(values) else np.nan for values in finite])
    style = canvas.style(line.estimator)
    if line.is_limit and len(position) >= 10:
        steps = np.abs(np.diff(heights))  # a jump is left open, since no value lies on it
        around = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
        jumps = 1 + np.flatnonzero((steps > 5 * around) & (steps > 0.02 * np.ptp(np.nan_to_num(heights))))
        position, heights = np.insert(position, jumps, np.nan), np.insert(heights, jumps, np.nan)
        style.update(markevery=[])  # the marker shows only in the legend
    else:
        style.update(linestyle="none", markersize=3)
    axes.plot(position, heights, label=canvas.text(line.estimator), **style)
    return float(np.abs(np.nan_to_num(heights)).max())


def draw_zones(canvas: robfw.Canvas) -> None:
    groups = [
        (f"{_title(data, contamination)}, {estimator}, {measure}", (estimator, inside, details))
        for data, contamination, estimator, measure, inside, details in _having(
            "sketch", canvas.query(_ZONES)
        ).to_numpy()
    ]
    caption = (
        "The first replicate's tolerance zone over its rows. Crosses are outside it. With more than two "
        "columns this is the zone's shadow on two of them."
    )
    for axes, (estimator, inside, details) in canvas.panels_for("zones", caption, groups, size=(3.6, 3.4)):
        backdrop, colour = Backdrop.of(details["sketch"]), canvas.style(estimator)["color"]
        backdrop.draw(canvas, axes)
        for line in axes.lines:
            line.set_label("outside the zone" if line.get_label() == "trimmed or noise" else "")
        _draw_zone(axes, backdrop, backdrop.project(details["centers"]), details["radius"], colour)
        axes.set_title(
            f"{axes.get_title()}\nradius {details['radius']:.3g}, holding {inside:.1%} of the rows"
        )


def _draw_zone(axes: "Axes", backdrop: Backdrop, centers: robfw.Floats, radius: float, colour: str) -> None:
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Ellipse

    low, high = backdrop.reach(3)
    centers = centers[((low <= centers) & (centers <= high)).all(axis=1)]
    reach = np.minimum(radius * backdrop.units, 10 * (high - low))
    tint = tuple(0.86 + 0.14 * np.array(to_rgb(colour)))  # opaque, so that overlapping balls are one shape
    for center in centers:
        if len(center) == 1:
            axes.axvspan(center[0] - reach[0], center[0] + reach[0], color=tint, zorder=0.2)
            axes.axvline(center[0], color=colour)
            continue
        axes.add_patch(Ellipse(center, *2 * reach, fill=False, edgecolor=colour, linewidth=2, zorder=0.1))
        axes.add_patch(Ellipse(center, *2 * reach, facecolor=tint, zorder=0.2))
        axes.plot(*center, "s", color=colour, markersize=6, markeredgecolor="white")
    if len(reach) > 1 and reach[0] == reach[1]:
        axes.set_aspect("equal", adjustable="datalim")


def _having(key: str, rows: "DataFrame") -> "DataFrame":
    """The rows whose details have this key, with their details parsed."""
    details = rows["details"].fillna("null").map(json.loads)
    wanted = np.array([isinstance(each, dict) and key in each for each in details], dtype=bool)
    return rows.assign(details=details).loc[wanted]


def _grouped(rows: "DataFrame", keys: list[str]) -> "list[tuple[Any, DataFrame]]":
    return list(rows.groupby(keys, sort=False))


def _by_population(rows: "DataFrame") -> list[tuple[str, Any]]:
    return [(_title(*key), panel) for key, panel in _grouped(rows, ["data", "contamination"])]


def _title(data: str, contamination: str) -> str:
    return data if contamination == "none" else f"{data}, {contamination}"
