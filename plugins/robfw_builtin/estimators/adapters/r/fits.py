"""Reading a plain list from R as a `Fit`."""

import functools
import warnings
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.adapters.coefficients import ModelFit
from robfw_builtin.estimators.adapters.r.session import RWarning

_SYNONYMS = {"cluster": "labels", "classification": "labels", "cov": "scatters", "slopes": "slope"}
_NUMBERS = ("objective", "radius", "converged")
_ARRAYS = (
    *("labels", "centers", "center", "scatters", "weights", "memberships"),
    *("intercept", "slope", "scale", "vcov", "basis", "eigenvalues"),
)
_TABLES = ("parameters", "standard_errors", "extras")
_TELLS_PROBLEM = {"center": "location", "intercept": "regression", "slope": "regression", "basis": "subspace"}
_REGRESSIONS = ("regression", "binary_regression")
_TRANSPOSED = 0.5  # centres look transposed if that would bring the rows this much nearer to them


def as_fit(result: dict[str, Any], x: Floats, problem: str, seed: int) -> robfw.Fit:
    """R counts clusters from 1, has 0 for noise, and has the cluster last in an array of scatters."""
    given = {_SYNONYMS.get(name, name): value for name, value in result.items() if value is not None}
    _require_problem(given, problem)
    p, link = x.shape[1], given.pop("link") if isinstance(given.get("link"), list) else ["identity"]
    if "scatters" in given and isinstance(each := given["scatters"], dict | list) and each:
        matrices = each.values() if isinstance(each, dict) else each
        given["scatters"] = np.dstack([_array("scatters", matrix) for matrix in matrices])
    arrays = {name: _array(name, given.pop(name)) for name in _ARRAYS if name in given}
    numbers: dict[str, Any] = {name: _number(name, given.pop(name)) for name in _NUMBERS if name in given}
    parameters, errors, extras = (_table(name, given.pop(name, {})) for name in _TABLES)

    parameters = {name: _unwrapped(_array(name, value)) for name, value in parameters.items()}
    if "intercept" in arrays:
        parameters["intercept"] = _number("intercept", arrays["intercept"])
    if "scale" in arrays:
        parameters["scale"] = (
            arrays["scale"] if problem != "regression" else _number("scale", arrays["scale"])
        )
    if (slope := arrays.get("slope")) is not None:
        if problem in _REGRESSIONS and slope.size != p - 1:
            raise ValueError(f"R returned {slope.size} slopes for {p - 1} carriers")
        parameters["slope"] = slope.ravel() if problem in _REGRESSIONS else _unwrapped(slope)
    if (basis := arrays.get("basis")) is not None:
        parameters["basis"] = _rows("basis", basis, p)
    if "eigenvalues" in arrays:
        parameters["eigenvalues"] = arrays["eigenvalues"].ravel()

    extras = {name: _number(name, value) for name, value in extras.items()}
    extras |= {name: given.pop(name).item() for name in list(given) if name and _is_number(given[name])}
    if given:
        known = ", ".join((*_ARRAYS, *_NUMBERS, *_TABLES))
        message = f"robfw left out {', '.join(map(repr, given))}. It reads single numbers, and {known}."
        warnings.warn(message, RWarning, stacklevel=2)

    centers = arrays.get("centers", arrays.get("center"))
    fit: dict[str, Any] = dict(
        labels=_labels(arrays["labels"]) if "labels" in arrays else None,
        centers=None if centers is None else _rows("centers", centers, p),
        scatters=_scatters(arrays["scatters"], p) if "scatters" in arrays else None,
        weights=arrays["weights"].ravel() if "weights" in arrays else None,
        memberships=arrays.get("memberships"),
        parameters=parameters,
        extras=extras | {"seed": seed},
        **numbers,
    )
    if "vcov" in arrays:
        inverse = None if link == ["identity"] else functools.partial(_inverse_link, *link)
        return ModelFit(arrays["vcov"], mean_response=inverse, **fit)
    shapes = {name: np.shape(each) for name, each in {**parameters, "centers": fit["centers"]}.items()}
    errors = {_SYNONYMS.get(name, name): _array(name, each) for name, each in errors.items()}
    errors = {name: each.reshape(shapes.get(name, -1)) for name, each in errors.items()}
    return robfw.Fit(standard_errors=errors, **fit)


