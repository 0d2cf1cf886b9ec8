"""Partial least squares from cross-products (the kernel algorithm), with all folds in one batch.

Shapes: n samples, q predictors, v responses, k components, f folds.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_COMPONENTS = 10
LEAVE_ONE_OUT_CELLS = 2**20  # of all folds' cross-products; beyond it there are five folds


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
    (x_short, x_back) = _shorten(x)
    (y_short, y_back) = _shorten(y)
    if n_components is None:
        errors = held_out_errors(x_short, y_short)
        n_components = int(np.argmax(errors <= errors.min() + 1e-9 * errors[0]))
    rotations, loadings = _components((x_short @ x_short.T)[None], (x_short @ y_short.T)[None], n_components)
    rotations = rotations[0] if x_back is None else rotations[0] @ x_back @ x.T
    loadings = (loadings[0] if y_back is None else loadings[0] @ y_back @ y.T).T
    return PLS(rotations, loadings, y_mean - loadings @ (rotations @ x_mean))


def held_out_errors(x: NDArray, y: NDArray) -> NDArray:
    """The held-out sum of squared errors with 0, 1, ... components, for centred `x` and `y`."""
    q, n = x.shape
    n_folds = n if n * q * (q + len(y)) <= LEAVE_ONE_OUT_CELLS else 5
    size = n // n_folds
    # Dealt out by their length, which does not depend on the order of the samples.
    lengths = np.einsum("in,in->n", x, x) + np.einsum("in,in->n", y, y)
    folds = np.argsort(lengths)[: size * n_folds].reshape(size, n_folds).T
    held_x = x.T[folds]
    held_y = y.T[folds]
    # All samples sum to zero, so the held ones give the mean of the rest.
    mean_x, mean_y = (held.sum(axis=1, keepdims=True) / (size - n) for held in (held_x, held_y))
    xx = x @ x.T - held_x.mT @ held_x - (n - size) * mean_x.mT * mean_x
    xy = x @ y.T - held_x.mT @ held_y - (n - size) * mean_x.mT * mean_y
    rotations, loadings = _components(xx, xy, max(0, min(q, n - size - 1, MAX_COMPONENTS)))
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
    negligible = 1e-10 * np.einsum("fii->f", xx)[:, None, None]
    for j in range(k):
        weights = _leading(xy @ xy.mT.copy()) if q <= v else _leading(xy.mT.copy() @ xy) @ xy.mT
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


def _leading(matrices: NDArray) -> NDArray:
    """A multiple of each leading eigenvector (f, 1, d), from the 4096th power: quicker than many `eigh`."""
    for _ in range(3):
        matrices = matrices / np.maximum(np.einsum("fii->f", matrices), 1e-300)[:, None, None]
        for _ in range(4):
            matrices = matrices @ matrices
    rows = matrices[np.arange(len(matrices)), np.einsum("fii->fi", matrices).argmax(axis=1)]
    return (rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300))[:, None]


def _shorten(a: NDArray) -> tuple[NDArray, NDArray | None]:
    """Rotate more than n variables into n, which loses nothing. The rotation is `back @ a.T`."""
    if len(a) <= a.shape[1]:
        return a, None
    squares, axes = np.linalg.eigh(a.T @ a)
    lengths = np.sqrt(np.maximum(squares, 1e-12 * squares[-1] + 1e-300))[:, None]
    used = (squares > 1e-12 * squares[-1])[:, None]
    return axes.T * lengths * used, axes.T / lengths * used
