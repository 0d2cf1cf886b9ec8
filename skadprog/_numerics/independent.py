"""The published time warp: maximum likelihood, with every marker and visit taken as independent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.quantiles import around, histogram_quantiles
from skadprog._numerics.course.states import States, normalise
from skadprog._numerics.curves import Curves
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records, ranges

STARTS = 161
MARGIN = 0.1  # how far the search goes beyond each end of the curves, as a share of their span
RATES = np.arange(31) / 10
BATCH = 16


@dataclass(frozen=True)
class IndependentWarps:
    curves: Curves
    grid: States
    scatter: NDArray  # per marker, the SD of a subject's normal scores around their own mean

    @classmethod
    def learn(cls, curves: Curves, records: Records, onsets: Onsets, affine: bool) -> "IndependentWarps":
        low, high = curves.span + MARGIN * np.ptp(curves.span) * np.array([-1, 1])
        grid = States(np.linspace(low, high, STARTS), RATES if affine else np.ones(1), 0.0)
        model = cls(curves, grid, np.ones(records.values.shape[1]))
        progress = onsets.progress(records)
        known = ~np.isnan(progress)
        z = np.full(records.values.shape, np.nan)
        z[known] = curves.zscore(records.values[known], curves.eta(progress[known], records.x[known]))
        change = np.diff(z, axis=0)[np.diff(records.subject) == 0]
        # One pseudo-pair of unrelated visits stands in where there are no repeats.
        return replace(
            model, scatter=np.sqrt((np.nansum(change**2, 0) / 2 + 1) / ((change == change).sum(0) + 1))
        )

    @cached_property
    def _eta(self) -> list[NDArray]:
        """The curves on the starts' spacing, continued until they have long levelled off."""
        first, second = self.grid.starts[:2]
        return self.curves.eta(first + (second - first) * np.arange(4 * STARTS))

    def log_posteriors(self, records: Records) -> Iterator[tuple[NDArray, NDArray]]:
        grid = self.grid
        # Of equally likely warps, as at a first visit, prefer rate 1 and the middle of the search.
        tiebreak = -1e-8 * (np.abs(grid.r - 1) + np.abs(grid.p0 - grid.starts.mean()) / np.ptp(grid.starts))
        for batch in records.batches(BATCH):
            total = np.tile(tiebreak, (len(batch[0]), 1))
            for rows in batch:
                total = total[: len(rows)]
                total += self._log_likelihood(records, rows)
                yield rows, total

    def _log_likelihood(self, records: Records, rows: NDArray) -> NDArray:
        """Tabulate each visit over progress once; a rate only shifts the starts along that table."""
        mu, log_sigma, skew = self._eta
        shift = records.time[rows, None] * self.grid.rates / (self.grid.starts[1] - self.grid.starts[0])
        shift = np.minimum(shift, len(mu) - STARTS - 1)
        whole = shift.astype(np.intp)
        reach = slice(whole.max() + STARTS + 1)
        mu = mu[reach] + (records.x[rows] @ self.curves.effects)[:, None]
        values = records.values[rows, None]
        densities = self.curves.logpdf(values, [mu, log_sigma[reach], skew[reach]])
        table = densities.sum(axis=2, where=~np.isnan(values))
        windows = sliding_window_view(table, STARTS + 1, axis=1)[np.arange(len(rows))[:, None], whole]
        return (windows[..., :-1] + (shift - whole)[..., None] * np.diff(windows)).reshape(len(rows), -1)

    @property
    def axes(self) -> tuple[NDArray, NDArray]:
        return self.grid.rates, self.grid.starts

    def quantiles(self, progress: NDArray, x: NDArray, subtype: int, q: NDArray) -> NDArray:
        """(progress, q, markers): among the people there."""
        return self.curves.value(ndtri(q)[:, None, None], self.curves.eta(progress, x)).swapaxes(0, 1)

    def weights(self, records: Records, whole: bool) -> NDArray:
        return self._each_row(records, whole, lambda log_weights, _: normalise(log_weights))

    def warp(self, records: Records, whole: bool = False) -> NDArray:
        def best(log_weights: NDArray, time: NDArray) -> NDArray:
            state = log_weights.argmax(axis=1)
            return np.column_stack([self.grid.p0[state] + self.grid.r[state] * time, self.grid.r[state]])

        return self._each_row(records, whole, best)

    def since_onset(self, records: Records, whole: bool, q: NDArray, seen: bool) -> NDArray:
        """Among the warps that a training subject could have: rate 1, and a start within the curves' span.

        The method learns from nobody else, so `seen` makes no difference.
        """
        starts = self.grid.starts
        (low, high) = self.curves.span
        edges = np.append(starts, 2 * starts[-1] - starts[-2]) - (starts[1] - starts[0]) / 2

        def quantiles(log_weights: NDArray, time: NDArray) -> NDArray:
            allowed = np.where((starts >= low) & (starts <= high), log_weights[:, self.grid.r == 1], -np.inf)
            ends = histogram_quantiles(normalise(allowed), edges, q)
            return around(starts[allowed.argmax(axis=1), None], ends, q) + time[:, None]

        return self._each_row(records, whole, quantiles)

    def risk(self, records: Records, whole: bool, horizons: NDArray, event: int) -> NDArray:
        def by_horizon(log_weights: NDArray, time: NDArray) -> NDArray:
            weights = normalise(log_weights)
            free = np.column_stack(
                [np.vecdot(weights, self.grid.onset_after(time + h)) for h in (0, *horizons)]
            )
            return np.clip(1 - free[:, 1:] / (free[:, :1] + 1e-300), 0, 1) * (horizons > 0)

        return self._each_row(records, whole, by_horizon)

    def _each_row(self, records: Records, whole: bool, summary: Callable) -> NDArray:
        """`summary(log_weights, time)`: from the visits so far or, if `whole`, from all of them."""
        places = []
        parts = []
        for rows, log_weights in self.log_posteriors(records):
            if whole:
                subjects = records.subject[rows]
                counts = np.where(records.last[subjects] == rows, records.counts[subjects], 0)
                rows = ranges(records.first[subjects], counts)
                log_weights = log_weights.repeat(counts, axis=0)
            if len(rows):
                places.append(rows)
                parts.append(summary(log_weights, records.time[rows]))
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]

    def forecast_mean(self, records: Records, queries: Queries) -> NDArray:
        return self.forecast(records, queries, (np.arange(32) + 0.5) / 32).mean(axis=1, keepdims=True)

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        """Follow the mean quantile that the subject has kept so far."""
        origins, origin = np.unique(queries.origin, return_inverse=True)
        progress, rate = self.warp(records)[origins].T
        first = records.first[records.subject[origins]]
        lengths = origins - first + 1
        past = ranges(first, lengths)
        owner = np.repeat(np.arange(len(origins)), lengths)
        then = progress[owner] + rate[owner] * (records.time[past] - records.time[origins][owner])
        shares = ndtr(self.curves.zscore(records.values[past], self.curves.eta(then, records.x[past])))
        starts = np.cumsum(lengths) - lengths
        n = np.add.reduceat(~np.isnan(shares), starts, dtype=float)
        share = np.where(n > 0, np.add.reduceat(np.nan_to_num(shares), starts) / np.maximum(n, 1), 0.5)
        spread = np.where(n > 0, self.scatter * np.sqrt(1 + 1 / np.maximum(n, 1)), 1.0)
        z = ndtri(np.clip(share, 1e-9, 1 - 1e-9))[origin] + ndtri(q)[:, None, None] * spread[origin]
        eta = self.curves.eta(progress[origin] + rate[origin] * queries.ahead, queries.x)
        return self.curves.value(z, eta).swapaxes(0, 1)
