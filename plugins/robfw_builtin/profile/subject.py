"""The estimator to profile, from whatever the user gave."""

import inspect
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import robfw
from robfw_builtin.estimators.adapters.function import FunctionEstimator

CLUSTERS = 2  # in the model for clustering


class Subject(NamedTuple):
    """In its `table`, `use` is a name, or else the class of an estimator that no file can name."""

    label: str
    estimator: robfw.Estimator
    table: dict[str, Any]
    plugin_file: Path | None = None
    offered: tuple[type[robfw.Plugin], ...] = ()  # all else in that file

    @property
    def problem(self) -> robfw.Problem:
        own = (
            cls
            for cls in self.offered
            if issubclass(cls, robfw.Problem) and cls.name == self.estimator.problem
        )
        return next(own, lambda: robfw.problem_of(self.estimator))()


def subject_of(given: Any, settings: dict[str, Any]) -> Subject:
    if isinstance(given, str) and given.endswith(".py"):
        return _in_file(Path(given).expanduser(), settings)
    if isinstance(given, str) and ":" in given:
        owner, _, name = given.rpartition(":")
        return _made("python", Path(owner).stem if name == "fit" else name, {"function": given} | settings)
    return _made(given, None, settings)


def _in_file(path: Path, settings: dict[str, Any]) -> Subject:
    """The file's first estimator, or its only function."""
    module = robfw.import_file(path.absolute(), robfw.File.read(str(path)).text())
    hooks = ("robfw_estimators", "robfw_problems", "robfw_data_sources")
    offered = [cls for hook in hooks for cls in getattr(module, hook, list)()]
    if offered and issubclass(offered[0], robfw.Estimator):
        subject = _made(offered[0], None, settings)
        return subject._replace(
            table=subject.table | {"use": offered[0].name}, plugin_file=path, offered=tuple(offered[1:])
        )
    names = [
        name
        for name, each in inspect.getmembers(module, inspect.isfunction)
        if each.__module__ == module.__name__ and not name.startswith(("_", "robfw_"))
    ]
    if len(names) != 1 and "fit" not in names:
        raise robfw.InputError(
            f"{path} offers no estimator, and has {len(names)} functions. Name one, as in {path}:NAME"
        )
    return _made(
        "python", path.stem, {"function": f"{path}:{'fit' if 'fit' in names else names[0]}"} | settings
    )


def _made(given: Any, label: str | None, settings: dict[str, Any]) -> Subject:
    try:
        estimator = robfw.estimator(given, **settings)
    except robfw.InputError as error:
        if not str(error).endswith("k is missing"):
            raise
        estimator = robfw.estimator(given, **(settings := settings | {"k": CLUSTERS}))
    if isinstance(estimator, FunctionEstimator) and _gives_a_spread(estimator):
        estimator = estimator.replace(parameter=(settings := settings | {"parameter": "scale"})["parameter"])
    if isinstance(given, str):
        return Subject(label or given, estimator, {"use": given} | settings)
    own = {key: getattr(estimator, key) for key in estimator.model_fields_set}
    return Subject(estimator.name, estimator, {"use": type(estimator)} | own)


def _gives_a_spread(estimator: FunctionEstimator) -> bool:
    """Whether a function's number, which would pass for a centre, follows a scaling and ignores a shift."""
    if estimator.problem != "location" or estimator.parameter:
        return False
    x = robfw.problem_of(estimator).example_sample(1).x
    try:
        before, after = (estimator.fit(rows, np.random.default_rng(0)).centers for rows in (x, 2 * x + 100))
    except Exception:  # it may need more columns, and the run will say if not
        return False
    return before is not None and after is not None and np.allclose(after, 2 * before, rtol=0.1)
