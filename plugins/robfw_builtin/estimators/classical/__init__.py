"""The textbook estimators of location, scatter and regression."""
