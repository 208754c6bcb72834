"""The audit of a regression: whether a term's finding rests on a handful of rows."""
