"""Mixtures and TCLUST as Z-estimators: the equations of which their M-step's fixed point is the root."""
