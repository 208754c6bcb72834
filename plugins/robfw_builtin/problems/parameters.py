"""Parameters by name, such as `center[1,0]`, and their clusters' numbers."""

import functools
import re
from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

import robfw

Value = TypeVar("Value")

_STEMS = {"centers": "center", "scatters": "scatter", "weights": "weight"}
_OF_CLUSTERS = (*_STEMS.values(), "df", "bad_share", "inflation")  # the last three are a mixture's extras
_INDEXED = re.compile(r"(\w+)\[(\d+)(.*)\]")


def stem_of(name: str) -> str:
    """What a parameter's entries are stored as, such as `center` for `centers`."""
    return _STEMS.get(name, name)


def entries(parameters: Mapping[str, ArrayLike], prefix: str = "") -> dict[str, float]:
    """Each number under the name that is stored: `scale`, `slope[0]`, `center[1,0]` and so on."""
    values: dict[str, float] = {}
    for name, given in parameters.items():
        array = np.asarray(given, np.float64)
        names, places = _layout(name, array.shape, prefix)
        values.update(zip(names, array.take(places).tolist(), strict=True))
    return values


@functools.lru_cache(maxsize=256)
def _layout(name: str, shape: tuple[int, ...], prefix: str) -> tuple[list[str], robfw.Ints]:
    """The names of a parameter's entries, and their flat indices. A scatter has only its upper triangle."""
    places = {
        prefix + stem_of(name) + (f"[{','.join(map(str, index))}]" if index else ""): place
        for place, index in enumerate(np.ndindex(shape))
        if name != "scatters" or len(index) != 3 or index[1] <= index[2]
    }
    return list(places), np.array(list(places.values()), np.int64)


def named_parameters(fit: robfw.Fit) -> dict[str, float]:
    """The entries of a fit's parameters and its radius, with its own labels as cluster numbers."""
    return ({} if fit.radius is None else {"radius": fit.radius}) | entries(fit.parameters)


def names_of_interest(problem: robfw.Problem, fit: robfw.Fit) -> list[str]:
    """The entries of the parameters of interest. There are none unless the fit has all of those."""
    parameters = fit.parameters
    wanted = problem.of_interest(parameters)
    if not all(name in parameters for name in wanted):
        return []
    return list(entries({name: parameters[name] for name in wanted}))


def require_of_interest(problem: robfw.Problem, fit: robfw.Fit) -> list[str]:
    """The same, for a measure that is skipped without them."""
    if names := names_of_interest(problem, fit):
        return names
    wanted = problem.of_interest(fit.parameters)
    lacking = [name for name in wanted if name not in fit.parameters] or wanted or ["parameters of interest"]
    raise robfw.NotApplicable(
        f"the fit has no {' or '.join(lacking)}, and the estimator's problem is {problem.name}"
    )


def cluster_stems(fit: robfw.Fit) -> list[str]:
    """The stems of a clustering's entries whose first index is a cluster."""
    further = {name: array for name, array in fit.parameters.items() if array.ndim and name not in _STEMS}
    for name, array in further.items():
        if len(array) != fit.k:
            raise robfw.InputError(
                f"a clustering's parameter is one number, or has an entry for each cluster. {name} has "
                f"{len(array)} for {fit.k} clusters. Does the estimator have another problem to declare?"
            )
    return [*_OF_CLUSTERS, *further]


def renamed(name: str, numbers: Mapping[int, int], stems: Collection[str]) -> str:
    match = _INDEXED.fullmatch(name)
    return f"{match[1]}[{numbers[int(match[2])]}{match[3]}]" if match and match[1] in stems else name


def renumbered(
    values: Mapping[str, Value], numbers: Mapping[int, int], stems: Collection[str]
) -> dict[str, Value]:
    return {renamed(name, numbers, stems): value for name, value in values.items()}


def as_fit(values: Mapping[str, float], like: robfw.Fit) -> robfw.Fit:
    """A fit with these centres and scatters, for matching. Any that are not named are those of `like`."""
    own = named_parameters(like) | dict(values)
    centers = scatters = None
    if like.centers is not None:
        centers = np.reshape(
            [own[f"center[{j},{d}]"] for j, d in np.ndindex(like.centers.shape)], like.centers.shape
        )
    if like.scatters is not None:
        values_in_order = [
            own[f"scatter[{j},{min(d, e)},{max(d, e)}]"] for j, d, e in np.ndindex(like.scatters.shape)
        ]
        scatters = np.reshape(values_in_order, like.scatters.shape)
    return robfw.Fit(labels=like.labels, centers=centers, scatters=scatters)
