"""Parameters by name, such as `center[1,0]`, and their clusters' numbers."""

import re
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

import robfw

Value = TypeVar("Value")

_OF_CLUSTER = re.compile(r"(center|scatter|weight|df|bad_share|inflation)\[(\d+)(.*)\]")


def named_parameters(fit: robfw.Fit) -> dict[str, float]:
    """A fit's parameters under the names that are stored, with its own labels as cluster numbers."""
    values = {} if fit.radius is None else {"radius": fit.radius}
    for name, array in ("center", fit.centers), ("scatter", fit.scatters), ("weight", fit.weights):
        for index, value in () if array is None else np.ndenumerate(array):
            if name != "scatter" or index[1] <= index[2]:
                values[f"{name}[{','.join(map(str, index))}]"] = float(value)
    return values


def renamed(name: str, numbers: Mapping[int, int]) -> str:
    match = _OF_CLUSTER.fullmatch(name)
    return f"{match[1]}[{numbers[int(match[2])]}{match[3]}]" if match else name


def renumbered(values: Mapping[str, Value], numbers: Mapping[int, int]) -> dict[str, Value]:
    return {renamed(name, numbers): value for name, value in values.items()}


def as_fit(values: Mapping[str, float], like: robfw.Fit) -> robfw.Fit:
    """A fit with these centres and scatters, for matching. Any that are not named are those of `like`."""
    own = named_parameters(like) | dict(values)
    centers = scatters = None
    if like.centers is not None:
        centers = np.reshape(
            [own[f"center[{j},{d}]"] for j, d in np.ndindex(like.centers.shape)], like.centers.shape
        )
    if like.scatters is not None:
        entries = [
            own[f"scatter[{j},{min(d, e)},{max(d, e)}]"] for j, d, e in np.ndindex(like.scatters.shape)
        ]
        scatters = np.reshape(entries, like.scatters.shape)
    return robfw.Fit(labels=like.labels, centers=centers, scatters=scatters)


def is_center(name: str) -> bool:
    return name.startswith("center[")
