"""Bounds on a sample's optimum, and its breakdown counts. The proofs are in docs/measures/proofs.md."""
