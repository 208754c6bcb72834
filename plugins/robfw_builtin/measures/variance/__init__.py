"""How precise an estimator is, and how one row moves it."""
