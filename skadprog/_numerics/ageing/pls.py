"""Partial least squares from cross-products (the kernel algorithm), with all folds in one batch.

Shapes: n samples, q predictors, v responses, k components, f folds.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.tolerances import ROUNDING, SLACK, TINY_CHANCE

MAX_COMPONENTS = 10
LEAVE_ONE_OUT_CELLS = 2**20  # of all folds' cross-products; beyond it there are `N_FOLDS`
N_FOLDS = 5
USED_UP = 1e-10  # a component with less than this share of the predictors' variance is rounding
# The power method squares a matrix up to 12 times, and rescales it before it can underflow.
RESCALINGS = 4
SQUARINGS = 3  # after each rescaling


@dataclass(frozen=True)
class PLS:
    """The prediction for x of shape (q, n) is intercept + loadings @ rotations @ x."""

    rotations: NDArray  # (k, q)
    loadings: NDArray  # (v, k)
    intercept: NDArray  # (v, 1)

    def predict(self, x: NDArray) -> NDArray:
        return self.loadings @ (self.rotations @ x) + self.intercept


def fit_pls(x: NDArray, y: NDArray, n_components: int | None = None) -> PLS:
    """Regress `y` (v, n) on `x` (q, n). By default cross-validation chooses from 0 to 10 components."""
    x_mean = x.mean(axis=1, keepdims=True)
    y_mean = y.mean(axis=1, keepdims=True)
    x = x - x_mean
    y = y - y_mean
    x_short, x_back = _shorten(x)
    y_short, y_back = _shorten(y)
    if n_components is None:
        errors = held_out_errors(x_short, y_short)
        as_good_as_best = errors <= errors.min() + SLACK * errors[0]
        n_components = int(np.argmax(as_good_as_best))

    xx = x_short @ x_short.T
    xy = x_short @ y_short.T
    (rotations,), (loadings,) = _components(xx[None], xy[None], n_components)
    if x_back is not None:
        rotations = rotations @ x_back @ x.T
    if y_back is not None:
        loadings = loadings @ y_back @ y.T
    intercept = y_mean - loadings.T @ (rotations @ x_mean)
    return PLS(rotations, loadings.T, intercept)


def held_out_errors(x: NDArray, y: NDArray) -> NDArray:
    """The held-out sum of squared errors with 0, 1, ... components, for centred `x` and `y`."""
    q, n = x.shape
    cells_per_fold = q * (q + len(y))
    n_folds = n if n * cells_per_fold <= LEAVE_ONE_OUT_CELLS else N_FOLDS
    size = n // n_folds
    # Dealt out by their length, which does not depend on the order of the samples.
    lengths = np.einsum("in,in->n", x, x) + np.einsum("in,in->n", y, y)
    folds = np.argsort(lengths)[: size * n_folds].reshape(size, n_folds).T
    held_x = x.T[folds]
    held_y = y.T[folds]
    # All samples sum to zero, so the held ones give the mean of the rest.
    n_rest = n - size
    mean_x = -held_x.sum(axis=1, keepdims=True) / n_rest
    mean_y = -held_y.sum(axis=1, keepdims=True) / n_rest
    xx = x @ x.T - held_x.mT @ held_x - n_rest * mean_x.mT * mean_x
    xy = x @ y.T - held_x.mT @ held_y - n_rest * mean_x.mT * mean_y
    most_components = max(0, min(q, n_rest - 1, MAX_COMPONENTS))
    rotations, loadings = _components(xx, xy, most_components)

    held_x -= mean_x
    held_y -= mean_y
    # |Y − T C|² = |Y|² − 2 Σⱼ tⱼᵀ Y cⱼ + Σⱼₗ (tⱼ · tₗ)(cⱼ · cₗ), summed over the first components
    scores = held_x @ rotations.mT
    explained = np.einsum("fnk,fnk->k", scores, held_y @ loadings.mT)
    overlap = ((scores.mT @ scores) * (loadings @ loadings.mT)).sum(axis=0)
    change = overlap.diagonal() + 2 * np.tril(overlap, -1).sum(axis=1) - 2 * explained
    return np.cumsum([np.vdot(held_y, held_y), *change])


def _components(xx: NDArray, xy: NDArray, k: int) -> tuple[NDArray, NDArray]:
    """Rotations (f, k, q) and loadings (f, k, v). They are zero once the predictors are used up."""
    f, q, v = xy.shape
    rotations = np.zeros((f, k, q))
    x_loadings = np.zeros((f, k, q))
    loadings = np.zeros((f, k, v))
    negligible = USED_UP * np.einsum("fii->f", xx)[:, None, None]
    for j in range(k):
        weights = _leading_direction(xy)
        rotation = weights - weights @ x_loadings.mT @ rotations
        along_x = rotation @ xx
        along_y = rotation @ xy
        squares = along_x @ rotation.mT
        squares[squares <= negligible * (weights @ weights.mT)] = np.inf
        rotations[:, [j]] = rotation
        x_loadings[:, [j]] = along_x / squares
        loadings[:, [j]] = along_y / squares
        xy = xy - x_loadings[:, j, :, None] * along_y
    return rotations, loadings


def _leading_direction(xy: NDArray) -> NDArray:
    """A multiple of each first left singular vector (f, 1, q), from the smaller of the two squares."""
    yx = xy.mT.copy()
    _, q, v = xy.shape
    if q <= v:
        return _leading_eigenvector(xy @ yx)
    return _leading_eigenvector(yx @ xy) @ xy.mT


def _leading_eigenvector(matrices: NDArray) -> NDArray:
    """A multiple of each (f, 1, d), from a high power of the matrix: quicker than many `eigh`."""
    for _ in range(RESCALINGS):
        traces = np.einsum("fii->f", matrices)
        matrices = matrices / np.maximum(traces, TINY_CHANCE)[:, None, None]
        if np.einsum("fij,fij->f", matrices, matrices).min() > 1 - ROUNDING:
            break  # each has one eigenvalue left
        for _ in range(SQUARINGS):
            matrices = matrices @ matrices
    # Every row is now such a multiple. The one with the largest diagonal entry is the most exact.
    largest = np.einsum("fii->fi", matrices).argmax(axis=1)
    rows = matrices[np.arange(len(matrices)), largest]
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    return (rows / np.maximum(sizes, TINY_CHANCE))[:, None]


def _shorten(a: NDArray) -> tuple[NDArray, NDArray | None]:
    """Rotate more than n variables into n, which loses nothing. The rotation is `back @ a.T`."""
    if len(a) <= a.shape[1]:
        return a, None
    squares, axes = np.linalg.eigh(a.T @ a)
    negligible = ROUNDING * squares[-1]
    lengths = np.sqrt(np.maximum(squares, negligible + TINY_CHANCE))[:, None]
    used = (squares > negligible)[:, None]
    return axes.T * lengths * used, axes.T / lengths * used
