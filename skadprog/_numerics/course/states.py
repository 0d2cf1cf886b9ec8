"""The grid of hidden states. A subject in a state has the progress p = start + rate · t.

Time t runs from the subject's first visit. Weights have shape (rows, states) and sum to 1 in each row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.constants import CELL_SD, LEAST_LOG_WEIGHT
from skadprog._numerics.normal import density


@dataclass(frozen=True)
class States:
    """Every subtype, rate and start. Onset is seen when progress passes a threshold near 0."""

    starts: NDArray
    rates: NDArray
    blur: float  # SD of that threshold
    n_subtypes: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n_subtypes, len(self.rates), len(self.starts)

    @cached_property
    def p0(self) -> NDArray:
        """Each state's start."""
        return self._each(self.starts)

    @cached_property
    def r(self) -> NDArray:
        """Each state's rate."""
        return self._each(self.rates[:, None])

    @cached_property
    def subtype(self) -> NDArray:
        return self._each(np.arange(self.n_subtypes)[:, None, None])

    @cached_property
    def spread(self) -> NDArray:
        """SD of progress at onset for each state, which stands for a cell and not for a point."""
        return self._each(np.hypot(self.blur, CELL_SD * np.gradient(self.starts)))

    def progress(self, time: NDArray) -> NDArray:
        return self.p0 + time[..., None] * self.r

    def onset_by(self, time: NDArray) -> NDArray:
        """P(onset ≤ time) for each state."""
        return ndtr(self.progress(time) / self.spread)

    def onset_after(self, time: NDArray) -> NDArray:
        return ndtr(-self.progress(time) / self.spread)

    def onset_between(self, edges: NDArray) -> NDArray:
        """(states, bins): the chance of onset in each bin of time."""
        by = np.diff(self.onset_by(edges), axis=0)
        after = np.diff(self.onset_after(edges), axis=0)
        return np.maximum(by, -after).T  # each has digits in one tail

    def free_until(self, time: NDArray) -> NDArray:
        """As `onset_after`, for times from 0 on. Here the start alone says whether onset was past at 0."""
        return self.onset_after(time) / self._own_side * (self.p0 < 0)

    def onset_density(self, time: NDArray) -> NDArray:
        """Of the time of onset. Again the start alone says on which side of 0 that lies."""
        height = density(self.progress(time) / self.spread) * self.r / self.spread
        possible = (self.p0 < 0) == (time[:, None] > 0)
        return height / self._own_side * possible

    @cached_property
    def _own_side(self) -> NDArray:
        """The chance that the blurred threshold leaves each start on its own side of onset."""
        return ndtr(np.abs(self.p0) / self.spread)

    def warp(self, weights: NDArray, time: NDArray) -> NDArray:
        """The mean progress and rate: (rows, 2)."""
        rate = weights @ self.r
        return np.column_stack([weights @ self.p0 + rate * time, rate])

    def subtypes(self, weights: NDArray) -> NDArray:
        """The weights (..., subtypes) of the subtypes."""
        return weights.reshape(*weights.shape[:-1], self.n_subtypes, -1).sum(axis=-1)

    def median_start(self, weights: NDArray) -> float:
        """Of people whose weights add up to these."""
        shares = weights.reshape(self.shape).sum(axis=(0, 1)) / weights.sum()
        return float(np.interp(0.5, np.cumsum(shares) - shares / 2, self.starts))

    def _each(self, values: NDArray) -> NDArray:
        return np.broadcast_to(values, self.shape).flatten()


def normalise(log_weights: NDArray) -> NDArray:
    relative = log_weights - log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(np.maximum(relative, LEAST_LOG_WEIGHT))
    return weights / weights.sum(axis=-1, keepdims=True)
