"""A function of an R package, or a script's `fit`, as an estimator."""

import functools
import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

import robfw
from robfw_builtin.estimators.adapters.coefficients import covariance_in
from robfw_builtin.estimators.adapters.r import calls, wire
from robfw_builtin.estimators.adapters.r.fits import as_fit, warn_if_transposed
from robfw_builtin.estimators.adapters.r.process import server_code
from robfw_builtin.estimators.adapters.r.session import Session, Source, session_of

_SEEDS = 10**8  # tables print eight digits, and a seed that is copied from one must be whole
_BINARY = ("binomial", "quasibinomial")


class R(robfw.Estimator):
    """A function of an R package, or the function `fit` of an R script.

    It understands Mclust, tclust, tkmeans, kmeans, covMcd, any model that has coef, rrcov's scatters and
    principal components, and plain lists. It needs `Rscript`, on the PATH or named by the variable RSCRIPT.
    """

    name = "r"

    function: Annotated[str, AfterValidator(calls.full_name), robfw.Code()] | None = Field(
        default=None, description='a package and a function, such as "tclust::tclust"'
    )
    script: robfw.File | None = Field(
        default=None, description="in place of function, an R file that defines fit(x, ...)"
    )
    params: dict[str, Any] = Field(
        default={}, description="its arguments after the data, by name; they are never code"
    )
    k: int | None = Field(
        default=None, ge=1, description="sets its argument k, G, K, centers or rank., to vary or link"
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"function": "stats::kmeans", "k": 2, "params": {"nstart": 10}}]

    @property
    def problem(self) -> str:  # type: ignore[override]
        declared = self._session().description().problem if self.script else None
        if declared is None:
            is_model = (method := self._method()).form == "formula"
            return (
                "binary_regression" if is_model and self.params.get("family") in _BINARY else method.problem
            )
        if not (isinstance(declared, list) and len(declared) == 1 and isinstance(declared[0], str)):
            raise ValueError('the script\'s problem should be a name, as in problem <- "regression"')
        return declared[0]

    @property
    def accepts(self) -> tuple[str, ...]:  # type: ignore[override]
        takes_weights = self._method().hands_on_weights or "weights" in self._formals()[0]
        return (
            ("columns", "weights") if takes_weights and "weights" not in self._arguments() else ("columns",)
        )

    @property
    def runs_users_code(self) -> bool:
        """If so, a run repeats a probe before it reuses the results."""
        return self.function not in calls.KNOWN

    @field_validator("params")
    @classmethod
    def _check_params(cls, params: dict[str, Any]) -> Any:
        wire.encode(plain := _plain(params))
        return plain

    @model_validator(mode="after")
    def _check_with_r(self) -> Self:
        if (self.function is None) == (self.script is None):
            raise ValueError('give either function, such as "tclust::tclust", or script')
        self._session().refresh()
        self._arguments()
        _ = self.problem
        return self

    def prepare(self) -> None:
        self._session().start()

    def fingerprint(self) -> str:
        """R's end of the bridge counts too, with the versions of R and its packages and any sourced file."""
        session = self._session()
        identity = session.description().identity
        session.close()  # the process that asks has workers to do its fitting
        # With the script, so that the files which one script reads concern no other.
        code = server_code() + (self.script.content if self.script else str(self.function).encode())
        return f"{super().fingerprint()} {hashlib.sha256(code).hexdigest()[:32]} {identity}"

    def fit(
        self, x: robfw.Floats, rng: np.random.Generator, columns: robfw.Columns, weights: Any = None
    ) -> robfw.Fit:
        seed, form, params = int(rng.integers(_SEEDS)), self._method().form, self._arguments()
        factors = calls.factors_in(x, columns) if form == "formula" and params.get("intercept", True) else []
        request = {
            "x": x,
            "seed": seed,
            "form": form,
            "params": params,
            "weights": weights,
            "factors": factors,
        }
        result = self._session().fit(request, functools.partial(sys.audit, "robfw.file", self))
        fit = as_fit(result, x, self.problem, seed)
        if self.function not in calls.KNOWN:
            warn_if_transposed(fit, x)
        return fit

    def sampling_covariance(
        self, x: robfw.Floats, fit: robfw.Fit, weights: Any = None
    ) -> robfw.Covariance | None:
        return covariance_in(fit, "R")

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scale",) if self.problem in ("location", "regression") else ()

    def _method(self) -> calls.Method:
        if known := calls.KNOWN.get(self.function or ""):
            return known
        return calls.MODEL if self.function and self._formals()[0][:1] == ["formula"] else calls.Method()

    def _formals(self) -> list[list[str]]:
        return self._session().description().arguments

    def _arguments(self) -> dict[str, Any]:
        return calls.arguments(self.function or "fit", self._method(), self._formals(), self.params, self.k)

    def _session(self) -> Session:
        if self.script is None:
            return session_of(calls.source_of(self.function or ""))
        place = (self.script.location or Path(self.script.path).expanduser()).absolute()
        text = self.script.text().replace("\r\n", "\n").replace("\r", "\n")
        return session_of(Source(place.name, str(place.parent), script=text))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple | range) else value