def warn_if_transposed(fit: robfw.Fit, x: Floats) -> None:
    """With as many clusters as columns, the shape cannot tell."""
    centers, labels = fit.centers, fit.labels
    if centers is None or labels is None or len(labels) != len(x) or centers.shape != (x.shape[1],) * 2:
        return
    if (kept := labels >= 0).any():
        given, transposed = (np.abs(x[kept] - each[labels[kept]]).sum() for each in (centers, centers.T))
        if transposed < _TRANSPOSED * given:
            message = "centers should have a row for each cluster, and look transposed. Return t(centers)."
            warnings.warn(message, RWarning, stacklevel=2)


def _inverse_link(name: str, linear: Floats) -> Floats:
    """Those of R's `make.link`. Any other gives NaN."""
    from scipy import special

    inverses: dict[str, Any] = {
        "log": np.exp,
        "logit": special.expit,
        "probit": special.ndtr,
        "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
        "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
        "sqrt": np.square,
        "inverse": np.reciprocal,
        "1/mu^2": lambda eta: eta**-0.5,
    }
    return np.asarray(inverses[name](linear) if name in inverses else linear * np.nan)


def _require_problem(given: dict[str, Any], problem: str) -> None:
    for name, told in _TELLS_PROBLEM.items():
        if name in given and told != problem and problem in ("clustering", "location", "regression"):
            raise ValueError(
                f"R returned a fit of {told}, and the problem is {problem}. Use a script with the line "
                f'problem <- "{told}"'
            )


def _labels(labels: Floats) -> Ints:
    labels = labels.ravel()
    if (labels < 0).any() and (labels == 0).any():
        raise ValueError("R returned labels of both 0 and below. Count clusters from 1, with 0 for noise.")
    if not (np.isnan(labels) | (np.abs(labels) < 2**31) & (labels == np.floor(labels))).all():
        raise ValueError("R returned labels that are not whole numbers")
    return np.where(labels > 0, labels - 1, -1).astype(np.int64)


def _rows(name: str, rows: Floats, p: int) -> Floats:
    if rows.ndim == 1 and p in (1, len(rows)):
        return rows.reshape(-1, p)
    if rows.ndim != 2 or rows.shape[1] != p:
        raise ValueError(f"R returned {name} of {_size(rows)}. That should be k x {p}, a row for each.")
    return rows


def _scatters(scatters: Floats, p: int) -> Floats:
    if p == 1:
        return scatters.reshape(-1, 1, 1)
    if scatters.ndim > 3 or scatters.shape[:2] != (p, p):
        raise ValueError(f"R returned scatters of {_size(scatters)}. They should be {p} x {p} x k.")
    return np.moveaxis(scatters.reshape(p, p, -1), 2, 0)


def _size(array: Floats) -> str:
    return f"size {' x '.join(map(str, array.shape))}"


def _array(name: str, value: Any) -> Floats:
    if not isinstance(value, np.ndarray):
        raise ValueError(f"in R's result, {name} should hold numbers")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size == 1


def _number(name: str, value: Any) -> float:
    if not _is_number(value):
        raise ValueError(f"in R's result, {name} should be one number")
    return float(value.item())


def _unwrapped(array: Floats) -> Floats:
    """R has no scalars."""
    return array.reshape(()) if array.shape == (1,) else array


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | list) or (isinstance(value, list) and value):
        raise ValueError(f"in R's result, {name} should be a named list")
    return {key: each for key, each in dict(value).items() if each is not None}
