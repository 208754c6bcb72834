"""The entry point. It imports nothing heavy: SciPy and Numba are loaded by the methods that use them."""

from collections.abc import Callable
from importlib.resources import files

import robfw
from robfw_builtin.contaminations.binary import FlippedLabels, MisclassifiedPoints
from robfw_builtin.contaminations.cells import IndependentCells, MissingCells
from robfw_builtin.contaminations.chain import Chain
from robfw_builtin.contaminations.noise import Cellwise, HeavyTails, UniformNoise
from robfw_builtin.contaminations.none import NoContamination
from robfw_builtin.contaminations.placed import Inliers, OrthogonalOutliers, Outliers, PointMass, Points
from robfw_builtin.contaminations.regression import LeveragePoints, VerticalOutliers
from robfw_builtin.data.clusters import Clusters
from robfw_builtin.data.csv_source import Csv
from robfw_builtin.data.elliptical import Normal, StudentT
from robfw_builtin.data.linear_model import LinearModel
from robfw_builtin.data.logistic_model import LogisticModel
from robfw_builtin.data.m5 import M5
from robfw_builtin.data.quantiles import NormalQuantiles
from robfw_builtin.data.spiked_model import SpikedModel
from robfw_builtin.estimators.adapters.function import Python
from robfw_builtin.estimators.adapters.r import R
from robfw_builtin.estimators.adapters.sklearn import Sklearn
from robfw_builtin.estimators.adapters.statsmodels import Statsmodels
from robfw_builtin.estimators.classical.location import Mcd, Mean, Median, MLocation, TrimmedMean
from robfw_builtin.estimators.classical.logistic import Logistic
from robfw_builtin.estimators.classical.pca import Pca
from robfw_builtin.estimators.classical.regression import (
    LeastSquares,
    Lts,
    MmRegression,
    MRegression,
    SRegression,
)
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.model_based.tclust import TClust
from robfw_builtin.estimators.trimmed_kmeans import KMeans, TrimmedKMeans
from robfw_builtin.measures.accuracy import Accuracy
from robfw_builtin.measures.bias.maximum import MaxBias
from robfw_builtin.measures.breakdown.bound import BreakdownBound
from robfw_builtin.measures.breakdown.deletion import DeletionBreakdown
from robfw_builtin.measures.breakdown.point import BreakdownPoint
from robfw_builtin.measures.breakdown.threshold import BreakdownThreshold
from robfw_builtin.measures.breakdown.worst_case import WorstCaseBreakdown
from robfw_builtin.measures.change import ClusterSimilarity, Displacement
from robfw_builtin.measures.estimates import Estimates
from robfw_builtin.measures.intervals import Intervals
from robfw_builtin.measures.stability import Stability
from robfw_builtin.measures.variance.asymptotic import AsymptoticVariance
from robfw_builtin.measures.variance.influence import Influence
from robfw_builtin.measures.variance.monte_carlo import MonteCarloVariance
from robfw_builtin.measures.variance.sensitivity import SensitivityCurve
from robfw_builtin.measures.variance.tolerance import ToleranceCoverage
from robfw_builtin.problems.binary_regression import BinaryRegression
from robfw_builtin.problems.clustering import Clustering
from robfw_builtin.problems.location import Location
from robfw_builtin.problems.regression import Regression
from robfw_builtin.problems.subspace import Subspace


@robfw.hookimpl
def robfw_data_sources() -> list[type[robfw.DataSource]]:
    return [Clusters, Normal, StudentT, NormalQuantiles, Csv, M5, LinearModel, LogisticModel, SpikedModel]


@robfw.hookimpl
def robfw_contaminations() -> list[type[robfw.Contamination]]:
    return [
        NoContamination,
        Outliers,
        PointMass,
        Inliers,
        Points,
        UniformNoise,
        HeavyTails,
        Cellwise,
        IndependentCells,
        MissingCells,
        VerticalOutliers,
        LeveragePoints,
        FlippedLabels,
        MisclassifiedPoints,
        OrthogonalOutliers,
        Chain,
    ]


@robfw.hookimpl
def robfw_estimators() -> list[type[robfw.Estimator]]:
    location: list[type[robfw.Estimator]] = [Mean, Median, TrimmedMean, MLocation, Mcd]
    regression: list[type[robfw.Estimator]] = [LeastSquares, MRegression, Lts, SRegression, MmRegression]
    adapters: list[type[robfw.Estimator]] = [Sklearn, Statsmodels, R, Python]
    return [KMeans, TrimmedKMeans, Mixture, TClust, *location, *regression, Logistic, Pca, *adapters]


@robfw.hookimpl
def robfw_measures() -> list[type[robfw.Plugin]]:
    return [
        Estimates,
        Accuracy,
        Displacement,
        ClusterSimilarity,
        Stability,
        BreakdownPoint,
        BreakdownThreshold,
        BreakdownBound,
        WorstCaseBreakdown,
        DeletionBreakdown,
        AsymptoticVariance,
        MonteCarloVariance,
        Influence,
        SensitivityCurve,
        MaxBias,
        ToleranceCoverage,
        Intervals,
    ]


@robfw.hookimpl
def robfw_problems() -> list[type[robfw.Problem]]:
    return [Clustering, Location, Regression, BinaryRegression, Subspace]


@robfw.hookimpl
def robfw_views() -> dict[str, str]:
    return _sql("views")


@robfw.hookimpl
def robfw_queries() -> dict[str, str]:
    return _sql("queries")


@robfw.hookimpl
def robfw_figures() -> dict[str, Callable[[robfw.Canvas], None]]:
    from robfw_builtin.estimators.model_based.tclust import figures as trimming
    from robfw_builtin.measures.bias import figures as bias
    from robfw_builtin.measures.breakdown import figures as breakdown
    from robfw_builtin.measures.variance import figures as variance
    from robfw_builtin.measures.zip_plot import draw_zips

    return {
        "brackets": breakdown.draw_brackets,
        "witnesses": breakdown.draw_witnesses,
        "trimming": trimming.draw_objectives,
        "variances": variance.draw_variances,
        "efficiency": variance.draw_efficiencies,
        "influence": variance.draw_influences,
        "max_bias": bias.draw_curves,
        "zones": variance.draw_zones,
        "zip": draw_zips,
    }


@robfw.hookimpl
def robfw_commands() -> dict[str, Callable[..., None]]:
    from robfw_builtin.audit.command import audit
    from robfw_builtin.profile.command import profile

    return {"audit": audit, "profile": profile}


def _sql(kind: str) -> dict[str, str]:
    """The scripts in the folders of this name, in `measures` and in each of its families."""
    measures = files("robfw_builtin.measures")
    folders = (family / kind for family in (measures, *measures.iterdir()))
    found = (script for folder in folders if folder.is_dir() for script in folder.iterdir())
    scripts = sorted((each for each in found if each.name.endswith(".sql")), key=lambda each: each.name)
    return {each.name.removesuffix(".sql"): each.read_text("utf-8") for each in scripts}
