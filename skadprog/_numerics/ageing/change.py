"""Change scores: each z-score given the same person's earlier ones.

    z = β₀ + β₁·t + own level + own slope · t + noise,    t = time since the first visit

β₁ is there because people seldom age along the curve that is drawn across them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.ageing.mixed import fit_mixed
from skadprog._numerics.ageing.reml import MAX_ITER

FEWEST_FOLLOWED = 10  # subjects with two values, from whom a marker's three variances are learned
LEAST_NOISE = 1e-6  # variance, so that a marker that never changes still has finite scores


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
        # Per subject and marker: the mean of the own line, and its covariance. They are updated in place.
        state = np.tile(np.vstack([self.line, self.cov])[:, None], (1, len(counts), 1))
        seen_before = np.zeros(state.shape[1:], dtype=bool)
        most_visits_first = np.argsort(-counts, kind="stable")
        for visit in range(counts.max()):
            n_left = np.count_nonzero(counts > visit)
            rows = first[most_visits_first[:n_left]] + visit
            t = elapsed[rows]
            seen = ~np.isnan(z[rows])
            level, slope, level_var, covariance, slope_var = state[:, :n_left]

            with_level = level_var + covariance * t  # the covariance of this visit's z with the level
            with_slope = covariance + slope_var * t
            line_var = np.maximum(with_level + with_slope * t, 0)
            precision = 1 / (line_var + self.noise)
            surprise = np.where(seen, z[rows] - level - slope * t, 0.0)
            result[rows] = np.where(seen & seen_before[:n_left], surprise * np.sqrt(precision), np.nan)
            seen_before[:n_left] |= seen

            precision *= seen  # a gap teaches nothing
            level += with_level * precision * surprise
            slope += with_slope * precision * surprise
            level_var -= with_level**2 * precision
            covariance -= with_level * with_slope * precision
            slope_var -= with_slope**2 * precision
        return result


def fit_change(z: NDArray, time: NDArray, counts: NDArray) -> Change:
    """Learn from the subjects with several visits. `z` is (rows, markers), sorted by subject and time."""
    measured = np.add.reduceat(~np.isnan(z), np.cumsum(counts) - counts, dtype=int)
    enough = (measured > 1).sum(axis=0) >= FEWEST_FOLLOWED
    line = np.zeros((2, len(enough)))
    cov = np.zeros((3, len(enough)))
    noise = np.full(len(enough), np.nan)
    converged = np.ones(len(enough), dtype=bool)
    if enough.any():
        followed = counts > 1
        rows = np.repeat(followed, counts)
        elapsed = _elapsed(time, counts)[None, rows]
        fit, _ = fit_mixed(elapsed, z[rows].T[enough], counts[followed], slope=True)
        line[:, enough] = np.nan_to_num(fit.coef.T)
        cov[:, enough] = fit.subject_cov[:, [0, 0, 1], [0, 1, 1]].T
        noise[enough] = np.maximum(fit.residual_var, LEAST_NOISE)
        converged[enough] = fit.n_iter < MAX_ITER
    return Change(line, cov, noise, converged)


def _elapsed(time: NDArray, counts: NDArray) -> NDArray:
    first = np.cumsum(counts) - counts
    return time - np.repeat(time[first], counts)
