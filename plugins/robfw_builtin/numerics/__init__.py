"""Compiling, vector lanes, threads and selection. Nothing here knows any statistics."""
