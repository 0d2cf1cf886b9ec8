"""Put markers on a common scale, so that units and gross outliers do not reach a fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.tolerances import ROUNDING, SLACK

# Training values further than this beyond the 5th or 95th centile are pulled in.
OUTLIER_SPREADS = 4.0
CENTRAL_WIDTH = 3.29  # SDs from a normal's 5th centile to its 95th
SKEWED = 3  # a marker is very skewed if its upper half is so many times as wide as its lower half
# Its knee lies well below its usual values, but not so far that values near 0 become outliers.
KNEE_BELOW_LOW = 4
KNEE_BELOW_MEDIAN = 100
JITTER_PER_STEP = 0.2  # the SD that stands for rounding to a marker's levels
LEAST_JITTER = 1e-3  # keeps σ above 0 where a continuous marker has ties
MOST_U = 1e30  # whose square is still a number
MOST_EXPONENT = 200  # likewise


@dataclass(frozen=True)
class Scales:
    """u = (h(y) − centre) / spread for each marker; h is asinh(y / knee) for very skewed ones, else y."""

    knee: NDArray  # 0 where h(y) = y
    centre: NDArray  # NaN for a marker that was never measured
    spread: NDArray
    fences: NDArray  # (2, markers), in u
    step: NDArray  # the gap between the levels of a coarse marker, in y; 0 for a continuous one
    varies: NDArray

    @classmethod
    def learn(cls, y: NDArray) -> "Scales":
        ordered = np.sort(y, axis=0)
        least, low, middle, high, most = sorted_quantiles(ordered, [0, 0.05, 0.5, 0.95, 1])
        varying = varies(least, most)
        step = resolution(ordered)
        # Yeo-Johnson alone cannot straighten a positive marker that spans orders of magnitude.
        positive = (least >= 0) & (middle > 0)
        skewed = varying & positive & (step == 0) & (high - middle > SKEWED * (middle - low))
        knee = np.where(skewed, np.maximum(low / KNEE_BELOW_LOW, middle / KNEE_BELOW_MEDIAN), 0.0)
        least, low, middle, high, most = _bend(np.array([least, low, middle, high, most]), knee)

        # Where nearly all values are equal, only the extremes show a width.
        width = np.where(high - low > SLACK * (most - least), high - low, most - least)
        spread = np.where(varying, width / CENTRAL_WIDTH, 1.0)
        fences = (np.array([low, high]) - middle) / spread + np.array([[-OUTLIER_SPREADS], [OUTLIER_SPREADS]])
        return cls(knee, middle, spread, fences, step, varying)

    def forward(self, y: NDArray) -> NDArray:
        """Markers lie along the last axis. A marker that did not vary gives 0."""
        u = (_bend(y, self.knee) - np.nan_to_num(self.centre)) / self.spread
        return np.clip(u, -MOST_U, MOST_U) * self.varies

    def fenced(self, y: NDArray) -> NDArray:
        """u to learn from: gross outliers are pulled in, and a marker that did not vary is all gaps."""
        return np.where(self.varies, np.clip(self.forward(y), *self.fences), np.nan)

    @property
    def jitter(self) -> NDArray:
        """The rounding error of u."""
        return np.maximum(JITTER_PER_STEP * self.step / self.spread, LEAST_JITTER)

    def inverse(self, u: NDArray) -> NDArray:
        h = u * (self.spread * self.varies) + self.centre
        if not self.knee.any():
            return h
        unbent = self.knee * np.sinh(np.clip(h, -MOST_EXPONENT, MOST_EXPONENT))
        return np.where(self.knee > 0, unbent, h)

    def log_slope(self, y: NDArray) -> NDArray:
        """log du/dy."""
        if not self.knee.any():
            return -np.log(self.spread)
        return -np.log(self.spread * np.where(self.knee > 0, np.hypot(y, self.knee), 1.0))


def varies(least: NDArray, most: NDArray) -> NDArray:
    """Whether the extremes of a marker differ by more than rounding."""
    return most - least > ROUNDING * np.maximum(np.abs(least), np.abs(most))


def sorted_quantiles(ordered: NDArray, q: list[float] | NDArray) -> NDArray:
    """Quantiles (q, markers) of columns that are sorted with their NaNs last. Each is an observed value."""
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    position = np.outer(q, last)
    # Towards the median, so that one outlier in a small sample is not a quantile.
    rank = np.where(position < last / 2, np.ceil(position - SLACK), np.floor(position + SLACK))
    return np.take_along_axis(ordered, rank.astype(int), axis=0)


def resolution(ordered: NDArray) -> NDArray:
    """The usual gap between the levels of each sorted column, or 0 where its values seldom tie."""
    gaps = np.diff(ordered, axis=0)
    step = np.zeros(ordered.shape[1])
    mostly_tied = (gaps == 0).sum(axis=0) > (gaps > 0).sum(axis=0)
    for marker in np.flatnonzero(mostly_tied):
        values = ordered[:, marker]
        counts = np.unique_counts(values[~np.isnan(values)]).counts
        # A pile at a detection limit does not make the rest of the values coarse.
        if len(counts) > 1 and (counts > 1).mean() >= 0.5:
            own_gaps = gaps[:, marker]
            step[marker] = np.quantile(own_gaps[own_gaps > 0], 0.5, method="lower")
    return step


def censoring(y: NDArray, bounds: NDArray) -> NDArray:
    """−1 for a value at its floor, +1 at its ceiling, else 0. `bounds` has shape (2, markers)."""
    at_floor = y <= bounds[0]
    at_ceiling = y >= bounds[1]
    return at_ceiling.view(np.int8) - at_floor.view(np.int8)


def _bend(y: NDArray, knee: NDArray) -> NDArray:
    """h(y)."""
    if not knee.any():
        return y
    bent = knee > 0
    return np.where(bent, np.arcsinh(y / np.where(bent, knee, 1.0)), y)
