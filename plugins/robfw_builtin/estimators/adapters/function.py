"""A plain Python function, as an estimator."""

import functools
import hashlib
import inspect
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from pydantic_core import core_schema

import robfw
from robfw import Floats
from robfw_builtin.problems.matching import squared_distances

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_FORMS = 'a module or a file, and a function in it, such as "numpy:median" or "mine.py:fit"'
_SEVERAL = 'Several parameters go in a dict, such as {"centers": ..., "scatters": ...}.'


class FunctionName(robfw.File):
    """A setting such as "mine.py:fit", with the content of that file. For "numpy:median" it has none."""

    @functools.cached_property
    def digest(self) -> str:
        """A file's place does not count, as for any other."""
        name = self.path.rpartition(":")[2] if self.location else self.path
        return hashlib.sha256(f"{name}\n".encode() + self.content).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionName) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def load(self) -> tuple[Callable[..., Any], str]:
        """The function, and text that changes with its code."""
        owner, _, name = self.path.rpartition(":")
        try:
            if self.location:
                module = robfw.import_file(self.location, self.text())
            else:
                module = pkgutil.resolve_name(f"{owner}:")
            function = functools.reduce(getattr, name.split("."), module)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"function: cannot find {self.path}: {error}. Give {_FORMS}.") from None
        if not callable(function):
            raise ValueError(f"function: {self.path} is not a function")
        package = sys.modules[module.__name__.partition(".")[0]]
        place = Path(getattr(module, "__file__", None) or "")
        if not self.location and (_LIBRARY_FOLDERS & {*place.parts} or owner in sys.stdlib_module_names):
            return function, str(getattr(package, "__version__", ""))
        return function, robfw.module_fingerprint(module.__name__)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        def validate(value: object, info: core_schema.ValidationInfo) -> FunctionName:
            if isinstance(value, FunctionName):
                return value
            if not isinstance(value, str) or not all(parts := value.rpartition(":")):
                raise ValueError(f"should be {_FORMS}")
            if not parts[0].endswith(".py"):
                return cls(value, b"")
            file = (info.context or robfw.File.read)(parts[0])
            return cls(value, file.content, (file.location or Path(file.path).expanduser()).absolute())

        return core_schema.with_info_plain_validator_function(validate)


_PROBLEM = Field(
    default=None, description="what it estimates; by default location, or with X and y regression"
)

with warnings.catch_warnings(action="ignore"):  # pydantic warns that the setting hides the class's attribute

    class _OfAnyProblem(robfw.Estimator):
        problem: str | robfw.Problem | None = _PROBLEM  # type: ignore[assignment, misc]


_OfAnyProblem.problem = _PROBLEM  # or a subclass would take its default from that attribute


class FunctionEstimator(_OfAnyProblem):
    """All but where the function comes from."""

    params: dict[str, Any] = Field(default={}, description="its arguments after the data, by name")
    parameter: str | None = Field(
        default=None, description='what its result is, such as "scale"; by default the parameter of interest'
    )

    @property
    def runs_users_code(self) -> bool:
        """So a run repeats a probe before it reuses the results."""
        return True

    def _callable(self) -> Callable[..., Any]:
        raise NotImplementedError

    @model_validator(mode="after")
    def _settle_problem(self) -> Self:
        if self.problem is None:
            needed = [name for name, each in self._arguments.items() if _is_required(each)]
            takes_two = len({*needed} - {*self.params, "rng"}) == 2
            vars(self)["problem"] = "regression" if takes_two else "location"
        data = ("X", "y") if robfw.problem_of(self).has_response else ("x",)
        try:
            if self._arguments:
                inspect.signature(self._callable()).bind(*data, **self._keywords(None))
        except TypeError as error:
            raise ValueError(f"the function is called with {', '.join(data)} and params: {error}") from None
        return self

    def _keywords(self, rng: np.random.Generator | None) -> dict[str, Any]:
        return ({"rng": rng} if "rng" in self._arguments else {}) | self.params

    def prepare(self) -> None:
        """It calls the function, which should not draw on a trial's random numbers."""
        _ = self._takes_vector

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        return self._fit(x, rng, as_vector=x.shape[1] == 1 and self._takes_vector)

    def _fit(self, x: Floats, rng: np.random.Generator, *, as_vector: bool) -> robfw.Fit:
        problem, rows = robfw.problem_of(self), x.copy()
        data = (rows[:, :-1], rows[:, -1]) if problem.has_response else (rows[:, 0] if as_vector else rows,)
        return as_fit(self._callable()(*data, **self._keywords(rng)), x, problem, self.parameter)

    @functools.cached_property
    def _takes_vector(self) -> bool:
        """Whether one column may come as a vector. On a table, `np.sort(x)` would silently sort nothing."""
        if (problem := robfw.problem_of(self)).has_response:
            return False
        try:
            self._fit(problem.example_sample(1).x[:, :1], np.random.default_rng(0), as_vector=True)
        except Exception:
            return False
        return True

    @functools.cached_property
    def _arguments(self) -> Mapping[str, inspect.Parameter]:
        function = self._callable()
        try:
            return dict(inspect.signature(function).parameters)
        except ValueError:  # a compiled function may have no signature
            return {}


