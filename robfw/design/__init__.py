"""Expanding an experiment into levels and combinations, each with its identity."""
