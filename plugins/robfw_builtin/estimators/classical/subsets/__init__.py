"""What the MCD, LTS and the S-estimator share. Each is weighted least squares with the best weights.

With z_i = [1, x_i] and weights w_i, all rest on the Gram matrix G = sum of w_i z_i z_i'. Its determinant
gives that of the covariance. With the response last, its last pivot is the residual sum of squares.

| file | job |
|---|---|
| search | The whole search. Begin here. |
| restarts, multistart, starts | The independent searches, one of them, and where its local searches begin. |
| many_rows, annealing, gross_rows, exact | Large samples, tight clusters, far rows and exact fits. |
| candidates | Weights, improved and ranked on a sample or a subsample. |
| concentration, exchange | The kernels of the local search. |
| design, workspace, least_squares, elimination | Weighted least squares, accurate beside rows of any size. |
| correction, theorems | The finite-sample factors, and the breakdown counts. |

A row's *cost* is its squared residual, or for the MCD its squared Mahalanobis distance. An *objective* is a
logarithm: of the determinant, of the mean of the h least costs, or of the squared M-scale.
"""
