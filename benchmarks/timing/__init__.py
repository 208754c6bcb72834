"""The cases of speed.py, and how each is timed."""
