"""Use change within subjects to correct the slope of curves that were fitted across them.

Across subjects, the luck of who was seen early and who late tilts a curve. A subject's own change is free
of that luck, but may differ from the population's slope for real reasons, such as ageing.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

FEWEST_REPEATS = 10


def tilt(z: NDArray, progress: NDArray, subject: NDArray) -> NDArray:
    """Per marker, the slope along centred `progress` that is left in the scores `z` (rows, markers).

    It is the within-subject slope, weighted by its precision beside the fit's, and trusted less and less
    once it is further from the fit than luck explains.
    """
    sum_by_subject = csr_array((np.ones(len(subject)), (subject, np.arange(len(subject)))))
    seen = ~np.isnan(z)
    z = np.nan_to_num(z)
    p = progress[:, None]
    n, sp, spp, sz, spz = (sum_by_subject @ x for x in (seen * 1.0, seen * p, seen * p**2, z, z * p))
    spread = spp - sp**2 / np.maximum(n, 1)
    trend = spz - sp * sz / np.maximum(n, 1)
    within = spread.sum(axis=0) + 1e-9
    slope = trend.sum(axis=0) / within
    # Each subject's influence on the fit's slope, and on its difference from the within-subject one.
    on_fit = spz / (spp.sum(axis=0) + 1e-9)
    on_difference = on_fit - (trend - slope * spread) / within
    luck = (on_difference**2).sum(axis=0)
    shared = np.clip((on_fit * on_difference).sum(axis=0), 0, luck)
    shrunk = slope * shared / np.maximum(luck, slope**2 / 3 + 1e-100)
    return np.where((spread > 1e-9).sum(axis=0) >= FEWEST_REPEATS, shrunk, 0.0)
