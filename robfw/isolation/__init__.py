"""Calling a plugin so that it disturbs no other: its own random streams, its forks, and its time."""
