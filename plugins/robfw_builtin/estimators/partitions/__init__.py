"""The search among partitions of the rows, for the classification likelihood of Normal clusters."""
