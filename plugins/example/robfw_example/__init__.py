"""A robfw plugin of each kind."""
