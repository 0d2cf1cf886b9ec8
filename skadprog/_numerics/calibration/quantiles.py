"""The real quantiles of errors that the model takes for standard normal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from skadprog._numerics.calibration.constants import (
    FARTHEST_ERROR,
    FEWEST_FOR_TAILS,
    QUANTILE_LEVELS,
    QUANTILE_PRIOR_SIZE,
)
from skadprog._numerics.course.constants import LEAST_SHARE
from skadprog._numerics.normal import even_draws
from skadprog._numerics.records import in_each_row
from skadprog._numerics.scales import sorted_quantiles
from skadprog._numerics.tolerances import TINY_CHANCE


@dataclass(frozen=True)
class QuantileMap:
    """The real quantiles of errors that should be standard normal, one column per kind of error."""

    errors: NDArray  # (levels, columns), rising

    @classmethod
    def learn(cls, errors: NDArray, weight: NDArray | float) -> "QuantileMap":
        """From held-out `errors` (rows, columns) with gaps, each counting as `weight` independent ones.

        Each column is shrunk towards the pooled errors, and those towards the normal.
        """
        sizes = weight * (~np.isnan(errors)).sum(axis=0)
        pooled = _shrunk(errors.reshape(-1, 1), sizes.sum(), towards=ndtri(QUANTILE_LEVELS)[:, None])
        quantiles = _shrunk(errors, sizes, towards=pooled)
        return cls(np.broadcast_to(quantiles, (len(QUANTILE_LEVELS), errors.shape[1])).copy())

    def with_tails(self, n: NDArray) -> "QuantileMap":
        """With the tails of Student's t, since each column's spread is known from only n people."""
        degrees = np.maximum(n, FEWEST_FOR_TAILS) - 1
        outer = QUANTILE_LEVELS != 0.5
        levels = QUANTILE_LEVELS[outer, None]
        factors = stdtrit(degrees, levels) / ndtri(levels)
        median = self.errors[~outer]
        errors = self.errors.copy()
        errors[outer] = median + (errors[outer] - median) * factors
        return QuantileMap(errors)

    def __call__(self, q: NDArray) -> NDArray:
        """The errors (q, columns) at these levels."""
        return self.at(ndtri(q)[:, None])

    def at(self, z: NDArray) -> NDArray:
        """The errors (..., columns) at these normal scores. It is linear, also beyond the outer levels."""
        knots = ndtri(QUANTILE_LEVELS)
        columns = np.arange(self.errors.shape[1])
        k = np.searchsorted(knots[1:-1], z)
        share = (z - knots[k]) / (knots[k + 1] - knots[k])
        return self.errors[k, columns] + share * np.diff(self.errors, axis=0)[k, columns]

    def below(self, errors: NDArray, column: int = 0) -> NDArray:
        """The inverse: the share of a column's errors that lie below these."""
        z = np.concatenate([[-FARTHEST_ERROR], ndtri(QUANTILE_LEVELS), [FARTHEST_ERROR]])
        knots = self.at(z[:, None])[:, column]
        return ndtr(np.interp(errors, knots, z))


def _shrunk(errors: NDArray, sizes: NDArray, towards: NDArray) -> NDArray:
    """The quantiles of each column, which is worth so many independent errors, shrunk `towards` others."""
    if not sizes.any():
        return towards
    observed = np.nan_to_num(sorted_quantiles(np.sort(errors, axis=0), QUANTILE_LEVELS))
    return (sizes * observed + QUANTILE_PRIOR_SIZE * towards) / (sizes + QUANTILE_PRIOR_SIZE)


def around(centre: NDArray, quantiles: NDArray, q: NDArray) -> NDArray:
    """Quantiles whose median is replaced by `centre`, still in order."""
    return np.select(
        [q < 0.5, q > 0.5], [np.minimum(quantiles, centre), np.maximum(quantiles, centre)], centre
    )


def within(lower: NDArray, upper: NDArray) -> NDArray:
    """A draw for each standard normal error (rows, columns) that is only known to lie between two ends."""
    inexact = lower < upper
    ends = np.array([lower[inexact], upper[inexact]])
    # The lower tail is the one that has digits, so an interval above 0 is mirrored.
    sign = np.where(ends[0] > -ends[1], -1, 1)
    low, high = ndtr(np.sort(sign * ends, axis=0))
    rows, _ = np.nonzero(inexact)
    drawn = low + even_draws(rows) * (high - low)
    errors = lower.copy()
    errors[inexact] = sign * ndtri(np.maximum(drawn, LEAST_SHARE))
    return errors


def histogram_quantiles(mass: NDArray, edges: NDArray, q: NDArray) -> NDArray:
    """Quantiles (rows, q) of histograms (rows, bins) that sum to 1. Each row may have its own edges and q."""
    edges = np.atleast_2d(edges)
    cumulative = np.cumsum(mass, axis=1)
    n_below = (cumulative[:, None] < q[..., None]).sum(axis=2)
    bins = np.minimum(n_below, mass.shape[1] - 1)

    excess = in_each_row(cumulative, bins) - q
    share_above = excess / (in_each_row(mass, bins) + TINY_CHANCE)
    start = in_each_row(edges, bins)
    end = in_each_row(edges, bins + 1)
    return end - share_above.clip(0, 1) * (end - start)
