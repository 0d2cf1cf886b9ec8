"""The distribution function of a mixture of normals. Compiled, since each draw meets every likely state."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.compiler import compiled, inlined
from skadprog._numerics.course.constants import HIGHEST_Z, LOWEST_Z, POINTS_PER_SD
from skadprog._numerics.course.visit import NORMAL


@compiled
def shares_below(
    scores: NDArray, spread: NDArray, query: NDArray, shares: NDArray, means: NDArray
) -> NDArray:
    """At the `scores` (queries, draws, markers), whose SDs in any one state are `spread` (queries, markers).

    Each component of a mixture has its `query`, its share, and its row of `means` (components, markers).
    """
    _, n_draws, n_markers = scores.shape
    below = np.zeros(scores.shape)
    for component, row in enumerate(query):
        share = shares[component]
        for k in range(n_markers):
            mean = means[component, k]
            per_sd = 1 / spread[row, k]
            for draw in range(n_draws):
                below[row, draw, k] += share * _normal_below((scores[row, draw, k] - mean) * per_sd)
    return below


@inlined
def _normal_below(z: float) -> float:
    """Φ(z), by Taylor's series from the nearest point of the table. Ranks need every digit."""
    z = min(max(z, LOWEST_Z), HIGHEST_Z)
    point = np.uint64((z - LOWEST_Z) * POINTS_PER_SD + 0.5)
    near = LOWEST_Z + point / POINTS_PER_SD
    step = z - near
    series = 1 + step * (-near / 2 + step * (near * near - 1) / 6)
    return NORMAL[point, 0] + NORMAL[point, 1] * step * series
