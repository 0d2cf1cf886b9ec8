"""The arms' mean paths in a trial, from repeated measures at any times.

    change_ij = path_arm(t_ij) + x_iᵀ γ(t_ij) + error_ij

Paths and γ are straight between knots, and 0 at randomisation. Times are shares of the trial's duration.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.interpolate import make_interp_spline

from skadprog._numerics.correlated import divided_by_covariance
from skadprog._numerics.dropout import Missed
from skadprog._numerics.histories import Histories
from skadprog._numerics.records import Records

# More knots, or closer ones, would only follow the jitter of visits.
MOST_KNOTS = 4
LEAST_KNOT_GAP = 0.18
# The shares of the duration that may have been saved: dense near 0, and out to beyond any that matters.
SAVED_SHARES = np.tan(np.linspace(-np.pi / 2, np.pi / 2, 2001)[1:-1])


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
        missed_change, missed_time, missed_subject = missed.rows()
        change = np.append(change[real], missed_change)
        time = np.append(records.time[real], missed_time)
        subject = np.append(records.subject[real], missed_subject)
        predicted = np.arange(len(time)) >= real.sum()

        n_arms = arm.max() + 1
        knots, design = _design(time, subject, np.eye(n_arms)[arm], x, ~predicted)
        n_later = len(knots) - 1
        n_means = n_arms * n_later  # these terms come first
        weighted = _weighted(change, design, time, subject, knots)
        weights = weighted @ np.linalg.inv(design.T @ weighted)
        coef = change @ weights
        residuals = change - design @ coef
        influence = missed.influence(weights[predicted, :n_means])
        np.add.at(influence, subject, weights[:, :n_means] * residuals[:, None])

        stayers = np.unique(subject[~predicted & (time > knots[knots < 1][-1])])
        stayed = np.bincount(arm[stayers], minlength=n_arms)
        spare = max(stayed.sum() - design.shape[1] // n_later, 1)
        products = influence.T @ influence * stayed.sum() / spare
        freedom = np.clip(2 * np.minimum(stayed, stayed[0]) - 2, 1, spare)

        mean = np.zeros((n_arms, len(knots)))
        mean[:, 1:] = coef[:n_means].reshape(n_arms, n_later)
        covariance = np.zeros((*mean.shape, *mean.shape))
        covariance[:, 1:, :, 1:] = products.reshape(n_arms, n_later, n_arms, n_later)
        return cls(knots, mean, covariance, freedom)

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
        end = _basis(self.knots, np.ones(1))
        inside = np.clip(1 - SAVED_SHARES, 0, 1)
        beyond = 1 - SAVED_SHARES - inside
        along = inside[:, None] * end if straight else _basis(self.knots, inside)
        gap, error = self._gaps(arm, along + beyond[:, None] * end)
        reach = self._critical(coverage)[arm] * error
        estimate = min(_roots(gap), key=abs, default=np.nan)
        edges = np.concatenate([_roots(gap - reach), _roots(gap + reach), [estimate]])
        unbounded = np.abs(gap[[0, -1]]) <= reach[[0, -1]]
        return np.array([estimate, *np.where(unbounded, [-np.inf, np.inf], [edges.min(), edges.max()])])

    def _gaps(self, arm: int, control: NDArray) -> tuple[NDArray, NDArray]:
        """The arm's last mean less each blend (rows, knots) of the control's means, with standard errors."""
        contrast = np.zeros((len(control), *self.mean.shape))
        contrast[:, 0] = -control
        contrast[:, arm] = self.knots == 1
        contrast = contrast.reshape(len(control), -1)
        variance = np.vecdot(contrast @ self.covariance.reshape(self.mean.size, -1), contrast)
        return contrast @ self.mean.ravel(), np.sqrt(variance.clip(1e-300))

    def _critical(self, coverage: float) -> NDArray:
        return stats.t.isf((1 - coverage) / 2, self.freedom)


def usual_end(last: NDArray) -> float:
    """The median time of the last visit, among those who stayed about as long as any."""
    longest = np.quantile(last, 0.9, method="lower")
    return float(np.median(last[last >= (1 - LEAST_KNOT_GAP) * longest]))


def _design(
    time: NDArray, subject: NDArray, arms: NDArray, x: NDArray, real: NDArray
) -> tuple[NDArray, NDArray]:
    """The knots and the terms: as many of each as the `real` visits can tell apart."""
    usual_visits = int(np.quantile(np.bincount(subject)[subject], 0.75))
    most = min(usual_visits, MOST_KNOTS)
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
    if count < 2:
        return np.array(knots)
    for knot in np.quantile(time, (np.arange(count) + 0.5) / count, method="lower"):
        if np.abs(knot - np.array(knots)).min() >= LEAST_KNOT_GAP:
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

    Each knot has its own variance.
    """
    errors = change - design @ np.linalg.lstsq(design, change)[0]
    if np.bincount(subject).max() == 1 or not errors.any():
        return design
    later = knots[1:]
    nearness = _basis(later, time.clip(later[0], later[-1])) if len(later) > 1 else np.ones((len(time), 1))
    at_knots = errors**2 @ nearness / nearness.sum(axis=0)
    variances = nearness @ at_knots
    spreads = np.sqrt(np.maximum(variances, 1e-6 * variances.max()))
    return divided_by_covariance(design, errors, spreads, time, subject)


def _roots(values: NDArray) -> NDArray:
    """Where the line through (SAVED_SHARES, values) crosses 0."""
    k = np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))
    return SAVED_SHARES[k] + np.diff(SAVED_SHARES)[k] * values[k] / (values[k] - values[k + 1])