class Python(FunctionEstimator):
    """A plain function of the rows, or for a regression of X and y. It needs no class and no hook.

    A number or array that it returns is the parameter of interest, and a regression's is the intercept and
    then the slopes. It may also return parameters in a dict, or a `robfw.Fit`.
    """

    name = "python"

    function: Annotated[FunctionName, robfw.Code()] = Field(description=_FORMS)

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"function": "numpy:median", "params": {"axis": 0}}]

    @staticmethod
    def wrapping(function: Callable[..., Any], name: str) -> type[robfw.Estimator]:
        """A class for a function that is given itself. A run sends it to the workers, as any other class."""
        members = {"name": name, "_callable": lambda self: function, "__module__": __name__}
        return type("Function", (FunctionEstimator,), members)

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} {self._loaded[1]}"

    def _callable(self) -> Callable[..., Any]:
        return self._loaded[0]

    @functools.cached_property
    def _loaded(self) -> tuple[Callable[..., Any], str]:
        return self.function.load()


def _is_required(argument: inspect.Parameter) -> bool:
    return argument.default is argument.empty and argument.kind < argument.VAR_POSITIONAL


def as_fit(result: Any, x: Floats, problem: robfw.Problem, parameter: str | None = None) -> robfw.Fit:
    """What a function returned for the rows x: a `Fit`, parameters by name, or the numbers of one."""
    if isinstance(result, robfw.Fit):
        return result
    if result is None:
        raise TypeError("the function returned None. Does it lack a return?")
    if isinstance(result, Mapping):
        parameters = {name: _shaped(each, name, x.shape[1], problem) for name, each in result.items()}
    elif problem.has_response and parameter is None:
        parameters = _coefficients(result, x.shape[1] - 1)
    elif isinstance(result, tuple) and any(map(np.ndim, result)):
        raise ValueError(f"the function returned a tuple of arrays. {_SEVERAL}")
    else:
        parameters = _one_parameter(np.asarray(result), x, problem, parameter)
    labels = parameters.pop("labels", None)
    fit = robfw.Fit(labels=labels, parameters=parameters)
    if problem.has_clusters and labels is None and fit.centers is not None:
        return robfw.Fit(labels=squared_distances(x, fit.centers).argmin(axis=1), parameters=parameters)
    return fit


def _coefficients(result: Any, carriers: int) -> dict[str, Any]:
    if hasattr(result, "slope") and hasattr(result, "intercept"):  # SciPy's tuples have the slope first
        result = result.intercept, result.slope
    parts = result if isinstance(result, tuple | list) else [result]
    if len(parts) == 2 and np.ndim(parts[0]) > np.ndim(parts[1]):
        raise ValueError("the function returned an array and then a number. The intercept should come first.")
    values = np.concatenate([np.ravel(each) for each in parts])
    if len(values) not in (carriers, carriers + 1):
        raise ValueError(
            f"the function returned {len(values)} numbers. It should return any intercept, and "
            f"then a slope for each of the {carriers} carriers."
        )
    return {"slope": values} if len(values) == carriers else {"intercept": values[0], "slope": values[1:]}


def _one_parameter(values: Floats, x: Floats, problem: robfw.Problem, name: str | None) -> dict[str, Any]:
    n, p = x.shape
    if name is None and problem.has_clusters and values.shape == (n,) and (values % 1 == 0).all():
        return {"labels": values.astype(np.int64)}
    name = name or problem.of_interest({})[0]
    if name == "centers" and not problem.has_clusters and p > 1 and values.shape == (p, p):
        name = "scatters"
    return {name: _shaped(values, name, p, problem)}


def _shaped(given: Any, name: str, p: int, problem: robfw.Problem) -> Any:
    """A lone centre or scatter gets the first axis that a `Fit` has for clusters."""
    if given is None or (shape := {"centers": (p,), "scatters": (p, p)}.get(name)) is None:
        return given
    values = np.asarray(given)
    is_whole = p == 1 or values.shape[-len(shape) :] == shape
    if not is_whole or (values.size != np.prod(shape) and not problem.has_clusters):
        raise ValueError(
            f"for rows of {p} column{'s' * (p > 1)}, the function returned "
            f"{f'the shape {values.shape}' if values.ndim else 'one number'}, which does not give {name}. "
            f"One such as NumPy's median needs params = {{axis = 0}}. {_SEVERAL}"
        )
    return values.reshape(-1, *shape)
