"""scikit-learn's models, made from their dotted names."""

import pkgutil
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_SCRIPTS = ("__main__", "conftest", "tests")  # importing them does more than define things
_NONE = {"none": True}  # as an experiment file has None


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


def is_known_class(name: str) -> bool:
    """Whether the name is that of something in a module of scikit-learn's or of an installed plugin's.

    Nothing is imported. The module must be a file of the package, or the name could lead on to any other.
    """
    package, *modules, _ = parts = name.replace(":", ".").split(".")
    known = {"sklearn", *(point.module.partition(".")[0] for point in entry_points(group="robfw"))}
    if package not in known or not all(each.isidentifier() and each not in _SCRIPTS for each in parts):
        return False
    if not modules or not (spec := find_spec(package)):  # importing it will say that it is missing
        return True
    places = (Path(folder, *modules) for folder in spec.submodule_search_locations or ())
    return any(place.is_dir() or place.with_suffix(".py").is_file() for place in places)


def are_known_steps(steps: list[Any]) -> bool:
    return all(is_known_class(step) if isinstance(step, str) else holds_no_code(step) for step in steps)


def holds_no_code(value: object) -> bool:
    """Whether parameters, at any depth, name only known classes, and no cache that joblib would unpickle."""
    if not isinstance(value, Mapping):
        return all(map(holds_no_code, value)) if isinstance(value, list) else True
    is_cached = any(key.rpartition("__")[2] == "memory" and each != _NONE for key, each in value.items())
    is_known = not is_model(value) or is_known_class(value["estimator"])
    return is_known and not is_cached and all(map(holds_no_code, value.values()))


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
    constraints = getattr(model, "_parameter_constraints", {})
    for key, each in params.items():
        if isinstance(each, list) and any(kind is tuple for kind in constraints.get(key, ())):
            model.set_params(**{key: tuple(each)})  # an experiment file has only lists
    if "random_state" in model.get_params(deep=False) and "random_state" not in params:
        model.set_params(random_state=seed)
    return model


def tables_in(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """This model's table, and those within it."""
    yield table
    for each in filter(is_model, table.get("params", {}).values()):
        yield from tables_in(each)
