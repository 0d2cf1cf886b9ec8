"""Weights for combining held-out predictions."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import STACKING_STEPS
from skadprog._numerics.course.constants import LEAST_SHARE


def stack_weights(candidates: NDArray, truth: NDArray, n_independent: float, power: int) -> NDArray:
    """Convex weights for the columns of `candidates`, under the loss |error| ** power.

    They are a posterior mean, not the best weights, which would follow noise. The prior favours the
    first column.
    """
    n_candidates = candidates.shape[1]
    choices = combinations_with_replacement(range(n_candidates), STACKING_STEPS)
    weights = np.array([np.bincount(choice, minlength=n_candidates) for choice in choices]) / STACKING_STEPS
    loss = np.array([np.mean(np.abs(candidates @ each - truth) ** power) for each in weights]) + LEAST_SHARE
    prior = weights[:, 0] + 0.5  # the first column alone is three times as likely as a mix without it
    likelihood = (loss.min() / loss) ** (n_independent / power)
    posterior = prior * likelihood
    return posterior @ weights / posterior.sum()
