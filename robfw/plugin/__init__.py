"""The types that plugins are made of and exchange."""
