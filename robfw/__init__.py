"""How much bad data breaks an estimator, and what its robustness costs."""

from typing import TYPE_CHECKING, Any

from robfw.definition.text import as_text as as_toml
from robfw.identity.code import module_fingerprint
from robfw.isolation.programs import program_died
from robfw.isolation.setup_time import untimed, warming_up
from robfw.plugin.accepting import accepted_by
from robfw.plugin.arrays import MAX_MAGNITUDE, Floats, Ints
from robfw.plugin.base import Plugin
from robfw.plugin.bounds import Bound, Bounds, BreakdownQuestion
from robfw.plugin.columns import Columns
from robfw.plugin.covariance import Covariance
from robfw.plugin.criterion import Criterion
from robfw.plugin.declaration import Declaration
from robfw.plugin.equations import (
    EstimatingFunction,
    Expectations,
    PiecewiseFunction,
    Rule,
    SampleExpectations,
)
from robfw.plugin.errors import ExactFitWarning, InputError, NotApplicable, PluginError, RunError, suggest
from robfw.plugin.factors import Contamination, DataSource, Estimator
from robfw.plugin.file import File
from robfw.plugin.fit import Fit
from robfw.plugin.fitting import column_name
from robfw.plugin.hooks import hookimpl
from robfw.plugin.measures import AggregateMeasure, Measure, PopulationMeasure, Result
from robfw.plugin.population import Distribution, Population
from robfw.plugin.problem import Fitter, Placement, Problem
from robfw.plugin.quantity import Quantity
from robfw.plugin.roles import Role
from robfw.plugin.sample import Sample
from robfw.plugin.trial import Combination, Trial
from robfw.plugin.trust import Code
from robfw.plugin.values import Parameters
from robfw.registry.local import import_file
from robfw.registry.shortcuts import SchemeTables, contamination, data_source, estimator, measure, problem_of
from robfw.report.canvas import Canvas, Drawing

if TYPE_CHECKING:
    from robfw.api import Page, Results, Table, as_csv, merge, run
else:

    def __getattr__(name: str) -> Any:
        # Workers import this package too, and have no use for the runner or the store.
        if name in ("Page", "Results", "Table", "as_csv", "merge", "run"):
            from robfw import api

            return getattr(api, name)
        raise AttributeError(f"module 'robfw' has no attribute {name!r}")


__all__ = [
    "MAX_MAGNITUDE",
    "AggregateMeasure",
    "Bound",
    "Bounds",
    "BreakdownQuestion",
    "Canvas",
    "Code",
    "Columns",
    "Combination",
    "Contamination",
    "Covariance",
    "Criterion",
    "DataSource",
    "Declaration",
    "Distribution",
    "Drawing",
    "EstimatingFunction",
    "Estimator",
    "ExactFitWarning",
    "Expectations",
    "File",
    "Fit",
    "Fitter",
    "Floats",
    "InputError",
    "Ints",
    "Measure",
    "NotApplicable",
    "Page",
    "Parameters",
    "PiecewiseFunction",
    "Placement",
    "Plugin",
    "PluginError",
    "Population",
    "PopulationMeasure",
    "Problem",
    "Quantity",
    "Result",
    "Results",
    "Role",
    "Rule",
    "RunError",
    "Sample",
    "SampleExpectations",
    "SchemeTables",
    "Table",
    "Trial",
    "accepted_by",
    "as_csv",
    "as_toml",
    "column_name",
    "contamination",
    "data_source",
    "estimator",
    "hookimpl",
    "import_file",
    "measure",
    "merge",
    "module_fingerprint",
    "problem_of",
    "program_died",
    "run",
    "suggest",
    "untimed",
    "warming_up",
]
