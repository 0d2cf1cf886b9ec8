"""The inverses of many small covariances. Compiled, since a call to LAPACK for each costs more."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import padded
from skadprog._numerics.course.compiler import compiled_in_place
from skadprog._numerics.course.visit import invert
from skadprog._numerics.course.workspace import Steps, new_steps


def inverses(matrices: NDArray) -> NDArray:
    """Of positive definite matrices (n, m, m), of which only the lower halves are read."""
    m = matrices.shape[1]
    found = matrices.copy()
    matrix, inverse = padded(2, m, m)
    _invert_each(found, np.arange(m, dtype=np.uint32), new_steps(m), matrix, inverse)
    return found


@compiled_in_place
def _invert_each(matrices: NDArray, every: NDArray, steps: Steps, matrix: NDArray, inverse: NDArray) -> None:
    for row in range(len(matrices)):
        for i in range(len(every)):
            for j in range(i + 1):
                matrix[i, j] = matrices[row, i, j]
                matrix[j, i] = matrices[row, i, j]
        invert(matrix, every, steps, inverse)
        for i in range(len(every)):
            for j in range(i + 1):
                matrices[row, i, j] = inverse[i, j]
                matrices[row, j, i] = inverse[i, j]
