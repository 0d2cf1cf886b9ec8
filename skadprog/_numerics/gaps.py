"""How well two groups of subjects, each aligned on its own onset, lie on one curve per marker."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import comb

from skadprog._numerics.ageing.mixed import fit_mixed
from skadprog._numerics.tolerances import SLACK

DEGREE = 3  # on simulated cohorts, 2 overstates the gap by a sixth and 4 is no better


def gap_costs(
    y: NDArray, x: NDArray, time: NDArray, early: NDArray, subject: NDArray, gaps: NDArray, weights: NDArray
) -> NDArray:
    """−2 log-likelihood (gaps, weightings) of y = polynomial(time − gap · early) + β·x + level + noise.

    `y` is (rows, markers) with NaN for gaps, and the markers count as independent. The rows of a series,
    one subject around one onset, are adjacent. Each row of `weights` says how often each subject counts.
    """
    starts_series = np.append(True, (np.diff(subject) != 0) | (early[1:] != early[:-1]))
    series = np.cumsum(starts_series) - 1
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
        variance_ratio = fit.subject_cov[marker, 0, 0] / fit.residual_var[marker]
        share = 1 - 1 / np.sqrt(1 + n * variance_ratio)
        sums = np.add.reduceat(z, np.flatnonzero(starts_series))
        taken_off = sums * (share / np.maximum(n, 1))[:, None]
        z -= seen[:, None] * taken_off[series]

        row_products = (z[:, :, None] * z[:, None]).reshape(len(z), -1)
        products = (weights @ (by_subject @ row_products)).reshape(len(weights), z.shape[1], -1)
        gram = combine.mT[:, None] @ products @ combine[:, None]
        gram += SLACK * np.eye(gram.shape[-1]) * (gram + 1)
        root_of_squares = np.linalg.cholesky(gram)[..., -1, -1]  # of y's residuals, since y comes last
        n_values = weights @ (by_subject @ seen)
        costs += n_values * 2 * np.log(root_of_squares)
    return costs


def _combinations(gaps: NDArray, n_covariates: int) -> NDArray:
    """For each gap, the matrix from (early powers, late powers, x, y) to (powers of progress, x, y)."""
    power = np.arange(DEGREE + 1)
    size = DEGREE + 2 + n_covariates
    # (t − gap)ᵏ = Σⱼ C(k, j) · (−gap)ᵏ⁻ʲ · tʲ, with a row for each j and a column for each k
    exponents = np.maximum(power - power[:, None], 0)
    from_early = np.zeros((len(gaps), DEGREE + 1, size))
    from_early[..., : DEGREE + 1] = comb(power, power[:, None]) * (-gaps[:, None, None]) ** exponents
    from_the_rest = np.tile(np.eye(size), (len(gaps), 1, 1))
    return np.concatenate([from_early, from_the_rest], axis=1)
