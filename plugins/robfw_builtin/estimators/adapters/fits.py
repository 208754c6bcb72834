"""Fitting a scikit-learn model of each kind, and reading the result as a `Fit`."""

from typing import Any

import numpy as np

import robfw
from robfw import Floats

_CENTERS = ("cluster_centers_", "centroids_", "medoids_")
_LINEAR = 1e-6  # how closely a hyperplane must give a regressor's predictions, relative to their range
_ROUNDING = 1e-13  # of the terms of a prediction


def clustering(model: Any, x: Floats) -> robfw.Fit:
    """A pipeline gives only labels, since its centres are in other coordinates."""
    labels = np.maximum(model.fit_predict(x.copy()), -1)
    # A component that has no rows is no cluster. Bayesian mixtures leave their spare ones so by design.
    used = np.unique(labels[labels >= 0])
    labels = np.where(labels < 0, -1, np.searchsorted(used, labels))
    if hasattr(model, "means_") and hasattr(model, "covariance_type"):
        weights, memberships = model.weights_[used], model.predict_proba(x)[:, used]
        return robfw.Fit(
            labels=labels,
            centers=model.means_[used],
            scatters=_full_covariances(model)[used],
            weights=weights / weights.sum(),  # any shortfall would be taken for noise
            memberships=memberships / memberships.sum(axis=1, keepdims=True),
            objective=model.score_samples(x).sum(),
            converged=model.converged_,
        )
    centers = next((getattr(model, name) for name in _CENTERS if hasattr(model, name)), None)
    return robfw.Fit(
        labels=labels,
        centers=np.asarray(centers)[used] if centers is not None and len(used) else None,
        objective=model.inertia_ / len(x) if hasattr(model, "inertia_") else None,
    )


def location(model: Any, x: Floats) -> robfw.Fit:
    model.fit(x.copy())
    kept = model.predict(x) > 0 if hasattr(model, "predict") else getattr(model, "support_", None)
    return robfw.Fit(
        labels=_labels(kept),
        centers=None if getattr(model, "assume_centered", False) else [model.location_],
        scatters=[model.covariance_],
    )


def regression(model: Any, x: Floats) -> robfw.Fit:
    carriers = x[:, :-1]
    model.fit(carriers.copy(), x[:, -1].copy())
    last = model[-1] if hasattr(model, "steps") else model
    intercept, slopes = _coefficients(model, carriers)
    parameters: dict[str, Any] = {"intercept": intercept, "slope": slopes}
    switches = (each for key, each in model.get_params().items() if key.endswith("fit_intercept"))
    if not all(switches) and not _predict(model, 0 * carriers[:1]).any():
        del parameters["intercept"]
    if hasattr(last, "scale_"):
        parameters["scale"] = last.scale_
    kept = ~last.outliers_ if hasattr(last, "outliers_") else getattr(last, "inlier_mask_", None)
    return robfw.Fit(labels=_labels(kept), parameters=parameters)


def _coefficients(model: Any, carriers: Floats) -> tuple[float, Floats]:
    """The model's own if it shows them, which keeps every digit. Otherwise they follow from predictions."""
    predicted = _predict(model, carriers)
    if not np.isfinite(predicted).all():
        raise ValueError("the model's predictions are not finite")

    def explains(intercept: float, slopes: Floats) -> bool:
        size = abs(intercept) + (np.abs(carriers) @ np.abs(slopes)).max()
        misses = np.abs(intercept + carriers @ slopes - predicted)
        return bool(misses.max() <= _LINEAR * np.ptp(predicted) + _ROUNDING * size)

    linear = getattr(model, "estimator_", model)  # RANSAC holds a fit of its inliers
    if np.size(getattr(linear, "coef_", ())) == carriers.shape[1] and hasattr(linear, "intercept_"):
        own = float(np.ravel(linear.intercept_)[0]), np.ravel(linear.coef_)
        if explains(*own):
            return own
    middle = np.median(carriers, axis=0)
    steps = np.where((radii := np.abs(carriers - middle).max(axis=0)) > 0, radii, 1.0)
    level, *raised = _predict(model, np.vstack([middle, middle + np.diag(steps)]))
    slopes = (np.array(raised) - level) / steps
    if not explains(intercept := float(level - middle @ slopes), slopes):
        raise robfw.NotApplicable(
            "the model's predictions are not linear in the carriers, so it has no slopes"
        )
    return intercept, slopes


def _predict(model: Any, carriers: Floats) -> Floats:
    return np.ravel(model.predict(carriers.copy()))


def _labels(kept: Any) -> robfw.Ints | None:
    return None if kept is None else np.where(kept, 0, -1)


def _full_covariances(model: Any) -> Floats:
    k, p = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (k, p, p))
    return np.asarray(model.covariances_.reshape(k, -1, 1) * np.eye(p))
