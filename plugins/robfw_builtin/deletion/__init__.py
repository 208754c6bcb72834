"""How few rows overturn a conclusion: a search for any estimator, and a proof for least squares."""

from robfw_builtin.deletion.fewest import Deletion, Path, fewest_deletions
from robfw_builtin.deletion.normal import NormalCounts, normal_counts
from robfw_builtin.deletion.question import Conclusion

__all__ = ["Conclusion", "Deletion", "NormalCounts", "Path", "fewest_deletions", "normal_counts"]
