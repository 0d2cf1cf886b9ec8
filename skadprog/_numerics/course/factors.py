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

from skadprog._numerics.course.constants import CLIPPING_ROUNDS, LEAST_FACTOR_VARIANCE, VALUES_PER_BATCH
from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.projection import products, project, project_design
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.normal import FENCE, LOG_ROOT_2PI, WILD
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


@dataclass(frozen=True)
class Reduced:
    """The visits as the filter takes them, and what the factors leave. Each field has a row per visit."""

    lower: NDArray  # the kept markers, then the factors
    upper: NDArray
    noise: NDArray  # the covariance that gaps add to the factors
    level: NDArray  # each summarised marker's own, after the visit
    variance: NDArray  # of that level
    log_density: NDArray  # of what the factors leave
    distance: NDArray  # squared, of the same
    repeats: Repeats

    @classmethod
    def without_factors(cls, lower: NDArray, upper: NDArray, repeats: Repeats) -> "Reduced":
        n_rows = len(lower)
        no_markers = np.empty((n_rows, 0))
        zeros = np.zeros(n_rows)
        return cls(lower, upper, np.empty((n_rows, 0, 0)), no_markers, no_markers, zeros, zeros, repeats)


class _Visit(NamedTuple):
    """What one visit of each of some subjects shows. The fields without a comment are as in `Reduced`."""

    scores: NDArray  # as measured, or their stand-ins, less the own levels so far
    factors: NDArray  # NaN if nothing was measured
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

    @property
    def n_factors(self) -> int:
        return self.loadings.shape[1]

    @property
    def n_kept(self) -> int:
        return len(self.summarised) - len(self.loadings)

    @property
    def own_level(self) -> NDArray:
        return self.variances[0]

    @property
    def own_drift(self) -> NDArray:
        return self.variances[1]

    @property
    def own_noise(self) -> NDArray:
        return self.variances[2]

    @property
    def own_among_people(self) -> NDArray:
        return self.own_level + self.own_noise

    @cached_property
    def _unexplained(self) -> NDArray:
        """The share of a marker's own variance that the factors do not take up."""
        _, unexplained = project_design(self.loadings, 1 / self.own_noise[None])
        return unexplained[0]

    @cached_property
    def spread(self) -> NDArray:
        """The factors' covariance in the cohort, without what the markers' own variances add to it."""
        added, _ = project_design(self.loadings, 1 / self.own_among_people[None])
        return spectral(added[0], lambda values: np.maximum(1 - values, LEAST_FACTOR_VARIANCE))

    def offset(self, x: NDArray) -> NDArray:
        return np.column_stack([np.ones(len(x)), x]) @ self.effects

    def stand_ins(self, lower: NDArray, upper: NDArray, own: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """What `intervals.stand_ins` gives for people of the cohort."""
        if not (lower < upper).any():
            return lower, np.zeros(lower.shape), np.zeros(len(lower))
        from skadprog._numerics.course.intervals import stand_ins  # numba is slow to import

        return stand_ins(lower.copy(), upper.copy(), own.copy(), self.loadings.copy(), self.spread.copy())

    def reduce(self, records: Records, lower: NDArray, upper: NDArray, repeats: Repeats) -> Reduced:
        """Find each visit's factors, and filter the own levels from visit to visit."""
        offset = self.offset(records.x)
        low = self._of_summarised(lower) - offset
        high = self._of_summarised(upper) - offset
        crowding = self._of_summarised(repeats.crowding)
        n_rows, n_summarised = low.shape
        n_kept = self.n_kept
        n_scores = n_kept + self.n_factors

        factors = np.empty((n_rows, self.n_factors))
        noise = np.zeros((n_rows, n_scores, n_scores))
        level = np.empty(low.shape)
        variance = np.empty(low.shape)
        log_density = np.empty(n_rows)
        distance = np.empty(n_rows)
        for batch in records.batches(VALUES_PER_BATCH // n_summarised + 1):
            # Per subject. Those who come again are the first of those who came last time.
            own = np.zeros((len(batch[0]), n_summarised))
            own_variance = np.tile(self.own_level, (len(own), 1))
            latest = np.full(own.shape, np.nan)  # each marker's latest score
            for visit, rows in enumerate(batch):
                if visit > 0:
                    gaps = records.time[rows] - records.time[rows - 1]
                    own = own[: len(rows)]
                    latest = latest[: len(rows)]
                    own_variance = own_variance[: len(rows)] + np.outer(gaps, self.own_drift)
                found = self._visit(
                    low[rows] - own, high[rows] - own, latest - own, own_variance, crowding[rows]
                )
                latest = np.where(np.isnan(found.scores), latest, own + found.scores)
                own = own + found.moved
                own_variance = found.variance

                factors[rows] = found.factors
                noise[rows, n_kept:, n_kept:] = found.noise
                level[rows] = own
                variance[rows] = own_variance
                log_density[rows] = found.log_density
                distance[rows] = found.distance

        return Reduced(
            lower=np.hstack([lower[:, ~self.summarised], factors]),
            upper=np.hstack([upper[:, ~self.summarised], factors]),
            noise=noise,
            level=level,
            variance=variance,
            log_density=log_density,
            distance=distance,
            repeats=self._reduced_repeats(repeats, crowding, ~np.isnan(low)),
        )

    def _of_summarised(self, values: NDArray) -> NDArray:
        """Their columns. `compress` keeps each row together in memory, which a mask does not."""
        return values.compress(self.summarised, axis=1) if self.n_kept else values

    def _reduced_repeats(self, repeats: Repeats, crowding: NDArray, measured: NDArray) -> Repeats:
        """The factors of a visit get the mean weight of its summarised tests, which have this `crowding`."""
        n_tests = measured.sum(axis=1) + TINY
        weight = (measured / crowding**2).sum(axis=1) + TINY
        of_factors = np.sqrt(n_tests / weight)[:, None].repeat(self.n_factors, axis=1)
        return repeats._replace(crowding=np.hstack([repeats.crowding[:, ~self.summarised], of_factors]))

    def _visit(
        self, lower: NDArray, upper: NDArray, latest: NDArray, variance: NDArray, crowding: NDArray
    ) -> _Visit:
        """The scores are counted from the own levels so far, which have this `variance`."""
        own = variance + self.own_noise
        scores, extra, log_chance = self.stand_ins(lower, upper, own)
        seen = ~np.isnan(scores)
        any_seen = seen.any(axis=1)
        z = np.where(seen, scores, 0.0)
        precision = 1 / (own + extra)
        weights = seen * precision
        factors, covariance, unexplained = project(self.loadings, z, weights)
        covariance_without_gaps, unexplained_without_gaps = project_design(self.loadings, 1 / own)

        errors = (z - factors @ self.loadings.T) * seen
        squares = errors**2 * weights
        distance = squares.sum(axis=1)
        log_determinant = (seen * np.log(precision)).sum(axis=1) + np.linalg.slogdet(covariance).logabsdet
        n_free = seen.sum(axis=1) - self.n_factors
        of_errors = (log_determinant - distance) / 2 - n_free * LOG_ROOT_2PI
        log_density = log_chance + np.where(any_seen, of_errors, 0.0)

        is_wild = (squares > unexplained * WILD**2) | (np.abs(z) > FENCE)
        wild = np.flatnonzero(is_wild.any(axis=1))
        if len(wild):
            factors[wild], errors[wild] = self._clipped(
                z[wild], latest[wild], weights[wild], covariance[wild], unexplained[wild]
            )
        factors[~any_seen] = np.nan

        gain = seen * variance / (variance + extra + self.own_noise * crowding**2)
        # With few markers measured, the factors take all of their news, and the own levels learn nothing.
        share_of_news = np.minimum(unexplained / unexplained_without_gaps, 1)
        return _Visit(
            scores=scores,
            factors=factors,
            noise=covariance - covariance_without_gaps,
            moved=gain * errors,
            variance=variance * (1 - gain * share_of_news),
            log_density=log_density,
            distance=distance,
        )

    def _clipped(
        self, z: NDArray, latest: NDArray, weights: NDArray, covariance: NDArray, unexplained: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The factors and what they leave, with the scores clipped by the rule of `wild.py`."""
        reach = WILD * np.sqrt(unexplained / np.where(weights > 0, weights, np.inf))
        z = z.clip(-FENCE, FENCE)
        counted = z
        for _ in range(CLIPPING_ROUNDS):
            factors = np.vecdot(covariance, ((counted * weights) @ self.loadings)[:, None])
            implied = factors @ self.loadings.T
            counted = z.clip(np.fmin(implied - reach, latest), np.fmax(implied + reach, latest))
        return factors, counted - implied

    def draw(self, variance: NDArray, rng: np.random.Generator) -> NDArray:
        """Own levels or noise with these variances, less the share that the factors take up."""
        return rng.standard_normal(variance.shape) * np.sqrt(variance * self._unexplained)

    def expand(self, u: NDArray, x: NDArray | None = None, level: NDArray | float = 0.0) -> NDArray:
        """Scores (..., markers) from what the filter holds. Without `x`, only the factors' part."""
        kept, factors = np.split(u, [self.n_kept], axis=-1)
        offset = 0.0 if x is None else self.offset(x)
        z = np.empty((*u.shape[:-1], len(self.summarised)))
        z[..., ~self.summarised] = kept
        z[..., self.summarised] = factors @ self.loadings.T + offset + level
        return z

    def expand_variance(self, covariance: NDArray, own: NDArray | float = 0.0) -> NDArray:
        """Each score's variance (rows, markers), from the filter's covariances and the `own` variances."""
        n_kept = self.n_kept
        of_factors = covariance[:, n_kept:, n_kept:].reshape(-1, self.n_factors**2)
        variance = np.empty((len(covariance), len(self.summarised)))
        variance[:, ~self.summarised] = np.einsum("nkk->nk", covariance[:, :n_kept, :n_kept])
        variance[:, self.summarised] = of_factors @ products(self.loadings).T + own * self._unexplained
        return variance
