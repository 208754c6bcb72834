"""Rerunning one stored trial in this process, where it can be watched and debugged."""
