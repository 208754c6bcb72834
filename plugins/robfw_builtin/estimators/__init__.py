"""Estimators. Each has its plugin class in one file and its numerical kernel in another."""
