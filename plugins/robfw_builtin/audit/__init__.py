"""`robfw audit`: how far the clusters of a user's own data can be trusted."""
