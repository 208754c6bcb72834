"""Inference from one sample: standard errors, confidence regions and tolerance zones."""

from robfw_builtin.estimators.classical.sandwich import ErrorKind
from robfw_builtin.inference.covariance import covariance_of, robustness_weights
from robfw_builtin.inference.errors import uncertainty
from robfw_builtin.inference.regions import ConfidenceRegion, Uncertainty
from robfw_builtin.inference.zones import ToleranceZone, tolerance_zone

__all__ = [
    "ConfidenceRegion",
    "ErrorKind",
    "ToleranceZone",
    "Uncertainty",
    "covariance_of",
    "robustness_weights",
    "tolerance_zone",
    "uncertainty",
]
