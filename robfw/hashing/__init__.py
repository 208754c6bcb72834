"""Hashes of values and of code, from which results get their identity."""
