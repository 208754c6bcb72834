"""The module that the entry point names. Every worker imports it, so keep heavy imports inside methods."""

from collections.abc import Callable

import robfw
from robfw_example.factors import GridMode, Rings, SwappedColumns
from robfw_example.measures import Separation, SmallestCluster, UsualK
from robfw_example.proportion import LeastSquaresSlope, Line, MedianSlope, Proportion


@robfw.hookimpl
def robfw_data_sources() -> list[type[robfw.DataSource]]:
    return [Rings, Line]


@robfw.hookimpl
def robfw_contaminations() -> list[type[robfw.Contamination]]:
    return [SwappedColumns]


@robfw.hookimpl
def robfw_estimators() -> list[type[robfw.Estimator]]:
    return [GridMode, LeastSquaresSlope, MedianSlope]


@robfw.hookimpl
def robfw_measures() -> list[type[robfw.Plugin]]:
    return [SmallestCluster, Separation, UsualK]


@robfw.hookimpl
def robfw_problems() -> list[type[robfw.Problem]]:
    return [Proportion]


@robfw.hookimpl
def robfw_views() -> dict[str, str]:
    return {"smallest_shares": "SELECT * FROM results WHERE measure = 'smallest_cluster'"}


@robfw.hookimpl
def robfw_queries() -> dict[str, str]:
    sql = "SELECT contamination, estimator, min(value) AS least FROM smallest_shares GROUP BY 1, 2"
    return {"smallest_clusters": sql}


@robfw.hookimpl
def robfw_figures() -> dict[str, Callable[[robfw.Canvas], None]]:
    return {"smallest_shares": _draw_shares}


def _draw_shares(canvas: robfw.Canvas) -> None:
    shares = canvas.query(
        "SELECT estimator, value FROM results WHERE experiment = :experiment AND measure = 'smallest_cluster'"
    )
    if len(shares):
        [axes] = canvas.panels(
            "smallest-shares", "The smallest cluster's share of the rows, over all trials."
        )
        for estimator, rows in shares.groupby("estimator", sort=False):
            axes.ecdf(
                rows["value"], label=canvas.text(estimator), color=canvas.style(str(estimator))["color"]
            )
