"""A regression or a generalised linear model of statsmodels, as an estimator."""

import inspect
import math
import pkgutil
import re
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw import Floats
from robfw_builtin.estimators.adapters.coefficients import ModelFit, covariance_in
from robfw_builtin.problems.binary_regression import BinaryRegression
from robfw_builtin.problems.regression import Regression

# For each argument that takes an object: the module in which its class is looked up, and their base class
_NAMEABLE = {
    "M": ("statsmodels.robust.norms", "RobustNorm"),
    "family": ("statsmodels.genmod.families", "Family"),
    "link": ("statsmodels.genmod.families.links", "Link"),
    "scale_est": ("statsmodels.robust.scale", "HuberScale"),
    "cov_struct": ("statsmodels.genmod.cov_struct", "CovStruct"),
}
_WEIGHTS = ("weights", "var_weights")
# `fit` hands these on. It would ignore any other name that it lacks, and so a misspelt one.
_HANDED_ON = (
    "cov_type",
    "cov_kwds",
    "use_t",
    "tol",
    "atol",
    "rtol",
    "gtol",
    "pgtol",
    "xtol",
    "ftol",
    "maxfun",
)
# A bare name, or one in a module of statsmodels' models. Importing its tests or examples would run them.
_OWN = re.compile(r"(statsmodels\.(api|(discrete|genmod|regression|robust)\.(?!tests)\w+)[.:])?\w+")


