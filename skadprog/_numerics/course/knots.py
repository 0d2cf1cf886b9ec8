"""The knots of one marker's map from values to normal scores, from the ranks of its values.

Each function takes the marker's distinct `levels`, in order, and their `counts`. It returns the knots' values
and their scores.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.constants import (
    FARTHEST_SCORE,
    FEWEST_RANKED,
    LEAST_KNOT_SPAN,
    MAP_KNOTS,
    OUTER_SHARES,
    OUTER_VALUES,
)


def number_knots(levels: NDArray, counts: NDArray, bounds: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """At evenly spaced scores."""
    n_values = counts.sum()
    y, share_below = _ranked(levels, counts, bounds, step)
    z = ndtri(share_below)

    reach = -ndtri(np.clip(OUTER_VALUES / n_values, *OUTER_SHARES))
    low, high = max(z[0], -reach), min(z[-1], reach)
    if high - low <= LEAST_KNOT_SPAN:
        low, high = z[[0, -1]]
    scores = np.linspace(low, high, MAP_KNOTS)

    if n_values < FEWEST_RANKED:
        line = np.polyfit(z, y, 1, w=np.sqrt(counts))
        return _with_ends(np.polyval(line, scores), scores)
    return _with_ends(np.interp(scores, z, y), scores)


def grade_knots(levels: NDArray, counts: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """Halfway between grades, where the cohort's shares put them."""
    grades = ((levels - levels[0]) / step).round().astype(int)
    counts = np.bincount(grades, counts) + 0.5  # so that no grade is impossible
    n_edges = len(counts) - 1
    edges = np.arange(n_edges) + 0.5
    z = ndtri(np.cumsum(counts)[:-1] / counts.sum())

    # All maps have as many knots. So few grades get more beyond the last, and many are thinned out.
    beyond = np.arange(1, MAP_KNOTS)
    edges = np.append(edges, edges[-1] + beyond)
    z = np.append(z, z[-1] + beyond)
    chosen = np.linspace(0, max(n_edges, MAP_KNOTS) - 1, MAP_KNOTS).round().astype(int)
    return _with_ends(levels[0] + step * edges[chosen], z[chosen])


def _ranked(levels: NDArray, counts: NDArray, bounds: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """Values, and the share of the cohort below each. A level at a bound gives only its inner edge."""
    n_values = counts.sum()
    y = levels.copy()
    share_below = (np.cumsum(counts) - counts / 2) / n_values
    if len(levels) <= 2:
        return y, share_below
    if levels[0] == bounds[0]:
        y[0] += min(step, levels[1] - levels[0]) / 2
        share_below[0] += counts[0] / (2 * n_values)
    if levels[-1] == bounds[1]:
        y[-1] -= min(step, levels[-1] - levels[-2]) / 2
        share_below[-1] -= counts[-1] / (2 * n_values)
    return y, share_below


def _with_ends(values: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
    """With a far knot at each end, to which the map goes straight on as over its last two segments."""
    low_slope = (values[2] - values[0]) / (scores[2] - scores[0])
    high_slope = (values[-1] - values[-3]) / (scores[-1] - scores[-3])
    values = np.hstack(
        [values[0] - FARTHEST_SCORE * low_slope, values, values[-1] + FARTHEST_SCORE * high_slope]
    )
    scores = np.hstack([scores[0] - FARTHEST_SCORE, scores, scores[-1] + FARTHEST_SCORE])
    return values, scores
