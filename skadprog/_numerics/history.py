"""Each subject's record so far, as features for ordinary learners."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records

LEAST_SPREAD = 1e-6  # of the times of the values, in squared timescales, from which they give a slope


@dataclass(frozen=True)
class History:
    """Each (rows, markers), from that visit and earlier ones; NaN until there is enough to tell."""

    last: NDArray
    mean: NDArray
    slope: NDArray

    @classmethod
    def of(cls, records: Records, values: NDArray, timescale: float) -> "History":
        seen = ~np.isnan(values)
        t = seen * records.time[:, None] / timescale
        y = np.where(seen, values, 0.0)
        sums = records.accumulate(np.add, np.stack([seen, t, t * t, y, t * y], axis=1))
        last = records.accumulate(lambda before, now: np.where(np.isnan(now), before, now), values)
        n, sum_t, sum_tt, sum_y, sum_ty = np.moveaxis(sums, 1, 0)
        mean = sum_y / np.where(n > 0, n, np.nan)
        spread = n * sum_tt - sum_t**2
        slope = (n * sum_ty - sum_t * sum_y) / np.where(spread > LEAST_SPREAD, spread, np.nan)
        return cls(last, mean, slope)

    def filled(self, levels: NDArray) -> "History":
        """Until more is known, each marker stands still at its entry in `levels`."""
        last = np.where(np.isnan(self.last), levels, self.last)
        mean = np.where(np.isnan(self.mean), levels, self.mean)
        return History(last, mean, np.nan_to_num(self.slope))
