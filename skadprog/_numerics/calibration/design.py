"""The design of a regression in which each visit has an entry for several pieces of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import csr_array


@dataclass(frozen=True)
class Design:
    """An entry's row is its few `values` times its piece's matrix. The long rows are never built."""

    values: NDArray  # (entries, values)
    piece: NDArray  # of each entry, rising
    matrices: NDArray  # (pieces, values, columns)

    def beside(self, other: "Design") -> "Design":
        """These columns, followed by the other's."""
        matrices = [block_diag(*pair) for pair in zip(self.matrices, other.matrices, strict=True)]
        return Design(np.hstack([self.values, other.values]), self.piece, np.array(matrices))

    def only(self, columns: NDArray) -> "Design":
        matrices = self.matrices[:, :, columns]
        used = matrices.any(axis=(0, 2))
        return Design(self.values[:, used], self.piece, matrices[:, used])

    def times(self, coef: NDArray) -> NDArray:
        """A number for each entry."""
        return np.concatenate([self.values[span] @ (matrix @ coef) for span, matrix in self._by_piece()])

    def total(self, weights: NDArray) -> NDArray:
        """The weighted sum of the rows."""
        parts = [weights[span] @ self.values[span] @ matrix for span, matrix in self._by_piece()]
        return np.sum(parts, axis=0)

    def totals(self, weights: NDArray, subject: NDArray) -> NDArray:
        """The same for each subject."""
        by_subject = csr_array((weights, (subject, np.arange(len(subject)))))
        parts = [by_subject[:, span] @ self.values[span] @ matrix for span, matrix in self._by_piece()]
        return np.sum(parts, axis=0)

    def information(self, weights: NDArray) -> NDArray:
        """The weighted sum of the rows' outer products."""
        size = self.matrices.shape[2]
        information = np.zeros((size, size))
        for span, matrix in self._by_piece():
            weighted = self.values[span] * np.sqrt(weights[span])[:, None]
            information += matrix.T @ (weighted.T @ weighted) @ matrix
        return information

    def _by_piece(self) -> Iterator[tuple[slice, NDArray]]:
        ends = np.searchsorted(self.piece, np.arange(len(self.matrices) + 1))
        spans = [slice(start, end) for start, end in pairwise(ends)]
        return zip(spans, self.matrices, strict=True)
