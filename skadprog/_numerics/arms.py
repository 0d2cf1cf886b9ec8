"""The arms' mean paths in a trial, from repeated measures at any times.

    change_ij = path_arm(t_ij) + x_iᵀ γ(t_ij) + error_ij

Paths and γ are straight between knots, and 0 at randomisation. Times are shares of the trial's duration.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats
from scipy.interpolate import make_interp_spline

MOST_KNOTS, CLOSEST = 4, 0.18  # more knots, or closer ones, would only follow the jitter of visits
# The shares of the duration that may have been saved: dense near 0, and out to beyond any that matters.
SAVED = np.tan(np.linspace(-np.pi / 2, np.pi / 2, 2001)[1:-1])


@dataclass(frozen=True)
class Paths:
    """Each arm's mean change at the knots. Arm 0 is the control."""

    knots: NDArray  # from 0; one of them is 1
    mean: NDArray  # (arms, knots)
    covariance: NDArray  # (arms, knots, arms, knots)
    freedom: NDArray  # of each arm's comparison with the control

    @classmethod
    def fit(cls, change: NDArray, time: NDArray, subject: NDArray, arm: NDArray, x: NDArray) -> "Paths":
        """Rows are later visits, sorted by subject. `arm` and the covariates `x` have a row per subject.

        Weighting by the errors' covariance lets the earlier visits of those who left stand in for their later
        ones. The standard errors are robust, so they hold also where that covariance is wrong.
        """
        from statsmodels.api import OLS  # slow to import

        n_arms, x = arm.max() + 1, _orthonormal(x)
        terms = np.hstack([np.eye(n_arms)[arm], x])[subject]
        for count in range(min(int(np.quantile(np.bincount(subject)[subject], 0.75)), MOST_KNOTS), -1, -1):
            knots = _knots(time, count)
            design = (terms[:, :, None] * _basis(knots, time)[:, None, 1:]).reshape(len(time), -1)
            if np.linalg.matrix_rank(design) == design.shape[1] < len(time):
                break
        else:  # among those who came again, the covariates follow the arms
            return cls.fit(change, time, subject, arm, x[:, :-1])
        white = _whitened(np.column_stack([change, design]), time, subject)
        clusters = {"groups": subject, "use_correction": False}
        result = OLS(white[:, 0], white[:, 1:]).fit(cov_type="cluster", cov_kwds=clusters)

        stayed = np.bincount(arm[np.unique(subject[time > knots[knots < 1][-1]])], minlength=n_arms)
        left, shape = max(stayed.sum() - terms.shape[1], 1), (n_arms, len(knots) - 1)
        size, none = np.prod(shape), ((0, 0), (1, 0))
        covariance = result.cov_params()[:size, :size].reshape(shape * 2) * stayed.sum() / left
        freedom = np.clip(2 * np.minimum(stayed, stayed[0]) - 2, 1, left)
        return cls(
            knots, np.pad(result.params[:size].reshape(shape), none), np.pad(covariance, none * 2), freedom
        )

    def bands(self, coverage: float) -> NDArray:
        """(3, arms, knots): the means, and the ends of their intervals."""
        reach = np.sqrt(np.einsum("akak->ak", self.covariance)) * self._critical(coverage)[:, None]
        return np.array([self.mean, self.mean - reach, self.mean + reach])

    def difference(self, arm: int, coverage: float) -> tuple[NDArray, float]:
        """From the control at the end, with its interval; and the p-value."""
        (gap,), (error,) = self._gaps(arm, _basis(self.knots, np.ones(1)))
        ends = gap + np.array([0, -1, 1]) * self._critical(coverage)[arm] * error
        return ends, float(2 * stats.t.sf(abs(gap) / error, self.freedom[arm]))

    def saved(self, arm: int, coverage: float, straight: bool) -> NDArray:
        """How far back along the control's path the arm's last mean lies, and the values that a test accepts.

        Along the `straight` line to the control's last mean, that is the slowing with Fieller's interval. The
        path goes on before its start and after its end at that line's pace.
        """
        end, inside = _basis(self.knots, np.ones(1)), np.clip(1 - SAVED, 0, 1)
        along = inside[:, None] * end if straight else _basis(self.knots, inside)
        gap, error = self._gaps(arm, along + (1 - SAVED - inside)[:, None] * end)
        reach = self._critical(coverage)[arm] * error
        estimate = min(_roots(gap), key=abs, default=np.nan)
        edges = np.concatenate([_roots(gap - reach), _roots(gap + reach), [estimate]])
        unbounded = np.abs(gap[[0, -1]]) <= reach[[0, -1]]
        return np.array([estimate, *np.where(unbounded, [-np.inf, np.inf], [edges.min(), edges.max()])])

    def _gaps(self, arm: int, control: NDArray) -> tuple[NDArray, NDArray]:
        """The arm's last mean less each blend (rows, knots) of the control's means, with standard errors."""
        contrast = np.zeros((len(control), *self.mean.shape))
        contrast[:, 0], contrast[:, arm] = -control, self.knots == 1
        contrast = contrast.reshape(len(control), -1)
        variance = np.vecdot(contrast @ self.covariance.reshape(self.mean.size, -1), contrast)
        return contrast @ self.mean.ravel(), np.sqrt(variance.clip(1e-300))

    def _critical(self, coverage: float) -> NDArray:
        return stats.t.isf((1 - coverage) / 2, self.freedom)


