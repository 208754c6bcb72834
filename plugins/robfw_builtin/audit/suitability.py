"""Whether what a Normal mixture calls outliers are that, or the sign of shapes that it does not suit."""

import numpy as np

from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.outliers import crowd_at_limit
from robfw_builtin.audit.phrases import share

_MOST = 0.5  # outliers are the exception, so they cannot be more of the rows than this
_PLENTY = 0.25  # so many outliers must look like a background of noise
_TAIL = 0.1  # so many must at least not look like the clusters' own tails
_LEAST_TAIL = 10  # rows: fewer have no shape to judge
_CLUMPED = 1 / 3  # the share of a background in tight groups, which chance does not come near
_FLANK = 0.1  # the share of a background that lies on each side of the clusters, in every column


def is_mostly_outliers(found: Clustering) -> bool:
    return bool(found.is_outlier.mean() > _MOST)


def objection_to(found: Clustering) -> str:
    """Why this mixture does not suit its rows, or nothing if it does."""
    if is_mostly_outliers(found):
        return _claim(found)
    loose, flagged, n = found.is_outlier.copy(), found.is_outlier.sum(), len(found.x)
    for rows in found.groups:
        loose[rows] = False
    if flagged > _PLENTY * n and loose.sum() < (1 - _CLUMPED) * flagged:
        return f"{_claim(found)}, though they lie in groups"
    if loose.sum() <= max(_TAIL * n, _LEAST_TAIL) or _surround(found, loose):
        return ""
    is_tail = crowd_at_limit((found.distances - found.limits[found.nearest])[loose])
    return f"{_claim(found)}, though they are only a long tail" if is_tail else ""


def missed_cluster(found: Clustering) -> str:
    """Why this mixture may lack a cluster, if it may. That is an objection once another method finds one."""
    if found.is_outlier.mean() > _PLENTY and not _surround(found, found.is_outlier):
        return f"{_claim(found)}, though they lie to one side, as a cluster would"
    outdoing = found.evidence.outdoing() if found.k == 1 else None
    return outdoing.fault if outdoing else ""


def _claim(found: Clustering) -> str:
    return f"it would call {share(found.is_outlier.mean())} of the rows outliers"


def _surround(found: Clustering, rows: np.ndarray) -> bool:
    low, high = np.quantile(found.unrounded[rows], [_FLANK, 1 - _FLANK], axis=0)
    middle = np.median(found.unrounded[~found.is_outlier], axis=0)
    return bool(((low <= middle) & (middle <= high)).all())
