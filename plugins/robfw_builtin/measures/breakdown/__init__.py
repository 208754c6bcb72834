"""Breakdown by theorem, by experiment and by adversary."""
