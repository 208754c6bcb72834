"""Breakdown brackets, and the adversary's points over the data."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

import robfw
from robfw_builtin.measures.backdrop import Backdrop
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_BRACKETS = """
SELECT data || CASE measure_role WHEN 'breakdown_deletion' THEN ', ' || contamination
        || coalesce(', ' || nullif(measure, measure_plugin), '') ELSE '' END AS data,
    n, estimator, criterion, components, coalesce(cluster, -1) AS cluster,
    coalesce(mode, 'other') AS mode,
    CASE WHEN lower_proved THEN lower_count END AS lower_count,
    CASE WHEN NOT lower_proved THEN lower_count END AS searched_lower,
    CASE WHEN upper_proved THEN upper_count END AS upper_count,
    CASE WHEN NOT upper_proved THEN upper_count END AS searched_upper,
    adversary_count,
    CASE WHEN coalesce(measure_role, '') NOT IN ('breakdown_adversary', 'breakdown_deletion')
        THEN min_count END AS scheme_count,
    coalesce(censored, 0) AS censored, failed, adversary_from_error,
    CASE WHEN measure_role IS NOT 'breakdown_adversary' AND from_error THEN min_count END AS erring_count
FROM breakdown WHERE experiment = :experiment AND measure_role IS NOT 'breakdown_threshold'"""

_WITNESSES = """
SELECT data, estimator, measure, min(value) AS count, details FROM results
WHERE experiment = :experiment AND quantity = 'count' AND value IS NOT NULL
    AND measure_role = 'breakdown_adversary' AND details IS NOT NULL
