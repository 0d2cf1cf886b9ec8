"""The arms' mean paths in a trial, from repeated measures at any times.

    change_ij = path_arm(t_ij) + x_iᵀ γ(t_ij) + error_ij

Paths and γ are straight between knots, and 0 at randomisation. Times are shares of the trial's duration.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats
from scipy.interpolate import make_interp_spline

from skadprog._numerics.dropout import Missed
from skadprog._numerics.histories import Histories
from skadprog._numerics.records import Records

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
    def fit(cls, records: Records, change: NDArray, arm: NDArray, x: NDArray) -> "Paths":
        """`change` is the endpoint's at each row, or NaN. `arm` and the covariates `x` are per subject.

        The standard errors are robust. They add up each subject's influence: through their own visits, and
        through those that were predicted from them.
        """
        x = _orthonormal(x)
        missed = Missed.predict(Histories.of(records, change, arm), x)
        real = (records.time > 0) & ~np.isnan(change)
        measured = change[real], records.time[real], records.subject[real]
        change, time, subject = map(np.concatenate, zip(measured, missed.rows(), strict=True))
        predicted = np.arange(len(time)) >= real.sum()

        n_arms = arm.max() + 1
        knots, design = _design(time, subject, np.eye(n_arms)[arm], x, ~predicted)
        shape = (n_arms, len(knots) - 1)
        size = np.prod(shape)
        weighted = _weighted(change, design, time, subject, knots)
        weights = weighted @ np.linalg.inv(design.T @ weighted)
        coef = change @ weights
        influence = missed.influence(weights[predicted, :size])
        np.add.at(influence, subject, weights[:, :size] * (change - design @ coef)[:, None])

        stayers = np.unique(subject[~predicted & (time > knots[knots < 1][-1])])
        stayed = np.bincount(arm[stayers], minlength=n_arms)
        left = max(stayed.sum() - design.shape[1] // shape[1], 1)
        covariance = (influence.T @ influence).reshape(shape * 2) * stayed.sum() / left
        freedom = np.clip(2 * np.minimum(stayed, stayed[0]) - 2, 1, left)
        none = ((0, 0), (1, 0))
        return cls(knots, np.pad(coef[:size].reshape(shape), none), np.pad(covariance, none * 2), freedom)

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


def _design(
    time: NDArray, subject: NDArray, arms: NDArray, x: NDArray, real: NDArray
) -> tuple[NDArray, NDArray]:
    """The knots and the terms: as many of each as the `real` visits can tell apart."""
    most = min(int(np.quantile(np.bincount(subject)[subject], 0.75)), MOST_KNOTS)
    for n_covariates, count in product(range(x.shape[1], -1, -1), range(most, -1, -1)):
        knots = _knots(time, count)
        terms = np.hstack([arms, x[:, :n_covariates]])[subject]
        design = (terms[:, :, None] * _basis(knots, time)[:, None, 1:]).reshape(len(time), -1)
        if np.linalg.matrix_rank(design[real]) == design.shape[1] < real.sum():
            break
    return knots, design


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


def _weighted(change: NDArray, design: NDArray, time: NDArray, subject: NDArray, knots: NDArray) -> NDArray:
    """The design over the errors' covariance, which lets other visits stand in for one that was skipped.

    Each knot has its own variance. The correlations are those of a level, a random walk, a slope and noise.
    """
    order = np.argsort(subject, kind="stable")
    counts = np.bincount(subject)[subject[order]]
    errors = change - design @ np.linalg.lstsq(design, change)[0]
    if counts.max() == 1 or not errors.any():
        return design
    near = _basis(knots[1:], time.clip(knots[1], knots[-1])) if len(knots) > 2 else np.ones((len(time), 1))
    variances = near @ (errors**2 @ near / near.sum(axis=0))
    spread = np.sqrt(np.maximum(variances, 1e-6 * variances.max()))[:, None]
    errors = errors[:, None] / spread
    blocks = [order[counts == n].reshape(-1, n) for n in np.unique(counts)]
    schedules = [np.unique(time[rows], axis=0, return_inverse=True) for rows in blocks]

    def divided(table: NDArray, log_variances: NDArray) -> tuple[NDArray, float]:
        """By the correlations; and the log of their determinant."""
        level, walk, slope = np.exp(log_variances)
        result = np.empty_like(table)
        log_size = 0.0
        for rows, (times, which) in zip(blocks, schedules, strict=True):
            s, t = times[:, :, None], times[:, None]
            covariance = np.eye(rows.shape[1]) + level + walk * np.minimum(s, t) + slope * s * t
            sizes = np.sqrt(np.einsum("nkk->nk", covariance))
            correlation = covariance / sizes[:, None] / sizes[:, :, None]
            result[rows] = np.linalg.inv(correlation)[which] @ table[rows]
            log_size += np.linalg.slogdet(correlation).logabsdet[which].sum()
        return result, log_size

    def loss(log_variances: NDArray) -> float:
        result, log_size = divided(errors, log_variances)
        return np.log(np.mean(errors * result)) + log_size / len(time)

    best = optimize.minimize(loss, np.zeros(3), bounds=[(-8, 8)] * 3, options={"eps": 1e-6, "ftol": 1e-7})
    return divided(design / spread, best.x)[0] / spread


def _roots(values: NDArray) -> NDArray:
    """Where the line through (SAVED, values) crosses 0."""
    k = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    return SAVED[k] + np.diff(SAVED)[k] * values[k] / (values[k] - values[k + 1])
