"""Ridge penalties that are chosen by leaving out one subject at a time, without a refit.

scikit-learn's ridge has one penalty for all coefficients, and leaves out rows, not subjects.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import softmax

from skadprog._numerics.calibration.constants import (
    LEAST_REPEATS,
    LOG_PENALTY_FACTORS,
    MEDIAN_ROUNDS,
    MEDIAN_SOFTNESS,
    PENALTY_SWEEPS,
)


@dataclass(frozen=True)
class _Quadratic:
    """The loss around a fit whose coefficients are `away` from the penalty's centre."""

    gradient: NDArray
    information: NDArray
    scatter: NDArray  # of the subjects' gradients
    away: NDArray

    def belief(self, penalties: NDArray) -> NDArray:
        """In each row of `penalties`. Leaving out each subject in turn costs Takeuchi's trace."""
        inverses = np.linalg.inv(self.information + penalties[:, None] * np.eye(len(self.away)))
        steps = inverses @ (self.information @ self.away + self.gradient) - self.away
        optimism = np.tensordot(inverses, self.scatter)
        loss = np.vecdot(steps @ self.information, steps) / 2 - steps @ self.gradient + optimism
        # A subject's visits repeat each other, which makes differences in loss look surer than they are.
        repeats = optimism.sum() / np.tensordot(inverses, self.information).sum()
        return softmax(-loss / max(repeats, LEAST_REPEATS))


def chosen_penalty(
    scores: NDArray, information: NDArray, away: NDArray, usual: NDArray, groups: NDArray
) -> NDArray:
    """A penalty for each coefficient: the `usual` one, times a factor for each of the `groups` from 1 on.

    `scores` are the slopes of each subject's log-likelihood, at a fit that is `away` from the penalty's
    centre. Factors are averaged by how well they do, since the best would follow noise.
    """
    gradient = scores.sum(axis=0)
    scatter = scores.T @ scores - np.outer(gradient, gradient) / len(scores)
    loss = _Quadratic(gradient, information, scatter, away)

    n_groups = groups.max()
    log_factors = np.zeros(1 + n_groups)
    for _ in range(min(PENALTY_SWEEPS, n_groups)):
        for group in range(1, 1 + n_groups):
            trials = np.tile(log_factors, (len(LOG_PENALTY_FACTORS), 1))
            trials[:, group] = LOG_PENALTY_FACTORS
            log_factors[group] = loss.belief(usual * np.exp(trials[:, groups])) @ LOG_PENALTY_FACTORS
    return usual * np.exp(log_factors[groups])


def median_regression(
    design: NDArray, errors: NDArray, subject: NDArray, usual: NDArray, groups: NDArray
) -> NDArray:
    """Coefficients for the median of `errors`, which have a spread of about 1."""
    n_before, n_after = MEDIAN_ROUNDS
    coef = _reweighted(design, errors, np.zeros(design.shape[1]), usual, n_before)
    left = errors - design @ coef
    sizes = _soft_sizes(left)
    information = design.T @ design * np.mean((MEDIAN_SOFTNESS / sizes) ** 2 / sizes)
    by_subject = csr_array((left / sizes, (subject, np.arange(len(subject)))))
    penalty = chosen_penalty(by_subject @ design, information, coef, usual, groups)
    return _reweighted(design, errors, coef, penalty, n_after)


def _reweighted(design: NDArray, errors: NDArray, coef: NDArray, penalty: NDArray, n_rounds: int) -> NDArray:
    """Least squares, with each row weighted by one over the size of what the last round left of it."""
    for _ in range(n_rounds):
        weighted = design.T * (1 / _soft_sizes(errors - design @ coef))
        coef = np.linalg.solve(weighted @ design + np.diag(penalty), weighted @ errors)
    return coef


def _soft_sizes(errors: NDArray) -> NDArray:
    return np.sqrt(errors**2 + MEDIAN_SOFTNESS**2)