GROUP BY data, estimator, measure, json_type(details, '$.rows')"""

_FAR = 2  # widths of the data
_MOST_NOTES = 3  # on far points, before they would overlap
_MODES = {"add": "", "replace": " by replacement", "delete": " by deletion", "other": " by other schemes"}
_LOWER, _UPPER = ["lower_count", "searched_lower"], ["upper_count", "searched_upper"]
_FOUND = ["adversary_count", "scheme_count"]
_SEARCHED = {"markersize": 8, "markerfacecolor": "white"}
_MARKS: dict[str, dict[str, Any]] = {
    "lower_count": {"label": "proved lower bound", "marker": 5, "markersize": 8},
    "searched_lower": {"label": "lower bound from searched optima", "marker": 5, **_SEARCHED},
    "adversary_count": {"label": "adversary", "marker": "o", "markersize": 5.5},
    "scheme_count": {
        "label": "best of the file's schemes",
        "marker": "s",
        "markersize": 9,
        "fillstyle": "none",
    },
    "upper_count": {"label": "proved upper bound", "marker": 4, "markersize": 8},
    "searched_upper": {"label": "upper bound from searched optima", "marker": 4, **_SEARCHED},
}


def draw_brackets(canvas: robfw.Canvas) -> None:
    rows = canvas.query(_BRACKETS).astype(dict.fromkeys(_MARKS, float))
    questions: list[tuple[Any, DataFrame]] = list(
        rows.groupby(["data", "criterion", "components", "cluster", "mode"], sort=False)
    )
    if not questions:
        return
    caption = (
        "The fewest points that break each fit, least over replicates. The truth lies on the bar, between "
        "what theory rules out and the smallest count found or derived. An open arrowhead is not proved: "
        "it holds if the search missed no optimum."
    )
    height = 0.9 + 0.27 * max(each["estimator"].nunique() for _, each in questions)
    groups = [(_title(*key), question) for key, question in questions]
    for axes, question in canvas.panels_for("brackets", caption, groups, size=(5.4, height)):
        _draw_question(canvas, axes, question)


def _title(data: str, criterion: str, components: int, cluster: int, mode: str) -> str:
    what = f" of cluster {cluster}" if cluster >= 0 else f" of {components}" if components > 1 else ""
    return f"{data}: {criterion} breakdown{what}" + _MODES[mode]


def _draw_question(canvas: robfw.Canvas, axes: "Axes", question: "DataFrame") -> None:
    least = question.groupby("estimator", sort=False)[list(_MARKS)].min()
    censored = question.groupby("estimator")["censored"].sum()
    failed = question.groupby("estimator")["failed"].max().fillna(0)
    found = least.drop(columns=_UPPER).max(axis=None)
    edge = 2 * np.nanmax([found, question["n"].astype(float).max(), 5])  # an upper bound can be 1e200
    for row, (estimator, counts) in enumerate(least.iterrows()):
        colour = canvas.style(str(estimator))["color"]
        low, upper = np.nan_to_num(counts[_LOWER].min(), nan=1), counts[_UPPER].min()
        high = np.nan_to_num(counts[_FOUND + _UPPER].min(), nan=edge)
        is_known = bool(counts.notna().any() or censored[str(estimator)])
        axes.plot(
            [low, min(high, edge) if is_known else low],
            [row, row],
            color=colour,
            alpha=0.3,
            linewidth=5,
            solid_capstyle="butt",
        )
        for name, look in _MARKS.items():
            if counts[name] <= edge:
                axes.plot(counts[name], row, color=colour, **look)[0].set_label("")
        unproved = ", not proved" if upper == counts["searched_upper"] else ""
        notes = ["none found"] if censored[str(estimator)] and counts[_FOUND].isna().all() else []
        notes += [f"at most {upper:.2g}{unproved}"] if upper > edge else []
        own = question[question["estimator"] == estimator]
        is_erring = (own["erring_count"].astype(float) == counts["scheme_count"]).any()
        notes += ["the scheme's count is from an error"] if is_erring else []
        notes += ["the adversary's count is from an error"] if own["adversary_from_error"].count() else []
        notes += [f"{failed[str(estimator)]:.0f} failed"] if failed[str(estimator)] else []
        notes += [] if is_known or notes else ["no result"]
        axes.text(edge, row - 0.12, ", ".join(notes), ha="right", va="bottom", size=7, color="0.3")
    for name, look in _MARKS.items():
        if (least[name] <= edge).any():
            axes.plot([], [], color="0.2", linestyle="none", **look)
    axes.set_yticks(range(len(least)), [canvas.text(name) for name in least.index])
    axes.set(xscale="log", xlim=(0.75, 1.1 * edge), ylim=(len(least) - 0.5, -0.7), xlabel="bad points")


def draw_witnesses(canvas: robfw.Canvas) -> None:
    found = []
    rows = canvas.query(_WITNESSES)
    for data, estimator, measure, text in rows[["data", "estimator", "measure", "details"]].to_numpy():
        details = json.loads(text)
        which = f", {measure}" if rows["measure"].nunique() > 1 else ""
        for cluster, each in details.get("clusters", {"": details}).items():
            if "witness" in each and "sketch" in details:
                count = len(each["witness"])
                aim = f" against cluster {cluster}" if cluster else ""
                aim += " by replacement" * ("rows" in each)
                aim += ", from an error" * str(each.get("cause")).startswith(FIT_FAILED)
                title = f"{data}, {estimator}{which}: {count} point{'s' * (count > 1)}{aim}"
                found.append((title, (estimator, Backdrop.of(details["sketch"]), each["witness"])))
    if not found:
        return
    caption = (
        "The fewest points found to break each fit, over the clean rows and any clusters. Those too "
        "far off to show are triangles at the edge, or hollow diamonds if they are far off in another "
        "column. A number counts points that coincide."
    )
    for axes, (estimator, backdrop, witness) in canvas.panels_for(
        "witnesses", caption, found, size=(3.6, 2.9)
    ):
        backdrop.draw(canvas, axes)
        _draw_points(axes, backdrop, witness, canvas.style(estimator)["color"])


def _draw_points(axes: "Axes", backdrop: Backdrop, witness: list[list[float]], colour: str) -> None:
    points, (low, high) = backdrop.project(witness), backdrop.reach(_FAR)
    is_far = np.asarray(((points < low) | (points > high)).any(axis=1))
    near_low, near_high = backdrop.reach(0.4)
    shown = np.where(is_far[:, None], points.clip(near_low, near_high), points)
    places, first, counts = np.unique(shown, axis=0, return_index=True, return_counts=True)
    if is_crowded := is_far[first].sum() > _MOST_NOTES:
        note = f"{is_far.sum()} far off, up to {np.abs(points[is_far]).max():.2g}"
        axes.text(0.98, 0.1, note, transform=axes.transAxes, ha="right", size=7.5, color=colour)
    for place, row, count in zip(places, first, counts, strict=True):
        x, y = place if len(place) > 1 else (place[0], 1.25)
        beyond = (points[row] - place) / (high - low)
        axis = int(np.abs(beyond).argmax())
        marker = ("<>", "v^")[axis][int(beyond[axis] > 0)] if is_far[row] else "o"
        unseen = "" if is_far[row] else backdrop.far_off(witness[row], _FAR)
        look: dict[str, Any] = (
            {"markerfacecolor": "white", "markeredgewidth": 1.2}
            if unseen
            else {"markeredgecolor": "white", "markeredgewidth": 0.5}
        )
        axes.plot(
            x,
            y,
            "D" if unseen else marker,
            color=colour,
            markersize=7 if is_far[row] else 5,
            **look,
        )
        where = f"{points[row, axis]:.2g}" if is_far[row] else unseen
        note = f"{count}" * bool(count > 1) + f" at {where}" * bool(
            where and not (is_crowded and is_far[row])
        )
        align = "right" if marker == ">" else "left" if marker == "<" else "center"
        axes.annotate(
            note.strip(), (x, y), (0, 5), textcoords="offset points", ha=align, size=7.5, color=colour
        )
    axes.margins(0.07, 0.12)
