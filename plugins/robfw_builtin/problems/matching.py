"""Matching the clusters of one fit with those of another, one to one."""

import numpy as np

import robfw


def squared_distances(first: robfw.Floats, second: robfw.Floats) -> robfw.Floats:
    with np.errstate(over="ignore"):
        squares = np.square(first[:, None] - second[None]).sum(axis=2)
    return np.asarray(np.minimum(squares, 1e306))


def matching_costs(centers: robfw.Floats, reference: robfw.Floats) -> robfw.Floats:
    """Like squared distance nearby, and logarithmic far away.

    Plain squares would let a centre that has gone to an outlier push a sound one off its own cluster.
    """
    apart = squared_distances(reference, reference)
    nearby = apart[apart > 0].min(initial=np.inf) / 4
    costs = squared_distances(centers, reference)
    return np.log(costs + nearby) if 0 < nearby < np.inf else costs


def match_centers(centers: robfw.Floats, reference: robfw.Floats) -> robfw.Ints:
    """Match two sets of centres one to one, at the least total of `matching_costs`.

    Parameters
    ----------
    centers, reference
        Arrays of shape (k, p) and (m, p).

    Returns
    -------
    For each centre, the index of its partner in `reference`, or -1 if there are too few.
    """
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(matching_costs(centers, reference))
    partners = np.full(len(centers), -1)
    partners[rows] = columns
    return partners


def partners(own: robfw.Floats, reference: robfw.Floats, columns: int) -> robfw.Ints:
    """For each cluster, its partner in `reference`, or -1. Both are `places` in data with these columns."""
    return match_centers(*in_like_units(own, reference, columns))


def assigned_labels(fit: robfw.Fit, x: robfw.Floats) -> robfw.Ints:
    """The labels of a fit of x. Without any, a row goes with its nearest centre, if there is one."""
    if fit.labels is not None:
        return fit.labels
    if fit.centers is None or not len(fit.centers):
        return np.zeros(len(x), dtype=np.int64)
    return np.asarray(squared_distances(x, fit.centers).argmin(axis=1))


def places(fit: robfw.Fit, x: robfw.Floats) -> robfw.Floats:
    """What the clusters of a fit of x are matched by. Their medians stand in for centres that it lacks."""
    centers = fit.centers
    if centers is None:
        if np.isnan(x).any():  # a missing cell stands at its column's median
            x = np.where(np.isnan(x).all(axis=0), 0.0, x)
            x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
        members = [x[:0] if fit.labels is None else x[fit.labels == label] for label in fit.components]
        centers = np.reshape(
            [np.median(rows if len(rows) else x, axis=0) for rows in members], (-1, x.shape[1])
        )
    return places_of(centers, fit.scatters)


def places_of(centers: robfw.Floats, scatters: robfw.Floats | None) -> robfw.Floats:
    """Each cluster's centre and then its scales, if any, which tell apart those that share a centre."""
    if scatters is None:
        return centers
    return np.column_stack([centers, np.sqrt(np.abs(np.diagonal(scatters, axis1=1, axis2=2)))])


def in_like_units(
    own: robfw.Floats, reference: robfw.Floats, columns: int
) -> tuple[robfw.Floats, robfw.Floats]:
    """Both over the clusters' scales, if known, so that a column in large units does not decide alone."""
    width, units = min(own.shape[1], reference.shape[1]), np.ones(2 * columns)
    scaled = reference if reference.shape[1] > columns and len(reference) else own
    if scaled.shape[1] > columns and len(scaled) and (scales := scaled[:, columns:].min(axis=0)).all():
        units = np.tile(scales / scales.min(), 2)
    return own[:, :width] / units[:width], reference[:, :width] / units[:width]
