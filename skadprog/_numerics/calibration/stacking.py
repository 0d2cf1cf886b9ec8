"""Weights for combining held-out predictions."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

STEPS = 8


def stack_weights(candidates: NDArray, truth: NDArray, n_independent: float, power: int) -> NDArray:
    """Convex weights for the columns of `candidates`, under the loss |error| ** power.

    They are a posterior mean, not the best weights, which would follow noise. The prior favours the
    first column.
    """
    k = candidates.shape[1]
    shares = combinations_with_replacement(range(k), STEPS)
    weights = np.array([np.bincount(share, minlength=k) for share in shares]) / STEPS
    loss = np.array([np.mean(np.abs(candidates @ w - truth) ** power) for w in weights]) + 1e-12
    belief = (weights[:, 0] + 0.5) * (loss.min() / loss) ** (n_independent / power)
    return belief @ weights / belief.sum()
