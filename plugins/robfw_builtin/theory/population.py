"""What theory needs of a combination's plugins. A dry run lists what is missing."""

import contextlib

import robfw
from robfw_builtin.theory.nodes import nodes

_CHECKED_NODES = 64  # of each part: if it spreads over a discrete column, hardly any node is a possible row


def population_of(data: robfw.DataSource, contamination: robfw.Contamination) -> robfw.Population:
    """The contaminated population. Raises NotApplicable if either plugin has none."""
    return _populations(data, contamination)[1]


def columns_of(combination: robfw.Combination, measure: robfw.Plugin) -> robfw.Columns:
    """Those of the data's samples. Raises NotApplicable if the population does not tell all about these."""
    population = _clean(combination.data)
    with contextlib.suppress(robfw.PluginError):  # theory can do without a sample
        sample = combination.trial(0).clean
        sample.require_accepted_by(measure)
        columns = sample.columns
        for part in () if columns.all_real else population.parts:
            if (wrong := columns.impossible(nodes(part, _CHECKED_NODES, 0)[0]).any(axis=0)).any():
                index = int(wrong.argmax())
                raise robfw.NotApplicable(
                    f"{columns.describe(index)} has the kind {columns.kinds[index]!r}, but the population of "
                    f"{combination.data.name} gives it other values"
                )
        return columns
    return robfw.Columns(None, ("real",) * population.columns)


def is_contaminated(data: robfw.DataSource, contamination: robfw.Contamination) -> bool:
    clean, population = _populations(data, contamination)
    return population is not clean


def function_of(estimator: robfw.Estimator, population: robfw.Population) -> robfw.EstimatingFunction:
    if (function := estimator.estimating_function(population.columns)) is None:
        raise robfw.NotApplicable(
            f"{estimator.name} gives no estimating function. With refits = true it needs none."
        )
    return function


def _clean(data: robfw.DataSource) -> robfw.Population:
    if (clean := data.population()) is None:
        raise robfw.NotApplicable(f"the data source {data.name} has no density")
    return clean


def _populations(
    data: robfw.DataSource, contamination: robfw.Contamination
) -> tuple[robfw.Population, robfw.Population]:
    clean, shape = _clean(data), data.sample_shape()
    if (population := contamination.population(clean, shape[0] if shape else None)) is None:
        raise robfw.NotApplicable(f"the contamination {contamination.name} has no population form")
    return clean, population
