"""The grid of time warps p = p0 + r · t, and what a posterior over it says.

Time t runs from the subject's first visit. Weights have shape (rows, nodes) and sum to 1 in each row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.records import Queries, Records, ranges


@dataclass(frozen=True)
class WarpGrid:
    """Every pair of a rate and a start. Onset is seen when progress passes a threshold near 0."""

    starts: NDArray
    rates: NDArray
    blur: float  # SD of that threshold

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rates), len(self.starts)

    @cached_property
    def p0(self) -> NDArray:
        return np.tile(self.starts, len(self.rates))

    @cached_property
    def r(self) -> NDArray:
        return np.repeat(self.rates, len(self.starts))

    @cached_property
    def spread(self) -> NDArray:
        """SD of progress at onset for each node, which stands for a cell and not for a point."""
        return np.tile(np.hypot(self.blur, 0.4 * np.gradient(self.starts)), len(self.rates))

    def progress(self, time: NDArray) -> NDArray:
        return self.p0 + time[..., None] * self.r

    def onset_by(self, time: NDArray) -> NDArray:
        """P(onset ≤ time) for each node."""
        return ndtr(self.progress(time) / self.spread)

    def onset_after(self, time: NDArray) -> NDArray:
        return ndtr(-self.progress(time) / self.spread)


class WarpModel(Protocol):
    """What a staging method provides. Each summary takes the log-weights and times of some rows."""

    @property
    def grid(self) -> WarpGrid: ...

    def log_posteriors(self, records: Records) -> Iterator[tuple[NDArray, NDArray]]:
        """Rows and their unnormalised log-weights, given each row's visit and the earlier ones."""

    def warp(self, log_weights: NDArray, time: NDArray) -> NDArray:
        """Progress and rate: (rows, 2)."""

    def since_onset(self, log_weights: NDArray, time: NDArray, q: NDArray) -> NDArray:
        """Quantiles (rows, q) of the time since onset. q = 0.5 gives the estimate."""

    def risk(self, log_weights: NDArray, time: NDArray, horizons: NDArray) -> NDArray:
        """(rows, horizons)."""

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        """(queries, q, markers)."""


def summarise(model: WarpModel, records: Records, summary: Callable, whole: bool = False) -> NDArray:
    """`summary(log_weights, time)` for every row: from the visits so far or, if `whole`, from all of them."""
    places, parts = [], []
    for rows, log_weights in model.log_posteriors(records):
        if whole:
            subjects = records.subject[rows]
            counts = np.where(records.last[subjects] == rows, records.counts[subjects], 0)
            rows, log_weights = (
                ranges(records.first[subjects], counts),
                np.repeat(log_weights, counts, axis=0),
            )
        if len(rows):
            places.append(rows)
            parts.append(summary(log_weights, records.time[rows]))
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def normalise(log_weights: NDArray) -> NDArray:
    weights = np.exp(np.maximum(log_weights - log_weights.max(axis=-1, keepdims=True), -300))
    return weights / weights.sum(axis=-1, keepdims=True)


def risk(grid: WarpGrid, weights: NDArray, time: NDArray, horizons: NDArray) -> NDArray:
    """P(onset within each horizon | none by `time`): (rows, horizons). Horizons may differ by row."""
    free = np.column_stack([np.vecdot(weights, grid.onset_after(time + ahead)) for ahead in (0, *horizons.T)])
    return np.clip(1 - free[:, 1:] / (free[:, :1] + 1e-300), 0, 1) * (horizons > 0)


def histogram_quantiles(mass: NDArray, edges: NDArray, q: NDArray) -> NDArray:
    """Quantiles (rows, q) of histograms (rows, bins) that sum to 1."""
    upper = np.cumsum(mass, axis=1)
    k = np.minimum((upper[:, None] < q[:, None]).sum(axis=2), mass.shape[1] - 1)
    short = (np.take_along_axis(upper, k, 1) - q) / (np.take_along_axis(mass, k, 1) + 1e-300)
    return edges[k + 1] - np.clip(short, 0, 1) * np.diff(edges)[k]
