"""The breakdown that a trimming method cannot avoid."""

import bisect

import robfw
from robfw_builtin.settings import kept_count


def require_lost_clusters_to_count(criterion: str) -> None:
    """Outliers that take r clusters dissolve r clean ones. These may be trimmed, and need not merge."""
    if criterion not in ("parameter", "classification", "classification_or_merging"):
        raise robfw.NotApplicable(f"no theorem on gross outliers covers the criterion {criterion!r}")


def trimming_bounds(
    question: robfw.BreakdownQuestion, k: int, alpha: float, *, dragged: bool
) -> robfw.Bounds:
    """Every far-flung outlier beyond those that can be trimmed takes one of the k clusters for itself.

    The last cluster has to share. It goes too only if one outlier can drag it away, as it does a mean.
    """
    require_lost_clusters_to_count(question.criterion)
    n, needed = len(question.x), k - question.left
    if question.left == 0 and not (dragged and question.criterion == "parameter"):
        raise robfw.NotApplicable("the trimming count gives no bound on the last cluster")
    if question.mode == "replace":
        count = n - kept_count(n, alpha) + needed
        if count > n:
            raise robfw.NotApplicable("too few rows are kept for the trimming count to give a bound")
    else:
        enough = int((n + needed) / (1 - alpha)) + 1
        count = bisect.bisect_left(range(enough), n + needed, key=lambda g: kept_count(n + g, alpha))
    return robfw.Bounds(upper=robfw.Bound(count, "the trimming count"))
