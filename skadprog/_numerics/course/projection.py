"""Each visit's factors, by weighted least squares of its scores on the loadings (markers, factors)."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import FACTOR_PRECISION, LEAST_UNEXPLAINED


def project(
    loadings: NDArray, z: NDArray, weights: NDArray, prior_precision: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """The factors (rows, factors) of the scores `z` (rows, markers), then what `project_design` gives."""
    covariance, unexplained = project_design(loadings, weights, prior_precision)
    factors = np.vecdot(covariance, ((z * weights) @ loadings)[:, None])
    return factors, covariance, unexplained


def project_design(
    loadings: NDArray, weights: NDArray, prior_precision: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """For each row of `weights`: the factors' covariance, and one less each marker's leverage.

    The latter is the share of a marker's own variance that its residual keeps. `prior_precision` is that with
    which the factors are known to be 0 beforehand.
    """
    from skadprog._numerics.course.inverses import inverses  # numba is slow to import

    n_factors = loadings.shape[1]
    if prior_precision is None:
        prior_precision = FACTOR_PRECISION * np.eye(n_factors)
    i, j = np.tri(n_factors).nonzero()  # the lower half, since the matrices are symmetric
    pairs = loadings[:, i] * loadings[:, j]
    information = np.empty((len(weights), n_factors, n_factors))
    information[:, i, j] = weights @ pairs + prior_precision[i, j]
    covariance = inverses(information)
    both_halves = np.where(i == j, 1, 2) * pairs
    leverage = covariance[:, i, j] @ both_halves.T * weights
    return covariance, 1 + LEAST_UNEXPLAINED - leverage


def products(rows: NDArray) -> NDArray:
    """Each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)
