"""Change scores: each z-score given the same person's earlier ones.

    z = β₀ + β₁·t + own level + own slope · t + noise,    t = time since the first visit

β₁ is there because people seldom age along the curve that is drawn across them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.ageing.mixed import fit_mixed
from skadprog._numerics.ageing.reml import MAX_ITER

FEWEST_FOLLOWED = 10


@dataclass(frozen=True)
class Change:
    """Markers lie along the last axis. `noise` is NaN where too few subjects were measured twice."""

    line: NDArray  # (2, markers): β
    cov: NDArray  # (3, markers): variance of the level, covariance, variance of the slope
    noise: NDArray
    converged: NDArray

    def scores(self, z: NDArray, time: NDArray, counts: NDArray) -> NDArray:
        """Standardised innovations of a Kalman filter: (rows, markers), NaN until a marker's second value."""
        first = np.cumsum(counts) - counts
        elapsed = _elapsed(time, counts)[:, None]
        result = np.full(z.shape, np.nan)
        state = np.tile(np.vstack([self.line, self.cov])[:, None], (1, len(counts), 1))
        known = np.zeros(state.shape[1:], dtype=bool)
        left = np.argsort(-counts, kind="stable")
        for visit in range(counts.max()):
            rows = first[left[: np.count_nonzero(counts > visit)]] + visit
            t = elapsed[rows]
            seen = ~np.isnan(z[rows])
            level, slope, a, b, c = state[:, : len(rows)]
            with_level = a + b * t
            with_slope = b + c * t
            precision = 1 / (np.maximum(with_level + with_slope * t, 0) + self.noise)
            surprise = np.where(seen, z[rows] - level - slope * t, 0.0)
            result[rows] = np.where(seen & known[: len(rows)], surprise * np.sqrt(precision), np.nan)
            known[: len(rows)] |= seen
            precision *= seen
            level += with_level * precision * surprise
            slope += with_slope * precision * surprise
            a -= with_level**2 * precision
            b -= with_level * with_slope * precision
            c -= with_slope**2 * precision
        return result


def fit_change(z: NDArray, time: NDArray, counts: NDArray) -> Change:
    """Learn from the subjects with several visits. `z` is (rows, markers), sorted by subject and time."""
    measured = np.add.reduceat(~np.isnan(z), np.cumsum(counts) - counts, dtype=int)
    enough = (measured > 1).sum(axis=0) >= FEWEST_FOLLOWED
    line = np.zeros((2, len(enough)))
    cov = np.zeros((3, len(enough)))
    noise = np.full(len(enough), np.nan)
    converged = np.ones(len(enough), dtype=bool)
    rows = np.repeat(counts > 1, counts)
    if enough.any():
        fit, _ = fit_mixed(_elapsed(time, counts)[None, rows], z[rows].T[enough], counts[counts > 1], True)
        line[:, enough] = np.nan_to_num(fit.coef.T)
        cov[:, enough] = fit.subject_cov[:, [0, 0, 1], [0, 1, 1]].T
        noise[enough] = np.maximum(fit.residual_var, 1e-6)
        converged[enough] = fit.n_iter < MAX_ITER
    return Change(line, cov, noise, converged)


def _elapsed(time: NDArray, counts: NDArray) -> NDArray:
    return time - np.repeat(time[np.cumsum(counts) - counts], counts)
