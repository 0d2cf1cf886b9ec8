"""The real quantiles of errors that the model takes for standard normal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from skadprog._numerics.normal import even_draws
from skadprog._numerics.scales import sorted_quantiles

LEVELS = np.array([0.01, 0.05, 0.12, 0.25, 0.5, 0.75, 0.88, 0.95, 0.99])
PRIOR_SIZE = 30.0


@dataclass(frozen=True)
class QuantileMap:
    """The real quantiles of errors that should be standard normal, one column per kind of error."""

    errors: NDArray  # (levels, columns), rising

    @classmethod
    def learn(cls, errors: NDArray, weight: NDArray | float) -> "QuantileMap":
        """From held-out `errors` (rows, columns) with gaps, each counting as `weight` independent ones.

        Each column leans on the pooled errors, and those on the normal, as if on `PRIOR_SIZE` more.
        """
        quantiles = ndtri(LEVELS)[:, None]
        sizes = weight * (~np.isnan(errors)).sum(axis=0)
        for sample, n in (errors.reshape(-1, 1), sizes.sum()), (errors, sizes):
            if n.any():
                observed = np.nan_to_num(sorted_quantiles(np.sort(sample, axis=0), LEVELS))
                quantiles = (n * observed + PRIOR_SIZE * quantiles) / (n + PRIOR_SIZE)
        return cls(np.broadcast_to(quantiles, (len(LEVELS), errors.shape[1])).copy())

    def with_tails(self, n: NDArray) -> "QuantileMap":
        """With the tails of Student's t, since each column's spread is known from only n people."""
        n = np.maximum(n, 3)
        away = LEVELS != 0.5
        factors = stdtrit(n - 1, LEVELS[away, None]) / ndtri(LEVELS[away, None])
        errors, median = self.errors.copy(), self.errors[~away]
        errors[away] = median + (errors[away] - median) * factors
        return QuantileMap(errors)

    def __call__(self, q: NDArray) -> NDArray:
        """(q, columns)."""
        return self.at(ndtri(q)[:, None])

    def at(self, z: NDArray) -> NDArray:
        """The errors (..., columns) at these normal scores. It is linear, also beyond the outer levels."""
        knots, columns = ndtri(LEVELS), np.arange(self.errors.shape[1])
        k = np.searchsorted(knots[1:-1], z)
        share = (z - knots[k]) / (knots[k + 1] - knots[k])
        return self.errors[k, columns] + share * np.diff(self.errors, axis=0)[k, columns]

    def below(self, errors: NDArray, column: int = 0) -> NDArray:
        """The inverse: the share of a column's errors that lie below these."""
        z = np.concatenate([[-8], ndtri(LEVELS), [8]])
        return ndtr(np.interp(errors, self.at(z[:, None])[:, column], z))


def around(centre: NDArray, quantiles: NDArray, q: NDArray) -> NDArray:
    """Quantiles whose median is replaced by `centre`, still in order."""
    above = np.where(q > 0.5, np.maximum(quantiles, centre), centre)
    return np.where(q < 0.5, np.minimum(quantiles, centre), above)


def within(lower: NDArray, upper: NDArray) -> NDArray:
    """A draw for each standard normal error (rows, columns) that is only known to lie between two ends."""
    inexact, errors = lower < upper, lower.copy()
    sign = np.where(lower[inexact] > -upper[inexact], -1, 1)  # the lower tail is the one that has digits
    ends = ndtr(np.sort(sign * np.array([lower[inexact], upper[inexact]]), axis=0))
    drawn = ndtri(np.maximum(ends[0] + even_draws(np.nonzero(inexact)[0]) * (ends[1] - ends[0]), 1e-12))
    errors[inexact] = sign * drawn
    return errors


def histogram_quantiles(mass: NDArray, edges: NDArray, q: NDArray) -> NDArray:
    """Quantiles (rows, q) of histograms (rows, bins) that sum to 1. Each row may have its own edges and q."""
    upper, edges = np.cumsum(mass, axis=1), np.atleast_2d(edges)
    k = np.minimum((upper[:, None] < q[..., None]).sum(axis=2), mass.shape[1] - 1)
    short = (np.take_along_axis(upper, k, 1) - q) / (np.take_along_axis(mass, k, 1) + 1e-300)
    start, end = (np.take_along_axis(edges, k + step, 1) for step in (0, 1))
    return end - np.clip(short, 0, 1) * (end - start)
