"""How R's functions are called: with which form of the data, and under which names of arguments."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import robfw
from robfw_builtin.estimators.adapters.r.session import Source

_NAME = re.compile(r"([A-Za-z][A-Za-z0-9.]*)::([\w.]+)")
_COUNTS = ("k", "G", "K", "centers", "rank.")  # of clusters or components


class Method(NamedTuple):
    problem: str = "clustering"
    form: str = "matrix"  # or "xy" for carriers and a response, or "formula" for a formula and a data frame
    passes_to: str | None = None  # the function that gets its `...`, and would ignore a misspelt name
    needs_k: bool = False
    hands_on_weights: bool = False  # it takes them, though not by a name of its own


MODEL = Method("regression", "formula")
"""Any function whose first argument is `formula` is called so."""

_SCATTERS = ("Classic", "Mcd", "Mve", "Mest", "MMest", "Mrcd", "Ogk", "Robust", "Sde", "Sest")
_COMPONENTS = ("Classic", "Cov", "Hubert", "Locantore")
KNOWN = {
    "mclust::Mclust": Method(passes_to="mclustBIC"),
    "tclust::tclust": Method(needs_k=True),
    "tclust::tkmeans": Method(needs_k=True),
    "stats::kmeans": Method(needs_k=True),
    "robustbase::covMcd": Method("location"),
    "robustbase::ltsReg": Method("regression", "xy", "ltsReg.default"),
    "robustbase::lmrob": Method("regression", "formula", "lmrob.control"),
    "stats::lm": MODEL._replace(passes_to="lm.fit"),
    "MASS::rlm": MODEL._replace(hands_on_weights=True),
    **dict.fromkeys(("stats::glm", "robustbase::glmrob", "MASS::lqs", "quantreg::rq"), MODEL),
    **{f"rrcov::Cov{each}": Method("location") for each in _SCATTERS},
    **{f"rrcov::Pca{each}": Method("subspace", "matrix", f"Pca{each}.default", True) for each in _COMPONENTS},
    **dict.fromkeys(("rrcov::PcaGrid", "rrcov::PcaProj"), Method("subspace", needs_k=True)),
    "stats::prcomp": Method("subspace", passes_to="prcomp.default", needs_k=True),
}


def full_name(function: str) -> str:
    if _NAME.fullmatch(function):
        return function
    for name in KNOWN:
        if name.endswith(f"::{function}"):
            return name
    raise ValueError('should be a package and a function, like "tclust::tclust". For other code, use script')


def source_of(function: str) -> Source:
    package, name = function.split("::")
    inner = KNOWN.get(function, Method()).passes_to
    return Source(function, package=package, functions=(name, inner) if inner else (name,))


def arguments(
    name: str, method: Method, formals: list[list[str]], params: Mapping[str, Any], k: int | None
) -> dict[str, Any]:
    """What the function gets beside the data. `formals` are its own, and those of `method.passes_to`."""
    if not formals[0]:
        raise ValueError(f"{name} takes no argument, and should take the data as its first")
    is_open = "..." in formals[0] and not method.passes_to
    for_data = {"matrix": formals[0][:1], "xy": ["x", "y"], "formula": ["formula", "data"]}[method.form]
    names = [each for group in formals for each in group if each not in ("...", *for_data)]
    names = list(dict.fromkeys(names + ["intercept"] * (method.form == "formula")))
    given = _with_dotted_names(params, names)
    for key in given:
        if key and key not in names and any(each.startswith(key) for each in for_data):
            raise ValueError(f"params cannot have {key}, which is how {name} gets the data")
        if not key or not (is_open or any(each.startswith(key) for each in names)):  # R takes a prefix too
            raise ValueError(
                f"{name} has no argument {key!r}. It has: {', '.join(names) or 'only the data'}."
            )
    if not isinstance(given.get("intercept", True), bool) and method.problem == "regression":
        raise ValueError("params: intercept should be true or false")
    if name.startswith("tclust::") and "parallel" in given:
        given["parallel"] = False  # its workers would ignore the seed, and a run has workers of its own

    count = next((each for each in _COUNTS if each in names), "k" if is_open else None)
    things = "components" if method.problem == "subspace" else "clusters"
    if k is None:
        if method.needs_k and count not in given:
            raise ValueError(f"k is missing, and {name} needs a number of {things}")
        return given
    if count is None or count in given:
        cause = f"params has {count}" if count else f"{name} takes no number of {things}"
        raise ValueError(f"k cannot be set, since {cause}")
    return given | {count: k}


def factors_in(x: robfw.Floats, columns: robfw.Columns) -> list[robfw.Floats]:
    """The dummies of each factor, from 1, if R's own coding of it gives just those columns back."""
    factors = []
    for kind in dict.fromkeys(each for each in columns.kinds[:-1] if each.startswith("dummy of ")):
        places = np.flatnonzero(np.equal(columns.kinds, kind))
        levels = np.eye(len(places) + 1, len(places), -1)[[0, *range(len(places), 0, -1)]]
        if np.ptp(places) < len(places) and np.array_equal(np.unique(x[:, places], axis=0), levels):
            factors.append((places + 1).astype(np.float64))
    return factors


def _with_dotted_names(params: Mapping[str, Any], names: list[str], prefix: str = "") -> dict[str, Any]:
    """TOML reads `restr.fact = 50` as a table `restr` that holds `fact`."""
    given: dict[str, Any] = {}
    for key, value in params.items():
        name = f"{prefix}{key}"
        inner = (f"{name}.{each}." for each in value) if isinstance(value, Mapping) else ()
        if any(f"{known}.".startswith(each) for each in inner for known in names):
            given |= _with_dotted_names(value, names, f"{name}.")
        else:
            given[name] = value
    return given
