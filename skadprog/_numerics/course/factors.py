"""Many markers as a few factors, so that cost grows linearly with the markers.

    z = mean + effects · x + loadings · u + own level + own noise

The factors u take the markers' place in the filter. What they leave of each marker says nothing of the state,
and follows a filter of its own with one variable.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.normal import FENCE, LOG_ROOT_2PI, WILD
from skadprog._numerics.records import Records

CLIPPING_ROUNDS = 8  # a wild score drags the factors along, by less in each round


@dataclass(frozen=True)
class Reduced:
    """What `Factors.reduce` finds, per row."""

    lower: NDArray  # the kept markers, then the factors
    upper: NDArray
    noise: NDArray  # that gaps add to the factors
    level: NDArray  # of each summarised marker, after the visit
    variance: NDArray
    log_density: NDArray  # of what the factors leave
    distance: NDArray
    repeats: Repeats


class _Visit(NamedTuple):
    scores: NDArray  # as measured, or their stand-ins
    factors: NDArray
    noise: NDArray
    moved: NDArray  # the own levels' steps
    variance: NDArray
    log_density: NDArray
    distance: NDArray


@dataclass(frozen=True)
class Factors:
    summarised: NDArray  # per marker
    loadings: NDArray  # (summarised markers, factors)
    effects: NDArray  # (1 + covariates, summarised markers)
    variances: NDArray  # (3, summarised markers): of the own level, its drift and the own noise

    @cached_property
    def _unexplained(self) -> NDArray:
        """The share of a marker's own variance that the factors do not take up."""
        weights = 1 / self.variances[2:]
        return 1.001 - project(self.loadings, 0 * weights, weights)[2][0]

    @cached_property
    def spread(self) -> NDArray:
        """The factors' covariance in the cohort, without what the markers' own variances add to it."""
        weights = 1 / (self.variances[:1] + self.variances[2:])
        added = project(self.loadings, 0 * weights, weights)[1][0]
        return spectral(added, lambda values: np.maximum(1 - values, 0.05))

    def offset(self, x: NDArray) -> NDArray:
        return self.effects[0] + x @ self.effects[1:]

    def stand_ins(self, lower: NDArray, upper: NDArray, own: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """What `intervals.stand_ins` gives for people of the cohort."""
        if not (lower < upper).any():
            return lower, np.zeros(lower.shape), np.zeros(len(lower))
        from skadprog._numerics.course.intervals import stand_ins  # numba is slow to import

        return stand_ins(lower.copy(), upper.copy(), own.copy(), self.loadings.copy(), self.spread.copy())

    def reduce(self, records: Records, lower: NDArray, upper: NDArray, repeats: Repeats) -> Reduced:
        offset = self.offset(records.x)
        low, high = (end[:, self.summarised] - offset for end in (lower, upper))
        crowding = repeats.crowding[:, self.summarised]
        (n, m), r = low.shape, self.loadings.shape[1]
        kept = len(self.summarised) - m
        u, noise = np.empty((n, r)), np.zeros((n, kept + r, kept + r))
        level, variance = np.zeros((n, m)), np.tile(self.variances[0], (n, 1))
        log_density, distance = np.empty((2, n))
        last = np.full((n, m), np.nan)  # each marker's latest score
        for batch in records.batches(2**15 // m + 1):
            for visit, rows in enumerate(batch):
                if visit:
                    gaps = records.time[rows] - records.time[rows - 1]
                    level[rows], last[rows] = level[rows - 1], last[rows - 1]
                    variance[rows] = variance[rows - 1] + np.outer(gaps, self.variances[1])
                before = level[rows]
                found = self._visit(
                    low[rows] - before,
                    high[rows] - before,
                    last[rows] - before,
                    variance[rows],
                    crowding[rows],
                )
                u[rows], noise[rows, kept:, kept:] = found.factors, found.noise
                level[rows], variance[rows] = before + found.moved, found.variance
                log_density[rows], distance[rows] = found.log_density, found.distance
                last[rows] = np.where(np.isnan(found.scores), last[rows], before + found.scores)
        lower, upper = (np.hstack([end[:, ~self.summarised], u]) for end in (lower, upper))
        measured = ~np.isnan(low)
        news = (measured / crowding**2).sum(axis=1, keepdims=True) + 1e-100
        shared = np.sqrt((measured.sum(axis=1, keepdims=True) + 1e-100) / news).repeat(r, axis=1)
        repeats = repeats._replace(crowding=np.hstack([repeats.crowding[:, ~self.summarised], shared]))
        return Reduced(lower, upper, noise, level, variance, log_density, distance, repeats)

    def _visit(
        self, lower: NDArray, upper: NDArray, last: NDArray, variance: NDArray, crowding: NDArray
    ) -> "_Visit":
        own = variance + self.variances[2]
        scores, extra, log_chance = self.stand_ins(lower, upper, own)
        seen, precision = ~np.isnan(scores), 1 / (own + extra)
        z, weights = np.where(seen, scores, 0.0), seen * precision
        u, covariance, leverage = project(self.loadings, z, weights)
        _, least, usual = project(self.loadings, z, 1 / own)
        error = (z - u @ self.loadings.T) * seen
        squares, some = error**2 * weights, seen.any(axis=1)
        distance, r = squares.sum(axis=1), u.shape[1]
        log_density = (
            (seen * np.log(precision)).sum(axis=1) + np.linalg.slogdet(covariance).logabsdet - distance
        )
        log_density = log_chance + some * (log_density / 2 - (seen.sum(axis=1) - r) * LOG_ROOT_2PI)

        far = (squares > (1.001 - leverage) * WILD**2) | (np.abs(z) > FENCE)
        wild = np.flatnonzero(far.any(axis=1))
        if len(wild):
            u[wild], error[wild] = self._clipped(
                z[wild], last[wild], weights[wild], covariance[wild], leverage[wild]
            )
        gain = seen * variance / (variance + extra + self.variances[2] * crowding**2)
        # With few markers measured, the factors take all of their news, and the own levels learn nothing.
        left = variance * (1 - gain * np.minimum((1.001 - leverage) / (1.001 - usual), 1))
        u[~some] = np.nan
        return _Visit(scores, u, covariance - least, gain * error, left, log_density, distance)

    def _clipped(
        self, z: NDArray, last: NDArray, weights: NDArray, covariance: NDArray, leverage: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The factors and what they leave, with the scores clipped by the rule of `wild.py`."""
        reach = WILD * np.sqrt((1.001 - leverage) / np.where(weights > 0, weights, np.inf))
        z = counted = z.clip(-FENCE, FENCE)
        for _ in range(CLIPPING_ROUNDS):
            u = np.vecdot(covariance, ((counted * weights) @ self.loadings)[:, None])
            implied = u @ self.loadings.T
            counted = z.clip(np.fmin(implied - reach, last), np.fmax(implied + reach, last))
        return u, counted - implied

    def draw(self, variance: NDArray, rng: np.random.Generator) -> NDArray:
        """Own levels or noise with these variances, less the share that the factors take up."""
        return rng.standard_normal(variance.shape) * np.sqrt(variance * self._unexplained)

    def expand(self, u: NDArray, x: NDArray | None = None, level: NDArray | float = 0.0) -> NDArray:
        """Scores (..., markers) from what the filter holds. Without `x`, only the factors' part."""
        kept, z = (~self.summarised).sum(), np.empty((*u.shape[:-1], len(self.summarised)))
        z[..., ~self.summarised] = u[..., :kept]
        z[..., self.summarised] = (
            u[..., kept:] @ self.loadings.T + (0 if x is None else self.offset(x)) + level
        )
        return z

    def expand_variance(self, covariance: NDArray, own: NDArray | float = 0.0) -> NDArray:
        """Each score's variance (rows, markers), from the filter's covariances and the `own` variances."""
        kept, variance = (~self.summarised).sum(), np.empty((len(covariance), len(self.summarised)))
        variance[:, ~self.summarised] = np.einsum("nkk->nk", covariance[:, :kept, :kept])
        shared = (
            covariance[:, kept:, kept:].reshape(-1, self.loadings.shape[1] ** 2) @ products(self.loadings).T
        )
        variance[:, self.summarised] = shared + own * self._unexplained
        return variance


def products(rows: NDArray) -> NDArray:
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)


def project(
    loadings: NDArray, z: NDArray, weights: NDArray, belief: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Weighted least squares for each row: the factors, their covariance, and each marker's leverage.

    `belief` is the precision with which the factors are known to be 0 beforehand.
    """
    pairs, r = products(loadings), loadings.shape[1]
    belief = 1e-4 * np.eye(r) if belief is None else belief
    covariance = np.linalg.inv((weights @ pairs).reshape(-1, r, r) + belief)
    covariance = (covariance + covariance.mT) / 2
    u = np.vecdot(covariance, ((z * weights) @ loadings)[:, None])
    return u, covariance, covariance.reshape(len(z), -1) @ pairs.T * weights
