"""The SQLite file that holds the results."""
