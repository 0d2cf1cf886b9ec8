"""How the errors at one subject's visits in a trial go together: as a level, a walk, a slope and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from skadprog._numerics.normal import even_draws

ENOUGH_SUBJECTS = 1000  # to learn three variances, which only weight the visits


def divided_by_covariance(
    table: NDArray, errors: NDArray, spreads: NDArray, time: NDArray, subject: NDArray
) -> NDArray:
    """Each subject's rows of `table`, by the covariance of their `errors`, whose SDs are the `spreads`."""
    some = even_draws(subject) < ENOUGH_SUBJECTS / (subject.max() + 1)
    few = _Schedules.of(time[some], subject[some])
    scores = (errors / spreads)[some, None]

    def loss(log_variances: NDArray) -> float:
        divided, log_determinant = few.divided(scores, log_variances)
        return np.log(np.mean(scores * divided)) + log_determinant / len(scores)

    best = optimize.minimize(loss, np.zeros(3), bounds=[(-8, 8)] * 3, options={"eps": 1e-6, "ftol": 1e-7})
    divided, _ = _Schedules.of(time, subject).divided(table / spreads[:, None], best.x)
    return divided / spreads[:, None]


@dataclass(frozen=True)
class _Schedules:
    """Each list has an entry for each number of visits."""

    rows: list[NDArray]  # (subjects, visits)
    times: list[NDArray]  # (distinct schedules, visits)
    which: list[NDArray]  # each subject's schedule

    @classmethod
    def of(cls, time: NDArray, subject: NDArray) -> "_Schedules":
        order = np.argsort(subject, kind="stable")
        counts = np.bincount(subject)[subject[order]]
        rows = [order[counts == n].reshape(-1, n) for n in np.unique(counts)]
        distinct = [np.unique(time[each], axis=0, return_inverse=True) for each in rows]
        times = [each for each, _ in distinct]
        which = [each.ravel() for _, each in distinct]  # numpy 2.0.0 gives them an axis more
        return cls(rows, times, which)

    def divided(self, table: NDArray, log_variances: NDArray) -> tuple[NDArray, float]:
        """By the correlations; and the log of their determinant."""
        result = np.empty_like(table)
        log_determinant = 0.0
        for rows, times, which in zip(self.rows, self.times, self.which, strict=True):
            correlations = _correlations(times, log_variances)
            result[rows] = np.linalg.inv(correlations)[which] @ table[rows]
            log_determinant += np.linalg.slogdet(correlations).logabsdet[which].sum()
        return result, log_determinant


def _correlations(times: NDArray, log_variances: NDArray) -> NDArray:
    """(schedules, visits, visits). The variances are relative to that of the noise."""
    level, walk, slope = np.exp(log_variances)
    s = times[:, :, None]
    t = times[:, None]
    covariances = np.eye(times.shape[1]) + level + walk * np.minimum(s, t) + slope * s * t
    spreads = np.sqrt(np.einsum("nkk->nk", covariances))
    return covariances / spreads[:, None] / spreads[:, :, None]
