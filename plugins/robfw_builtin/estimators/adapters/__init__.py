"""Other libraries' methods as estimators."""
