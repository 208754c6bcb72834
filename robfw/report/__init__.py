"""Showing results to people, as tables, figures and a page."""
