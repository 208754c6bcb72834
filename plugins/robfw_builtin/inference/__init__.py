"""Inference from one sample: standard errors, confidence regions and tolerance zones."""

from robfw_builtin.inference.zones import ToleranceZone, tolerance_zone

__all__ = ["ToleranceZone", "tolerance_zone"]
