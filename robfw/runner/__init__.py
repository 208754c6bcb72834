"""Cutting a design into tasks and executing them in worker processes."""
