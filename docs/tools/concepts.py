"""Draws the pictures of docs/concepts.md, from robfw's own estimators and measures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import robfw
from robfw.report import pictures

FOLDER = Path(__file__).parents[1] / "pictures"

_NORMAL = robfw.data_source("normal", n=1000)
_ESTIMATORS = {
    "mean": (robfw.estimator("mean"), "#D55E00", "-"),
    "mean trimmed by 20%": (robfw.estimator("trimmed_mean", trim=0.2), "#009E73", "--"),
    "median": (robfw.estimator("median"), "#0072B2", "-"),
    "Huber": (robfw.estimator("m_location", scale=1.0), "#CC79A7", "-."),
    "biweight": (robfw.estimator("m_location", loss="biweight", scale=1.0), "#E69F00", ":"),
}


def breakdown(axes: Axes) -> None:
    x, counts = (
        robfw.data_source("normal_quantiles", means=[0], sizes=20).draw(np.random.default_rng()).x,
        range(13),
    )
    for name in "mean", "mean trimmed by 20%", "median":
        spoilt = (np.vstack([x[: len(x) - count], np.full((count, 1), 100)]) for count in counts)
        _plot(
            axes,
            name,
            counts,
            [_ESTIMATORS[name][0].fit(each).parameters["centers"][0, 0] for each in spoilt],
            marker="o",
        )
    axes.set(xlabel="rows moved to 100, of 20", ylabel="estimate", xticks=counts)


def influence(axes: Axes) -> None:
    for name in "mean", "median", "Huber", "biweight":
        found = _evaluate("influence", _ESTIMATORS[name][0], _NORMAL, between=[-6, 6], points=400).details
        _plot(axes, name, np.ravel(found["at"]), found["curves"]["center[0,0]"])
    axes.set(xlabel="where the row is added, in standard deviations", ylabel="influence", ylim=(-3, 3))


def efficiency(axes: Axes) -> None:
    trims = np.linspace(0, 0.45, 10).round(2).tolist()
    sources = {
        "Normal data": _NORMAL,
        "heavy tails (t with 3 degrees of freedom)": robfw.data_source("student_t", n=1000, df=3),
    }
    for (label, data), colour, marker in zip(sources.items(), ("#0072B2", "#D55E00"), "os", strict=True):
        estimators = (
            robfw.estimator("trimmed_mean", trim=trim) if trim else robfw.estimator("mean") for trim in trims
        )
        variances = np.array(
            [_evaluate("asymptotic_variance", each, data).values["center_variance"] for each in estimators]
        )
        axes.plot(trims, variances[0] / variances, color=colour, marker=marker, label=label)
    axes.axhline(1, color="0.5", linewidth=0.8)
    axes.set(xlabel="share trimmed from each end", ylabel="efficiency against the mean", ylim=(0, 2.2))


def max_bias(axes: Axes) -> None:
    for name, limit in ("mean trimmed by 20%", 0.2), ("Huber", 0.5), ("median", 0.5):
        shares = [
            each for each in (0, 0.05, 0.1, 0.15, 0.19, 0.25, 0.3, 0.35, 0.4, 0.45, 0.48) if each < limit
        ]
        found = [
            _evaluate("max_bias", _ESTIMATORS[name][0], _NORMAL, fraction=each).values["max_bias"]
            for each in shares
        ]
        _plot(axes, name, shares, found, marker="o")
    for share in 0.2, 0.5:
        axes.axvline(share, color="0.5", linewidth=0.8)
    axes.text(0.195, 2.4, "the trimmed mean\nbreaks down", ha="right", color="0.3")
    axes.text(0.495, 0.1, "the others\nbreak down", ha="right", color="0.3")
    axes.set(xlabel="share of bad rows", ylabel="maximum bias", ylim=(0, 3))


def _evaluate(name: str, estimator: robfw.Estimator, data: robfw.DataSource, **settings: Any) -> robfw.Result:
    measure = robfw.measure(name, **settings)
    assert isinstance(measure, robfw.PopulationMeasure)
    found = measure.evaluate(
        robfw.Combination(data=data, contamination=robfw.contamination("none"), estimator=estimator)
    )
    return found if isinstance(found, robfw.Result) else robfw.Result(found, {})


def _plot(axes: Axes, name: str, x: Any, y: Any, marker: str = "") -> None:
    _, colour, line = _ESTIMATORS[name]
    axes.plot(x, y, color=colour, linestyle=line, marker=marker, linewidth=1.8, label=name)


def _save(draw: Callable[[Axes], None]) -> None:
    with pictures.drawing_style():
        figure = Figure(figsize=(5.6, 2.8), layout="constrained")
        draw(figure.add_subplot())
        pictures.finish(figure)
        figure.savefig(FOLDER / f"{draw.__name__.replace('_', '-')}.png", dpi=130)


if __name__ == "__main__":
    for each in breakdown, influence, efficiency, max_bias:
        _save(each)
