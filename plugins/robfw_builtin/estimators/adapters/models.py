"""scikit-learn's models, made from their dotted names."""

import pkgutil
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any


def class_named(name: str) -> Any:
    if not find_spec("sklearn"):
        raise ValueError('it needs scikit-learn: pip install "robfw[sklearn]"')
    from sklearn.base import BaseEstimator

    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        raise ValueError(
            f'there is no class {name!r}. Give its full name, like "sklearn.cluster.KMeans".'
        ) from None
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise ValueError(f"{name} is not a scikit-learn estimator class")
    return found


def problem_of_class(name: str) -> str:
    found = class_named(name)
    from sklearn.base import OutlierMixin, RegressorMixin
    from sklearn.covariance import EmpiricalCovariance

    if issubclass(found, EmpiricalCovariance):
        return "location"
    if issubclass(found, RegressorMixin):
        return "regression"
    if hasattr(found, "fit_predict") and not issubclass(found, OutlierMixin):
        return "clustering"
    raise ValueError(
        f"{name} is not a scikit-learn clusterer or mixture, nor a regressor or covariance estimator"
    )


def is_model(value: object) -> bool:
    """Whether it is a table of `estimator` and perhaps `params`, which stands for a model."""
    return (
        isinstance(value, Mapping)
        and isinstance(value.get("estimator"), str)
        and isinstance(value.get("params", {}), Mapping)
        and value.keys() <= {"estimator", "params"}
    )


def made(table: Mapping[str, Any], seed: int) -> Any:
    """The model, with any that its parameters hold. Each is seeded unless it has a `random_state`."""
    params = {
        key: made(each, seed) if is_model(each) else each for key, each in table.get("params", {}).items()
    }
    try:
        model = class_named(table["estimator"])(**params)
    except TypeError as error:
        raise ValueError(f"params: {error}") from None
    if "random_state" in model.get_params(deep=False) and "random_state" not in params:
        model.set_params(random_state=seed)
    return model


def tables_in(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """This model's table, and those within it."""
    yield table
    for each in filter(is_model, table.get("params", {}).values()):
        yield from tables_in(each)
