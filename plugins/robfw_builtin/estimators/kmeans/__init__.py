"""The kernels of trimmed k-means."""
