"""The fit: the centres m_1, ..., m_k and the h rows with the least total of Phi(min_j |x_i - m_j|).

From the top down: `problem` prepares the rows, `multistart` repeats `local_search`, and that calls `descent`,
which is `lloyd` and `hartigan`, with `weiszfeld` for penalties other than the square. `annealing` and
`one_column` are other solvers. Throughout, the data are held by column, (p, n), a row's cost is its squared
distance from its centre, and the label -1 marks a trimmed row. A total is the kept rows' sum of Phi, or for
a pure power r other than 2, the r-th root of that sum.
"""