class Statsmodels(robfw.Estimator):
    """A regression or generalised linear model of statsmodels, with its standard errors.

    It needs the extra `statsmodels`.
    """

    name = "statsmodels"

    model: Annotated[str, robfw.Code(unless=lambda name: bool(_OWN.fullmatch(name)))] = Field(
        description='a class of statsmodels.api, such as "OLS", "RLM", "QuantReg", "GLM" or "Logit", or '
        "any other's full name"
    )
    params: dict[str, Any] = Field(
        default={},
        description='its arguments; a norm or family is a name, or a table like {name = "HuberT", t = 2}',
    )
    fit_params: dict[str, Any] = Field(default={}, description="the arguments of its method fit")
    intercept: bool = Field(default=True, description="false to add no constant to the carriers")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        """With no constant, since beside one statsmodels' own arithmetic loses rows that are far from 0."""
        return [{"model": "OLS", "intercept": False}]

    @property
    def problem(self) -> robfw.Problem:  # type: ignore[override]
        kinds = (*self._class().__mro__, *type(_made(self.params).get("family")).__mro__)
        is_binary = any(each.__name__ in ("BinaryModel", "Binomial") for each in kinds)
        return BinaryRegression() if is_binary else Regression()

    @property
    def accepts(self) -> tuple[str, ...]:  # type: ignore[override]
        taken = self._arguments()
        takes_groups = "groups" in taken or self.fit_params.get("cov_type") == "cluster"
        return ("weights",) * any(each in taken for each in _WEIGHTS) + ("groups",) * takes_groups

    @property
    def runs_users_code(self) -> bool:
        """Whether the class is not statsmodels' own, so that a run probes it before reusing its results."""
        return not self._class().__module__.startswith("statsmodels.")

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        fitting = [*inspect.signature(self._class().fit).parameters][1:]
        known = {"params": self._arguments(), "fit_params": [*fitting, *_HANDED_ON * ("kwargs" in fitting)]}
        for setting, names in known.items():
            names = [each for each in dict.fromkeys(names) if each != "kwargs"]
            if unknown := [key for key in _made(getattr(self, setting)) if key not in names]:
                raise ValueError(f"{setting}: {self.model} takes no {unknown[0]!r}, only {', '.join(names)}")
        return self

    def fingerprint(self) -> str:
        """The class counts too: statsmodels by its version, and any other by its code."""
        own = robfw.module_fingerprint(self._class().__module__) if self.runs_users_code else ""
        return f"{super().fingerprint()} {sys.modules['statsmodels'].__version__} {own}"

    def check_shape(self, rows: int, columns: int) -> None:
        if not 0 < (count := columns - 1 + self.intercept) < rows:
            raise robfw.InputError(f"a model of {count} coefficients cannot be fitted to {rows} rows")

    def fit(
        self, x: Floats, rng: np.random.Generator, weights: Floats | None = None, groups: Any = None
    ) -> robfw.Fit:
        self.check_shape(*x.shape)
        design = np.column_stack([np.ones((len(x), int(self.intercept))), x[:, :-1]])
        params, fit_params, taken = _made(self.params), _made(self.fit_params), self._arguments()
        if weights is not None:
            params[next(each for each in _WEIGHTS if each in taken)] = weights
        if "groups" in self.accepts and groups is None:
            raise robfw.NotApplicable(f"{self.model} needs groups of rows here, and the sample has none")
        if "groups" in taken:
            params["groups"] = groups
        elif groups is not None:
            fit_params["cov_kwds"] = {**fit_params.get("cov_kwds", {}), "groups": groups}
        model = self._class()(x[:, -1].copy(), design, **params)
        quiet = {"disp": 0} if "disp" in inspect.signature(model.fit).parameters else {}
        return self._read(model.fit(**quiet | fit_params), design.shape[1])

    def sampling_covariance(
        self, x: Floats, fit: robfw.Fit, weights: Floats | None = None, groups: Any = None
    ) -> robfw.Covariance | None:
        return covariance_in(fit, "statsmodels")

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scale",)

    def _read(self, result: Any, count: int) -> robfw.Fit:
        """Parameters after the coefficients, such as a dispersion, are left out."""
        if (values := np.asarray(result.params)).ndim != 1 or len(values) < count:
            raise ValueError(f"{self.model} gave parameters of the shape {values.shape}, for {count} columns")
        if any(re.search(r"_(const|x\d+)$", name) for name in result.model.exog_names):  # as inflate_const
            raise ValueError(f"{self.model} has several sets of coefficients, and a regression has one")
        parameters = {"intercept": values[0]} if self.intercept else {}
        parameters["slope"] = values[self.intercept : count]
        kinds = {each.__name__ for each in type(result.model).__mro__}
        if "RLM" in kinds:
            parameters["scale"] = result.scale
        elif kinds & {"WLS", "GLS"}:  # the others' `scale` is a dispersion, or just 1
            parameters["scale"] = math.sqrt(result.scale)
        freedom = getattr(result, "df_resid_inference", result.df_resid)
        converged = (getattr(result, "mle_retvals", None) or {}).get("converged")
        link = getattr(getattr(result.model, "family", result.model), "link", None)
        inverse = link.inverse if link and type(link).__name__ != "Identity" else None
        return ModelFit(
            np.asarray(result.cov_params())[:count, :count],
            parameters,
            np.exp if "CountModel" in kinds else inverse,
            converged=getattr(result, "converged", converged),
            extras={"degrees_of_freedom": freedom} if result.use_t else {},
        )

    def _class(self) -> Any:
        if not find_spec("statsmodels"):
            raise ValueError('it needs statsmodels: pip install "robfw[statsmodels]"')
        module, _, name = self.model.replace(":", ".").rpartition(".")
        return _subclass(module or "statsmodels.api", name, "statsmodels.base.model:Model")

    def _arguments(self) -> list[str]:
        """Those of the model's class after the response and the carriers."""
        return [each for each in inspect.signature(self._class()).parameters if each not in ("endog", "exog")]


def _made(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With an object for each name of a norm, a family and so on. Only statsmodels' own can be named."""
    made = dict(arguments)
    for key in arguments.keys() & _NAMEABLE.keys():
        table, (module, base) = arguments[key], _NAMEABLE[key]
        if isinstance(table, Mapping) or (isinstance(table, str) and table != "mad"):
            inner = _made({"name": table} if isinstance(table, str) else table)
            try:
                made[key] = _subclass(module, str(inner.pop("name", "")), f"{module}:{base}")(**inner)
            except TypeError as error:
                raise ValueError(f"{key}: {error}") from None
    return made


def _subclass(module: str, name: str, base: str) -> Any:
    try:
        members, parent = vars(pkgutil.resolve_name(f"{module}:")), pkgutil.resolve_name(base)
    except (ImportError, ValueError):
        raise ValueError(f"there is no module {module!r}") from None

    def is_wanted(member: object) -> bool:
        return isinstance(member, type) and issubclass(member, parent)

    if not is_wanted(members.get(name)):
        known = ", ".join(key for key, each in members.items() if is_wanted(each))
        raise ValueError(f"{module} has no {parent.__name__} named {name!r}. It has: {known or 'none'}.")
    return members[name]
