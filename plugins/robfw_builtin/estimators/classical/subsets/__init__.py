"""What the MCD, LTS and the S-estimator share. Each is weighted least squares with the best weights.

With z_i = [1, x_i] and weights w_i, all rest on the Gram matrix G = sum of w_i z_i z_i'. Its determinant
gives that of the covariance. With the response last, its last pivot is the residual sum of squares.

| file | job |
|---|---|
| search | The whole search. Begin here. |
| restarts, multistart | How many rounds of eight independent searches are made, and one such round. |
| lockstep | The kernel of a round, which makes its searches side by side in vector lanes. |
| batch_starts, batch_steps, exchange, batch_fits | Its starts, steps, swaps and least squares. |
| improvement | Restarts near the best candidate. |
| many_rows, gross_rows, exact | Large samples, far rows and exact fits. |
| candidates, starts, concentration | Single candidates, concentrated accurately. Every result ends so. |
| design, workspace, least_squares, elimination | Weighted least squares, accurate beside rows of any size. |
| correction, theorems | The finite-sample factors, and the breakdown counts. |

A row's *cost* is its squared residual, or for the MCD its squared Mahalanobis distance. An *objective* is a
logarithm: of the determinant, of the mean of the h least costs, or of the squared M-scale.
"""