def usual_end(last: NDArray) -> float:
    """The median time of the last visit, among those who stayed about as long as any."""
    return float(np.median(last[last >= (1 - CLOSEST) * np.quantile(last, 0.9, method="lower")]))


def _knots(time: NDArray, count: int) -> NDArray:
    """0, 1, and up to `count` more where visits gather."""
    knots = [0.0, 1.0]
    for knot in (
        np.quantile(time, (np.arange(count) + 0.5) / max(count, 1), method="lower") if count > 1 else ()
    ):
        if np.abs(knot - np.array(knots)).min() >= CLOSEST:
            knots.append(knot)
    return np.sort(knots)


def _basis(knots: NDArray, time: NDArray) -> NDArray:
    return make_interp_spline(knots, np.eye(len(knots)), k=1)(time)


def _orthonormal(x: NDArray) -> NDArray:
    """Centred, and without the columns that add nothing."""
    u, sizes, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    return u[:, sizes > 1e-9 * np.linalg.norm(x)] * np.sqrt(len(x))


def _whitened(table: NDArray, time: NDArray, subject: NDArray) -> NDArray:
    """The outcome and design, with independent errors: a level, a random walk, a slope and noise, by ML."""
    counts, table = np.bincount(subject)[subject], table.copy()
    blocks = [np.flatnonzero(counts == n).reshape(-1, n) for n in np.unique(counts)]

    def whiten(log_variances: NDArray) -> tuple[NDArray, float]:
        white, log_size, (level, walk, slope) = np.empty_like(table), 0.0, np.exp(log_variances)
        for rows in blocks:
            s, t = time[rows][:, :, None], time[rows][:, None]
            root = np.linalg.cholesky(np.eye(rows.shape[1]) + level + walk * np.minimum(s, t) + slope * s * t)
            white[rows] = np.linalg.inv(root) @ table[rows]
            log_size += np.log(np.einsum("nkk->nk", root)).sum()
        return white, log_size

    def loss(log_variances: NDArray) -> float:
        white, log_size = whiten(log_variances)
        sums = white.T @ white
        squares = sums[0, 0] - sums[0, 1:] @ np.linalg.solve(sums[1:, 1:], sums[0, 1:])
        return np.log(max(squares / scale, 1e-12)) / 2 + log_size / len(time)

    if counts.max() == 1:
        return table
    scale = table[:, 0] @ table[:, 0]
    best = optimize.minimize(loss, np.zeros(3), bounds=[(-8, 8)] * 3, options={"eps": 1e-6, "ftol": 1e-7})
    return whiten(best.x)[0]


def _roots(values: NDArray) -> NDArray:
    """Where the line through (SAVED, values) crosses 0."""
    k = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    return SAVED[k] + np.diff(SAVED)[k] * values[k] / (values[k] - values[k + 1])
