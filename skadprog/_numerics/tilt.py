"""Use change within subjects to correct the slope of curves that were fitted across them.

Across subjects, the chance of who was seen early and who late tilts a curve. A subject's own change is free
of that chance, but may differ from the population's slope for real reasons, such as ageing.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skadprog._numerics.tolerances import SLACK, TINY

FEWEST_REPEATS = 10  # subjects who were measured twice; fewer cannot show their own scatter
SURPRISING = 3  # a squared difference of so many variances is more than chance explains


def tilt(z: NDArray, progress: NDArray, subject: NDArray) -> NDArray:
    """Per marker, the slope along centred `progress` that is left in the scores `z` (rows, markers).

    It is the within-subject slope, weighted by its precision beside the fit's, and trusted less and less
    once it is further from the fit than chance explains.
    """
    sum_by_subject = csr_array((np.ones(len(subject)), (subject, np.arange(len(subject)))))
    seen = ~np.isnan(z)
    z = np.nan_to_num(z)
    p = progress[:, None]
    n = sum_by_subject @ seen.astype(float)
    sum_p = sum_by_subject @ (seen * p)
    sum_pp = sum_by_subject @ (seen * p**2)
    sum_z = sum_by_subject @ z
    sum_pz = sum_by_subject @ (z * p)
    spread = sum_pp - sum_p**2 / np.maximum(n, 1)
    trend = sum_pz - sum_p * sum_z / np.maximum(n, 1)
    within = spread.sum(axis=0) + SLACK
    slope = trend.sum(axis=0) / within

    # Each subject's influence on the fit's slope, and on its difference from the within-subject one.
    on_fit = sum_pz / (sum_pp.sum(axis=0) + SLACK)
    on_difference = on_fit - (trend - slope * spread) / within
    chance_variance = (on_difference**2).sum(axis=0)
    shared = np.clip((on_fit * on_difference).sum(axis=0), 0, chance_variance)
    shrunk = slope * shared / np.maximum(chance_variance, slope**2 / SURPRISING + TINY)
    n_repeated = (spread > SLACK).sum(axis=0)
    return np.where(n_repeated >= FEWEST_REPEATS, shrunk, 0.0)
