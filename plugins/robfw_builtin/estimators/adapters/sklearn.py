"""A scikit-learn clusterer, mixture, linear regressor or covariance estimator, as an estimator."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.estimators.adapters import fits
from robfw_builtin.estimators.adapters.models import (
    are_known_steps,
    class_named,
    holds_no_code,
    is_known_class,
    is_model,
    made,
    problem_of_class,
    tables_in,
)

_CLUSTER_COUNTS = ("n_clusters", "n_components")
_FITS = {"clustering": fits.clustering, "location": fits.location, "regression": fits.regression}


class Sklearn(robfw.Estimator):
    """A scikit-learn clusterer, mixture, linear regressor or covariance estimator, by its dotted name.

    It needs the extra `sklearn`.
    """

    name = "sklearn"

    estimator: Annotated[str, robfw.Code(unless=is_known_class)] = Field(
        description='the class, such as "sklearn.cluster.KMeans"'
    )
    params: Annotated[dict[str, Any], robfw.Code(unless=holds_no_code)] = Field(
        default={}, description="its parameters; one that is a model is a table of estimator and params"
    )
    k: int | None = Field(default=None, ge=1, description="sets n_clusters or n_components, to vary or link")
    steps: Annotated[tuple[str | dict[str, Any], ...], robfw.Code(unless=are_known_steps)] = Field(
        default=(), description="transformers to go before it in a pipeline, as names or such tables"
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"estimator": "sklearn.cluster.AgglomerativeClustering", "params": {"linkage": "average"}}]

    @property
    def problem(self) -> str:  # type: ignore[override]
        return problem_of_class(self.estimator)

    @property
    def runs_users_code(self) -> bool:
        """Whether a class is not scikit-learn's own, so that a run probes it before reusing its results."""
        return bool(self._other_modules())

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.problem == "location" and self.steps:
            raise ValueError("steps would leave a covariance estimator's result in other coordinates")
        if not all(is_model(step) and hasattr(made(step, 0), "transform") for step in self._tables()[:-1]):
            raise ValueError("each of steps should be a transformer's name, or its estimator and params")
        whole = self._model(0)
        for model in whole, *whole.get_params().values():
            if hasattr(model, "_parameter_constraints"):  # scikit-learn itself checks values only in `fit`
                model._validate_params()
        return self

    def fingerprint(self) -> str:
        """The classes' libraries count too: scikit-learn by its version, and any other by its code."""
        own = [robfw.module_fingerprint(each) for each in self._other_modules()]
        return f"{super().fingerprint()} {sys.modules['sklearn'].__version__} {' '.join(own)}"

    def check_shape(self, rows: int, columns: int) -> None:
        if self.problem == "regression" and columns < 2:
            raise ValueError("a regressor needs a carrier beside the response, and the data have one column")

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        self.check_shape(*x.shape)
        return _FITS[self.problem](self._model(int(rng.integers(2**32))), x)

    def has_scale_floor(self) -> bool:
        return bool(self._model(0).get_params(deep=False).get("reg_covar"))

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scale",) if self.problem == "regression" else ()

    def _other_modules(self) -> list[str]:
        names = (each["estimator"] for table in self._tables() for each in tables_in(table))
        modules = (class_named(name).__module__ for name in names)
        return [each for each in modules if each.partition(".")[0] != "sklearn"]

    def _tables(self) -> list[Mapping[str, Any]]:
        steps = [{"estimator": step} if isinstance(step, str) else step for step in self.steps]
        return [*steps, {"estimator": self.estimator, "params": self.params}]

    def _model(self, seed: int) -> Any:
        *steps, model = (made(table, seed) for table in self._tables())
        if self.k is not None:
            setting = next((name for name in _CLUSTER_COUNTS if name in model.get_params(deep=False)), None)
            if setting is None or setting in self.params:
                problem = (
                    f"params has {setting}" if setting else f"{self.estimator} takes no number of clusters"
                )
                raise ValueError(f"k cannot be set, since {problem}")
            model.set_params(**{setting: self.k})
        if not steps:
            return model
        from sklearn.pipeline import make_pipeline

        return make_pipeline(*steps, model)
