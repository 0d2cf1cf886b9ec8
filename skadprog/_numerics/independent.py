"""The published time warp: maximum likelihood, with every marker and visit taken as independent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
from skadprog._numerics.tolerances import SLACK, TINY_CHANCE

STARTS = 161  # values of progress at the first visit that the search tries
MARGIN = 0.1  # how far the search goes beyond each end of the curves, as a share of their span
RATES = np.arange(31) / 10  # that the search tries
TABLE_LENGTH = 4 * STARTS  # steps of progress, by which the curves have long levelled off
TIEBREAK = 1e-8  # in log-likelihood: above rounding, and below any real difference
BATCH = 16  # subjects at a time, whose tables stay in the cache
MEAN_QUANTILES = 32  # that are averaged for a forecast's mean


@dataclass(frozen=True)
class IndependentWarps:
    curves: Curves
    grid: States
    scatter: NDArray  # per marker, the SD of a subject's normal scores around their own mean

    @classmethod
    def learn(cls, curves: Curves, records: Records, onsets: Onsets, affine: bool) -> "IndependentWarps":
        low, high = curves.span + MARGIN * np.ptp(curves.span) * np.array([-1, 1])
        grid = States(np.linspace(low, high, STARTS), RATES if affine else np.ones(1), 0.0)
        progress = onsets.progress(records)
        known = ~np.isnan(progress)
        z = np.full(records.values.shape, np.nan)
        z[known] = curves.zscore(records.values[known], curves.eta(progress[known], records.x[known]))
        change = np.diff(z, axis=0)[np.diff(records.subject) == 0]
        # One pseudo-pair of unrelated visits stands in where there are no repeats.
        squares = np.nansum(change**2, axis=0) / 2 + 1
        n_pairs = (~np.isnan(change)).sum(axis=0) + 1
        return cls(curves, grid, np.sqrt(squares / n_pairs))

    @cached_property
    def _eta(self) -> list[NDArray]:
        """The curves, tabulated on the starts' spacing."""
        first, second = self.grid.starts[:2]
        return self.curves.eta(first + (second - first) * np.arange(TABLE_LENGTH))

    def log_posteriors(self, records: Records) -> Iterator[tuple[NDArray, NDArray]]:
        grid = self.grid
        # Of equally likely warps, as at a first visit, prefer rate 1 and the middle of the search.
        off_centre = np.abs(grid.p0 - grid.starts.mean()) / np.ptp(grid.starts)
        tiebreak = -TIEBREAK * (np.abs(grid.r - 1) + off_centre)
        for batch in records.batches(BATCH):
            total = np.tile(tiebreak, (len(batch[0]), 1))
            for rows in batch:
                total = total[: len(rows)]
                total += self._log_likelihood(records, rows)
                yield rows, total

    def _log_likelihood(self, records: Records, rows: NDArray) -> NDArray:
        """Tabulate each visit over progress once; a rate only shifts the starts along that table."""
        mu, log_sigma, skew = self._eta
        spacing = self.grid.starts[1] - self.grid.starts[0]
        shift = records.time[rows, None] * self.grid.rates / spacing  # (rows, rates), in steps of the table
        shift = np.minimum(shift, len(mu) - STARTS - 1)
        whole = shift.astype(np.intp)
        reach = slice(whole.max() + STARTS + 1)
        mu = mu[reach] + (records.x[rows] @ self.curves.effects)[:, None]
        values = records.values[rows, None]
        densities = self.curves.logpdf(values, [mu, log_sigma[reach], skew[reach]])
        table = densities.sum(axis=2, where=~np.isnan(values))
        every_window = sliding_window_view(table, STARTS + 1, axis=1)
        windows = every_window[np.arange(len(rows))[:, None], whole]  # (rows, rates, starts + 1)
        interpolated = windows[..., :-1] + (shift - whole)[..., None] * np.diff(windows)
        return interpolated.reshape(len(rows), -1)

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
            rate = self.grid.r[state]
            return np.column_stack([self.grid.p0[state] + rate * time, rate])

        return self._each_row(records, whole, best)

    def since_onset(self, records: Records, whole: bool, q: NDArray, seen: bool) -> NDArray:
        """Among the warps that a training subject could have: rate 1, and a start within the curves' span.

        The method learns from nobody else, so `seen` makes no difference.
        """
        starts = self.grid.starts
        low, high = self.curves.span
        within_span = (starts >= low) & (starts <= high)
        spacing = starts[1] - starts[0]
        edges = np.append(starts, starts[-1] + spacing) - spacing / 2

        def quantiles(log_weights: NDArray, time: NDArray) -> NDArray:
            allowed = np.where(within_span, log_weights[:, self.grid.r == 1], -np.inf)
            ends = histogram_quantiles(normalise(allowed), edges, q)
            likeliest = starts[allowed.argmax(axis=1), None]
            return around(likeliest, ends, q) + time[:, None]

        return self._each_row(records, whole, quantiles)

    def risk(self, records: Records, whole: bool, horizons: NDArray, event: int) -> NDArray:
        def by_horizon(log_weights: NDArray, time: NDArray) -> NDArray:
            weights = normalise(log_weights)
            free = [np.vecdot(weights, self.grid.onset_after(time + ahead)) for ahead in (0, *horizons)]
            free_now, free_then = np.hsplit(np.column_stack(free), [1])
            risks = np.clip(1 - free_then / (free_now + TINY_CHANCE), 0, 1)
            return risks * (horizons > 0)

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
        q = (np.arange(MEAN_QUANTILES) + 0.5) / MEAN_QUANTILES
        return self.forecast(records, queries, q).mean(axis=1, keepdims=True)

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        """Follow the mean quantile that the subject has kept so far."""
        origins, origin = np.unique(queries.origin, return_inverse=True)
        progress, rate = self.warp(records)[origins].T
        share, n = self._mean_quantile(records, origins, progress, rate)
        spread = np.where(n > 0, self.scatter * np.sqrt(1 + 1 / np.maximum(n, 1)), 1.0)
        centre = ndtri(np.clip(share, SLACK, 1 - SLACK))
        z = centre[origin] + ndtri(q)[:, None, None] * spread[origin]
        eta = self.curves.eta(progress[origin] + rate[origin] * queries.ahead, queries.x)
        return self.curves.value(z, eta).swapaxes(0, 1)

    def _mean_quantile(
        self, records: Records, origins: NDArray, progress: NDArray, rate: NDArray
    ) -> tuple[NDArray, NDArray]:
        """(origins, markers): the mean quantile of the values up to each origin, and how many they are."""
        first = records.first[records.subject[origins]]
        lengths = origins - first + 1
        past = ranges(first, lengths)
        owner = np.repeat(np.arange(len(origins)), lengths)
        then = progress[owner] + rate[owner] * (records.time[past] - records.time[origins][owner])
        eta = self.curves.eta(then, records.x[past])
        shares = ndtr(self.curves.zscore(records.values[past], eta))

        starts = np.cumsum(lengths) - lengths
        n = np.add.reduceat(~np.isnan(shares), starts, dtype=float)
        totals = np.add.reduceat(np.nan_to_num(shares), starts)
        return np.where(n > 0, totals / np.maximum(n, 1), 0.5), n
