"""When a scatter has collapsed, in any direction, against the one that was fitted to the clean rows."""

import numpy as np

from robfw import Floats

LEAST_SHARE = 1e-6
"""A scale below this share of its clean value has imploded."""

_ROUNDING = 16 * np.finfo(np.float64).eps
_RESOLVED = 1e-3  # the most rounding, in clean variances, at which a collapse can still be told


class CleanScatter:
    """A scatter of the clean fit of the rows x."""

    def __init__(self, scatter: Floats, x: Floats) -> None:
        # A variance of tied rows is seldom exactly 0, since their mean is rounded.
        rounding = _ROUNDING * np.quantile(np.abs(x), 0.75, axis=0)
        self._least_variances = np.square(rounding if len(scatter) == x.shape[1] else rounding.min())
        self._whitening: Floats | None = None
        if np.isfinite(scatter).all() and not self._is_rounding(scatter):
            scales = np.sqrt(np.diag(scatter))
            values, axes = np.linalg.eigh(scatter / scales / scales[:, None])
            if values[0] > LEAST_SHARE**2:
                self._whitening = axes / np.sqrt(values) / scales[:, None]

    def share_left(self, scatter: Floats) -> float:
        """The least ratio of a scale in `scatter` to the clean one, over all directions.

        It is 1 if the clean scatter was degenerate already, or if the other is too large to tell.
        """
        if self._whitening is None:
            return 1.0
        with np.errstate(all="ignore"):
            whitened = self._whitening.T @ scatter @ self._whitening
        if self._is_rounding(scatter):
            return 0.0
        if not np.isfinite(whitened).all():
            return 1.0
        least, greatest = np.linalg.eigvalsh(whitened)[[0, -1]]
        if least > (noise := _ROUNDING * abs(greatest)):
            return float(np.sqrt(least))
        return 0.0 if noise < _RESOLVED else 1.0

    def thinnest(self, scatter: Floats) -> tuple[Floats, float]:
        """The direction in which `scatter` has shrunk most, and the most that its scale along it can be."""
        assert self._whitening is not None
        values, axes = np.linalg.eigh(self._whitening.T @ scatter @ self._whitening)
        return self._whitening @ axes[:, 0], float(np.sqrt(max(values[0], _ROUNDING * abs(values[-1]))))

    def _is_rounding(self, scatter: Floats) -> bool:
        return bool((np.diag(scatter) <= self._least_variances).any())


def lie_in_no_hyperplane(rows: Floats, *, intercept: bool = True) -> bool:
    """Whether none holds them all, to within rounding. Without `intercept` it must pass through 0."""
    if len(rows) < rows.shape[1] + intercept or not (sizes := np.abs(rows).max(axis=0)).all():
        return False
    offsets = (rows - intercept * rows[0]) / sizes
    return bool(np.linalg.svd(offsets, compute_uv=False)[-1] > _ROUNDING * np.sqrt(rows.size))
