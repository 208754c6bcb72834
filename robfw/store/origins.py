"""Whose a stored plugin or query was, so that a later built-in of its name is not taken for it."""

from robfw.registry.registry import Origin

# Format 1 did not record it, but refused a namesake of any of these.
_BUILT_IN_AT_FORMAT_1 = {
    "contamination": "none outliers point_mass inliers points uniform_noise heavy_tails cellwise",
    "measure": """estimates accuracy displacement cluster_similarity stability breakdown_point
        breakdown_threshold breakdown_bound worst_case_breakdown asymptotic_variance monte_carlo_variance
        influence sensitivity_curve tolerance_coverage""",
    "query": """bias brackets breakdown clusters curves efficiency efficiency_breakdown failures means paired
        relative_efficiency theorems thresholds variances witnesses""",
}


def stored_origin(kind: str, name: str, recorded: int | None) -> Origin:
    if recorded is not None:
        return Origin(recorded)
    return Origin.BUILT_IN if name in _BUILT_IN_AT_FORMAT_1.get(kind, "").split() else Origin.PACKAGE
