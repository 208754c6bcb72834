"""Inference from one sample: standard errors, confidence regions and tolerance zones."""

from robfw_builtin.inference.errors import uncertainty
from robfw_builtin.inference.regions import ConfidenceRegion, Uncertainty
from robfw_builtin.inference.zones import ToleranceZone, tolerance_zone

__all__ = ["ConfidenceRegion", "ToleranceZone", "Uncertainty", "tolerance_zone", "uncertainty"]
