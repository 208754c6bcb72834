"""What theory needs of a combination's plugins. A dry run lists what is missing."""

import robfw


def population_of(data: robfw.DataSource, contamination: robfw.Contamination) -> robfw.Population:
    """The contaminated population. Raises NotApplicable if either plugin has none."""
    return _populations(data, contamination)[1]


def is_contaminated(data: robfw.DataSource, contamination: robfw.Contamination) -> bool:
    clean, population = _populations(data, contamination)
    return population is not clean


def function_of(estimator: robfw.Estimator, population: robfw.Population) -> robfw.EstimatingFunction:
    if (function := estimator.estimating_function(population.columns)) is None:
        raise robfw.NotApplicable(f"{estimator.name} gives no estimating function")
    return function


def _populations(
    data: robfw.DataSource, contamination: robfw.Contamination
) -> tuple[robfw.Population, robfw.Population]:
    if (clean := data.population()) is None:
        raise robfw.NotApplicable(f"the data source {data.name} has no density")
    shape = data.sample_shape()
    if (population := contamination.population(clean, shape[0] if shape else None)) is None:
        raise robfw.NotApplicable(f"the contamination {contamination.name} has no population form")
    return clean, population
