"""Showing designs, progress and results to people."""
