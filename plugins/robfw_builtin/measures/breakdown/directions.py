"""Finding where gross outliers do most harm, for a problem that does not say.

In a bounded space no direction may do harm but one. An outlier turns a principal axis towards itself, and
that is breakdown only at a right angle, to six digits. So likely directions are tried, and the best refined.
"""

import functools
import math
import warnings
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats

_GROSS = 1e100  # how far out the searches put their rows by default
_STEEP = 1e-30  # the other columns' share in a direction that is far in all, and much farther in one
_MOST_COLUMNS = 20  # that get directions of their own, so that wide data cost a bounded number of fits
_MOST_LEVERS = 3  # columns, since each of their directions costs a fit at every count
_ARCS = 3  # from the best direction, along which to refine it
_GOLDEN = (math.sqrt(5) - 1) / 2
_FLAT = 0.01  # of the damage: if two steps running change it by less, the arc has no pole
_FINEST = 1e-15  # of an angle


def names_directions(problem: robfw.Problem) -> bool:
    return type(problem).outlying_directions is not robfw.Problem.outlying_directions


def likely_directions(x: Floats, fit: robfw.Fit) -> list[Floats]:
    """At right angles to the fit's vectors, along the rows' principal axes, and along each column."""
    if (columns := x.shape[1]) == 1:
        return [-np.ones(1)]
    offsets, found = x - x.mean(axis=0), []
    for each in fit.parameters.values():
        for vectors in (np.atleast_2d(each), each.T) if each.ndim == 2 else (np.atleast_2d(each),):
            if vectors.ndim == 2 and vectors.shape[1] == columns and len(vectors):
                found.append(np.linalg.svd(vectors)[2][-1])
    principal = np.linalg.svd(offsets, full_matrices=False)[2][::-1]
    axes, radii = np.eye(columns)[::-1][:_MOST_COLUMNS], np.abs(offsets).max(axis=0)
    steep = (axes + _STEEP) * np.where(radii > 0, radii, 1.0)
    signs = np.where(principal[:_ARCS] < 0, -radii, radii)  # all that a correlation sees of a far row
    directions = [*found, *principal[:_MOST_COLUMNS], *axes, *steep, *signs]
    return [each / math.hypot(*each) for each in directions if each.any()]


def possible_directions(x: Floats, columns: robfw.Columns) -> list[Floats]:
    """If some columns hold only 0 and 1: along each of the others, with the last column at either end.

    A problem's own directions may lead nowhere once its rows are made possible ones.
    """
    if not columns.bounded.any():
        return []
    axes, radii = np.eye(len(columns)), np.ptp(x, axis=0)
    free = np.flatnonzero(~columns.bounded[:-1] & (radii[:-1] > 0))[:_MOST_LEVERS]
    rise = axes[-1] * (radii[-1] or 1.0)
    lever = 1.0 if columns.bounded[-1] else _STEEP
    found = [axes[d] * radii[d] * lever + sign * rise for d in free for sign in (1, -1)]
    return found + ([] if columns.bounded[-1] else [rise])


def worst_direction(
    damage: Callable[[Floats], float], directions: list[Floats], x: Floats
) -> tuple[Floats, float]:
    """The first direction from x whose damage is infinite, or else the most damaging, with its damage."""
    tried = []
    with warnings.catch_warnings(action="ignore"):  # of rows that the user never sees
        for direction in directions:
            tried.append((direction, damage(direction)))
            if tried[-1][1] == math.inf:
                return tried[-1]
        best, *others = sorted(tried, key=lambda pair: -pair[1])
        start = best[0]
        across = [each - (each @ start) * start for each, _ in others]
        for heading in [each for each in across if each @ each > _FLAT][:_ARCS]:
            if best[1] < math.inf:
                arc = functools.partial(_turned, best[0], heading / math.hypot(*heading))
                best = max(best, _peak(damage, arc, best[1]), key=lambda pair: pair[1])
        if others and best[1] < math.inf and best[1] > (1 + _FLAT) * max(others[-1][1], 0):
            best = max(best, _with_one_near_cell(damage, x), key=lambda pair: pair[1])
    return best


def _with_one_near_cell(damage: Callable[[Floats], float], x: Floats) -> tuple[Floats, float]:
    """The worst row that is gross in all columns but one.

    A method that scales its columns sees only the signs of gross cells. So signs are turned while that does
    more harm, and then each cell in turn goes from one sign to the other, through moderate values.
    """
    sizes = np.hypot.reduce(x - np.median(x, axis=0), axis=0)
    if not (columns := np.flatnonzero(sizes)[:_MOST_COLUMNS].tolist())[1:]:
        return sizes, -math.inf
    corner = sizes / math.hypot(*sizes)
    best = corner, damage(corner)
    for column in columns * 2:
        corner = np.where(np.arange(len(sizes)) == column, -best[0], best[0])
        best = max(best, (corner, damage(corner)), key=lambda pair: pair[1])

    def edge(corner: Floats, column: int, angle: float) -> Floats:
        others = np.where(np.arange(len(sizes)) == column, 0.0, corner)
        others /= math.hypot(*others)
        others[column] = math.tan(2 * angle) * sizes[column] / _GROSS
        return others

    for path in [functools.partial(edge, best[0], column) for column in columns]:
        if best[1] < math.inf:
            best = max(best, _peak(damage, path, damage(path(0.0))), key=lambda pair: pair[1])
    return best


def _turned(start: Floats, heading: Floats, angle: float) -> Floats:
    turned = math.cos(angle) * start + math.sin(angle) * heading
    return np.asarray(turned / math.hypot(*turned))


def _peak(
    damage: Callable[[Floats], float], at: Callable[[float], Floats], height: float
) -> tuple[Floats, float]:
    """Golden section, on a path of directions for angles of up to 45 degrees each way. `height` is at 0."""
    ends, peak, flat_steps = [-math.pi / 4, math.pi / 4], 0.0, 0
    while height < math.inf and flat_steps < 2 and ends[1] - ends[0] > _FINEST:
        side = int(ends[1] - peak > peak - ends[0])
        angle = peak + (1 - _GOLDEN) * (ends[side] - peak)
        found = damage(at(angle))
        flat_steps = flat_steps + 1 if abs(found - height) <= _FLAT * abs(height) else 0
        if found > height:
            ends[1 - side], peak, height = peak, angle, found
        else:
            ends[side] = angle
    return at(peak), height
