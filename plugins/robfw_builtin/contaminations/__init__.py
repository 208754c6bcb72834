"""Contamination schemes."""
