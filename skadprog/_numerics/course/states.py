"""The grid of hidden states. A subject in a state has the progress p = start + rate · t.

Time t runs from the subject's first visit. Weights have shape (rows, states) and sum to 1 in each row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr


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
        return self._each(self.starts)

    @cached_property
    def r(self) -> NDArray:
        return self._each(self.rates[:, None])

    @cached_property
    def subtype(self) -> NDArray:
        return self._each(np.arange(self.n_subtypes)[:, None, None])

    @cached_property
    def spread(self) -> NDArray:
        """SD of progress at onset for each state, which stands for a cell and not for a point."""
        return self._each(np.hypot(self.blur, 0.4 * np.gradient(self.starts)))

    def progress(self, time: NDArray) -> NDArray:
        return self.p0 + time[..., None] * self.r

    def onset_by(self, time: NDArray) -> NDArray:
        """P(onset ≤ time) for each state."""
        return ndtr(self.progress(time) / self.spread)

    def onset_after(self, time: NDArray) -> NDArray:
        return ndtr(-self.progress(time) / self.spread)

    def time_free(self, window: NDArray) -> NDArray:
        """How much of a window of time each state spends before onset, on average."""
        return self.onset_after(window[0] + np.ptp(window) * (np.arange(50) + 0.5) / 50).mean(
            axis=0
        ) * np.ptp(window)

    def warp(self, weights: NDArray, time: NDArray) -> NDArray:
        """The mean progress and rate: (rows, 2)."""
        rate = weights @ self.r
        return np.column_stack([weights @ self.p0 + rate * time, rate])

    def centre(self, weights: NDArray) -> tuple[float, float]:
        """The median start and the mean rate of people whose weights add up to these."""
        shares = weights.reshape(self.shape).sum(axis=(0, 1)) / weights.sum()
        return float(np.interp(0.5, np.cumsum(shares) - shares / 2, self.starts)), float(
            weights @ self.r / weights.sum()
        )

    def _each(self, values: NDArray) -> NDArray:
        return np.broadcast_to(values, self.shape).flatten()


def normalise(log_weights: NDArray) -> NDArray:
    weights = np.exp(np.maximum(log_weights - log_weights.max(axis=-1, keepdims=True), -300))
    return weights / weights.sum(axis=-1, keepdims=True)
