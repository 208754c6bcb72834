"""How a component's parameters and moments are laid out, and the score as a linear map of those moments.

A block is (log weight, centre, upper triangle of the scatter, codes of the tails). A row's features have the
same length: (1, u r, u r r', the tails' scores), for its offset r from the centre and its M-step weight u.
"""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.limits import FAR


class Layout:
    def __init__(self, columns: int, tails: int) -> None:
        self.columns = columns
        self.upper = np.triu_indices(columns)
        end = 1 + columns + len(self.upper[0])
        self.center, self.scatter = slice(1, 1 + columns), slice(1 + columns, end)
        self.moments, self.tails, self.size = slice(1, end), slice(end, end + tails), end + tails
        self._entry = np.zeros((columns, columns), dtype=np.int64)
        self._entry[self.upper] = self._entry.T[self.upper] = np.arange(len(self.upper[0]))

    def matrices(self, blocks: Floats) -> Floats:
        return blocks[..., self.scatter][..., self._entry]

    def triangles(self, matrices: Floats) -> Floats:
        return matrices[..., self.upper[0], self.upper[1]]

    def features(self, offsets: Floats, u: Floats | None = None, scores: Floats | None = None) -> Floats:
        features, first = np.empty((self.size, len(offsets))), self.scatter.start
        features[0], features[self.center] = 1.0, offsets.T if u is None else offsets.T * u
        features[self.tails] = 0.0 if scores is None else scores.T
        columns = np.ascontiguousarray(offsets.T)
        for d in range(self.columns):
            np.multiply(features[1 + d], columns[d:], out=features[first : first + self.columns - d])
            first += self.columns - d
        return features.T

    def score_map(self, precision: Floats) -> Floats:
        """The derivative of a component's weighted log density in its block is this matrix @ features."""
        rows, columns = self.upper
        halves = np.where(rows == columns, 0.5, 1.0)
        left, right = precision[rows], precision[columns]
        matrix = np.eye(self.size)
        matrix[self.center, self.center] = precision
        matrix[self.scatter, 0] = -halves * precision[self.upper]
        both = left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]
        matrix[self.scatter, self.scatter] = np.outer(halves, halves) * both
        return matrix

    def recentring(self, u: float, pull: Floats) -> Floats:
        """The derivative of the summed features in the block through r alone, from the sums of u and u r."""
        (rows, columns), identity = self.upper, np.eye(self.columns)
        matrix = np.zeros((self.size, self.size))
        matrix[self.center, self.center] = -u * identity
        matrix[self.scatter, self.center] = -(
            identity[rows] * pull[columns, None] + identity[columns] * pull[rows, None]
        )
        return matrix


class Component:
    """One block, ready to be evaluated."""

    def __init__(self, layout: Layout, block: Floats) -> None:
        root = np.linalg.cholesky(layout.matrices(block))
        self.center, self.codes = block[layout.center], block[layout.tails]
        self.whitening: Floats = np.linalg.inv(root).T
        self.precision: Floats = self.whitening @ self.whitening.T
        self.level = float(block[0] - np.log(np.diag(root)).sum())  # added to the standard log density

    def squares(self, x: Floats) -> Floats:
        standard = ((x - self.center) @ self.whitening).clip(-FAR, FAR)
        return np.asarray(np.einsum("nd,nd->n", standard, standard))
