"""The kernels and the search that `mixture` and `tclust` share."""
