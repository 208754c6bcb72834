"""The search for a likelihood's global maximum, for `mixture` and `tclust`. Begin with `optimum`."""
