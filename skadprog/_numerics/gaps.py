"""How well two groups of subjects, each aligned on its own onset, lie on one curve per marker."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import comb

from skadprog._numerics.ageing.mixed import fit_mixed

DEGREE = 3  # on simulated cohorts, 2 overstates the gap by a sixth and 4 is no better


def gap_costs(
    y: NDArray, x: NDArray, time: NDArray, early: NDArray, subject: NDArray, gaps: NDArray, weights: NDArray
) -> NDArray:
    """−2 log-likelihood (gaps, weightings) of y = polynomial(time − gap · early) + β·x + level + noise.

    `y` is (rows, markers) with NaN for gaps, and the markers count as independent. The rows of a series,
    one subject around one onset, are adjacent. Each row of `weights` says how often each subject counts.
    """
    series = np.cumsum(np.append(0, np.diff(2 * subject + early) != 0))
    unit = time.std()
    powers = np.vander(time / unit, DEGREE + 1, increasing=True)
    # The polynomial at any gap is a combination of the two groups' own, so sums are taken once.
    design = np.hstack([powers * early[:, None], powers * ~early[:, None], x])
    fit, _ = fit_mixed(design[:, 1:].T, y.T, np.bincount(series))
    combine = _combinations(gaps / unit, x.shape[1])
    by_subject = csr_array((np.ones(len(y)), (subject, np.arange(len(y)))))
    costs = np.zeros((len(gaps), len(weights)))
    for marker in np.flatnonzero((fit.sd > 0) & (fit.residual_var > 0)):
        seen = ~np.isnan(y[:, marker])
        z = np.where(seen[:, None], np.column_stack([design, y[:, marker]]), 0.0)
        # Taking this share of a series' mean off its rows leaves their errors independent.
        n = np.bincount(series, seen)
        share = 1 - 1 / np.sqrt(1 + n * fit.subject_cov[marker, 0, 0] / fit.residual_var[marker])
        sums = np.add.reduceat(z, np.flatnonzero(np.diff(series, prepend=-1)))
        z -= seen[:, None] * (sums * (share / np.maximum(n, 1))[:, None])[series]
        products = weights @ (by_subject @ (z[:, :, None] * z[:, None]).reshape(len(z), -1))
        gram = combine.mT[:, None] @ products.reshape(len(weights), z.shape[1], -1) @ combine[:, None]
        gram += 1e-9 * np.eye(gram.shape[-1]) * (gram + 1)
        costs += (weights @ (by_subject @ seen)) * 2 * np.log(np.linalg.cholesky(gram)[..., -1, -1])
    return costs


def _combinations(gaps: NDArray, n_covariates: int) -> NDArray:
    """For each gap, the matrix from (early powers, late powers, x, y) to (powers of progress, x, y)."""
    k = np.arange(DEGREE + 1)
    size = DEGREE + 2 + n_covariates
    shifted = np.zeros((len(gaps), DEGREE + 1, size))
    shifted[..., : DEGREE + 1] = comb(k, k[:, None]) * (-gaps[:, None, None]) ** np.maximum(k - k[:, None], 0)
    return np.concatenate([shifted, np.tile(np.eye(size), (len(gaps), 1, 1))], axis=1)
