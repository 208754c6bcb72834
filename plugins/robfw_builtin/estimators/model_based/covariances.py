"""The structures that the scatters of a mixture's components can have."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

Covariance: TypeAlias = Literal["full", "tied", "diagonal", "tied_diagonal", "spherical"]

AUTO: tuple[Covariance, ...] = ("spherical", "diagonal", "tied", "full")
# A sphere is one only in the columns' present units, so the default does without it.
UNIT_FREE: tuple[Covariance, ...] = ("tied_diagonal", "diagonal", "tied", "full")

ROWS_PER_COMPONENT = 5  # the fewest, on average, where spikes on single rows must not win
_ROWS_PER_PARAMETER = 5  # the usual rule of thumb for a sample that supports its model
_SPARE_ROWS = 8  # beyond the p at which a correlation matrix is singular


def is_tied(covariance: Covariance) -> bool:
    return covariance in ("tied", "tied_diagonal")


def scatter_parameters(covariance: Covariance, k: int, p: int) -> int:
    each = p * (p + 1) // 2 if covariance in ("full", "tied") else 1 if covariance == "spherical" else p
    return each if is_tied(covariance) else k * each


def _rows_needed(covariance: Covariance, k: int, p: int) -> int:
    """With fewer, some scatter is singular however the rows are shared out."""
    beside_center = p if covariance in ("full", "tied") else 1
    return k + (beside_center if is_tied(covariance) else k * beside_center)


def rows_to_trust(covariance: Covariance, p: int) -> float:
    """With fewer rows, correlations can be fitted so closely that a spurious maximum wins a comparison."""
    return p + max(_SPARE_ROWS, p / 2) if p > 1 and covariance in ("full", "tied") else 0


def trusted(covariances: Iterable[Covariance], n: int, p: int) -> tuple[Covariance, ...]:
    return tuple(each for each in covariances if n > rows_to_trust(each, p))


def most_to_choose(covariance: Covariance, n: int) -> int:
    """The largest k for a criterion. Unless scatters are free, a spike on every row can pay its price."""
    return n if covariance == "full" else max(2, n // ROWS_PER_COMPONENT)


def are_ample(n: int, k: int, p: int, covariance: Covariance = "full") -> bool:
    """Whether n rows are so many that k such scatters will not have a spurious maximum for their best."""
    return p == 1 or n >= _ROWS_PER_PARAMETER * (k * (1 + p) + scatter_parameters(covariance, k, p))


def shortage(n: int, k: int | str, p: int, asked: Covariance, fitted: Covariance) -> str | None:
    """A warning if n rows cannot support the k covariances that were asked for."""
    if isinstance(k, str) or n >= (needed := _rows_needed(asked, k, p)):
        return None
    outcome = "the bounds on the scales decide them" if fitted == asked else f"they were made {fitted}"
    return (
        f"too few rows: k = {k} {asked} covariances in {p} columns need {needed} and have {n}, so {outcome}"
    )
