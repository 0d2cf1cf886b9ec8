"""Each subject's record so far, as features for ordinary learners."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records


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
        n, st, stt, sy, sty = np.moveaxis(sums, 1, 0)
        spread = n * stt - st**2
        slope = (n * sty - st * sy) / np.where(spread > 1e-6, spread, np.nan)
        return cls(last, sy / np.where(n > 0, n, np.nan), slope)

    def filled(self, levels: NDArray) -> "History":
        """Until more is known, each marker stands still at its entry in `levels`."""
        last = np.where(np.isnan(self.last), levels, self.last)
        mean = np.where(np.isnan(self.mean), levels, self.mean)
        return History(last, mean, np.nan_to_num(self.slope))
