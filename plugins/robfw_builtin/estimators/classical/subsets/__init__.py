"""What MCD, LTS and the other regressions share: weighted least squares, and the search for the best weights.

All of them fit the rows [1, x]. The determinant of their Gram matrix is that of the covariance, and with the
response last, its last pivot is the residual sum of squares.
"""
