"""Grades and values at a bound, among many markers, by expectation propagation (Minka 2001).

    z = loadings · u + own noise,    and all that is known of z is that it lies between two ends

Each interval gets a stand-in: an exact score with extra noise, which says as much about the factors u.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.compiler import compiled, internal
from skadprog._numerics.course.constants import STAND_IN_SWEEPS
from skadprog._numerics.course.matrices import inner
from skadprog._numerics.course.visit import truncated
from skadprog._numerics.normal import FENCE, LOG_ROOT_2PI


@compiled
def stand_ins(
    lower: NDArray, upper: NDArray, own: NDArray, loadings: NDArray, spread: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The scores, their extra variances, and each row's log-probability less its stand-ins' log-density.

    `own` (rows, markers) holds the variances. Beforehand, the factors have the covariance `spread`.
    """
    n, m = lower.shape
    r = loadings.shape[1]
    scores = lower.copy()
    extra = np.zeros((n, m))
    logs = np.zeros(n)
    link = np.empty(r)
    for row in range(n):
        mean = np.zeros(r)
        covariance = spread.copy()
        precision = np.zeros(m)  # of each stand-in, so far
        pull = np.zeros(m)  # and its score times that
        for sweep in range(STAND_IN_SWEEPS):
            for k in range(m):
                low = lower[row, k]
                high = upper[row, k]
                if not (low < high or (low == high and sweep == 0)):
                    continue
                for i in range(r):
                    link[i] = inner(covariance[i], loadings[k])
                variance = inner(link, loadings[k])
                centre = inner(mean, loadings[k])
                if low < high:
                    # The prediction from the other markers, without this one's last stand-in.
                    rest = 1 - precision[k] * variance
                    predicted = (centre - pull[k] * variance) / rest
                    total = variance / rest + own[row, k]
                    scores[row, k], extra[row, k], log = _stand_in(low, high, predicted, total)
                    if sweep == STAND_IN_SWEEPS - 1:
                        logs[row] += log
                weight = 1 / (own[row, k] + extra[row, k])
                score = scores[row, k] if low < high else min(max(low, -FENCE), FENCE)
                gained = weight - precision[k]
                step = (weight * score - pull[k] - gained * centre) / (1 + gained * variance)
                shrink = gained / (1 + gained * variance)
                precision[k] = weight
                pull[k] = weight * score
                for i in range(r):
                    mean[i] += step * link[i]
                    for j in range(r):
                        covariance[i, j] -= shrink * link[i] * link[j]
    return scores, extra, logs


@internal
def _stand_in(low: float, high: float, predicted: float, variance: float) -> tuple[float, float, float]:
    sd = np.sqrt(variance)
    chance, mean, left = truncated((low - predicted) / sd, (high - predicted) / sd)
    removed = max(1 - left, 1e-6)
    log_density = -0.5 * (np.log(variance / removed) + mean * mean / removed) - LOG_ROOT_2PI
    return predicted + sd * mean / removed, variance * left / removed, np.log(chance) - log_density
