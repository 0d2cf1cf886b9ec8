"""Many markers as a few factors, so that cost grows linearly with the markers.

    z = mean + effects · x + loadings · u + own level + own noise

The factors u take the markers' place in the filter. What they leave of each marker says nothing of the state,
and follows a filter of its own with one variable.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from skadprog._numerics.course.markers import typical_scores
from skadprog._numerics.normal import FENCE, LOG_ROOT_2PI, WILD
from skadprog._numerics.records import Records

MOST_MARKERS = 24  # up to this many go into the filter as they are
CLIPPING_ROUNDS = 8  # a wild score drags the factors along, by less in each round
MOST_KEPT = 12  # of more, this many with bounds or grades still do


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


@dataclass(frozen=True)
class Factors:
    summarised: NDArray  # per marker
    loadings: NDArray  # (summarised markers, factors)
    effects: NDArray  # (1 + covariates, summarised markers)
    variances: NDArray  # (3, summarised markers): of the own level, its drift and the own noise

    @classmethod
    def learn(
        cls, records: Records, lower: NDArray, upper: NDArray, guides: NDArray, n_components: int
    ) -> "Factors | None":
        """The factors span the markers' main components, and the ways in which they move with time and with
        each of the `guides` (rows, guides), such as the known progress.
        """
        if lower.shape[1] <= MOST_MARKERS:
            return None
        inexact = (lower < upper).mean(axis=0)
        summarised = inexact <= np.sort(inexact)[-MOST_KEPT - 1]
        z = typical_scores(lower[:, summarised], upper[:, summarised]).clip(-5, 5)
        design, seen = np.column_stack([np.ones(len(z)), records.x]), ~np.isnan(z)
        ridge = np.diag(np.append(1e-6, np.ones(records.x.shape[1])))
        squares = (seen.T @ _products(design)).reshape(-1, *ridge.shape)
        effects = np.linalg.solve(squares + ridge, (np.where(seen, z, 0.0).T @ design)[..., None])[..., 0].T
        z -= design @ effects

        filled = np.where(seen, z, 0.0)
        covariance = filled.T @ filled / np.maximum(seen.T @ seen.astype(float), 1)
        scale = np.sqrt(np.diag(covariance) + 1e-6)
        main = (
            np.linalg.eigh(covariance / np.outer(scale, scale)).eigenvectors[:, -n_components:]
            * scale[:, None]
        )
        mean_time = records.means(records.time)
        trends = [
            _trend(records, z, guide) for guide in (records.time - mean_time[records.subject], *guides.T)
        ]
        loadings = np.column_stack([orth(main), *trends])
        loadings = orth(loadings, 1e-6)
        # Any basis of that span would do. In this one the factors are uncorrelated, with variance about 1.
        variances, axes = np.linalg.eigh(loadings.T @ covariance @ loadings)
        loadings = loadings @ axes * np.sqrt(np.maximum(variances, 1e-3))
        loadings *= np.where((loadings**3).sum(axis=0) < 0, -1, 1)

        own = np.ones((3, z.shape[1])) * [[1.0], [0.0], [0.0]]
        for _ in range(2):
            weights = seen / own[[0, 2]].sum(axis=0)
            u, _, leverage = _project(loadings, filled, weights)
            own = _own_variances(records, (z - u @ loadings.T) / np.sqrt(1.001 - leverage))
        return cls(summarised, loadings, effects, own)

    @cached_property
    def _unexplained(self) -> NDArray:
        """The share of a marker's own variance that the factors do not take up."""
        weights = 1 / self.variances[2:]
        return 1.001 - _project(self.loadings, 0 * weights, weights)[2][0]

    def offset(self, x: NDArray) -> NDArray:
        return self.effects[0] + x @ self.effects[1:]

    def reduce(self, records: Records, lower: NDArray, upper: NDArray) -> Reduced:
        z = typical_scores(lower[:, self.summarised], upper[:, self.summarised]) - self.offset(records.x)
        (n, m), r = z.shape, self.loadings.shape[1]
        kept = len(self.summarised) - m
        u, noise = np.empty((n, r)), np.zeros((n, kept + r, kept + r))
        level, variance = np.zeros((n, m)), np.tile(self.variances[0], (n, 1))
        log_density, distance = np.empty((2, n))
        last = np.full((n, m), np.nan)  # each marker's score before the row
        for batch in records.batches(2**15 // m + 1):
            for visit, rows in enumerate(batch):
                if visit:
                    gaps = records.time[rows] - records.time[rows - 1]
                    level[rows], variance[rows] = (
                        level[rows - 1],
                        variance[rows - 1] + np.outer(gaps, self.variances[1]),
                    )
                    last[rows] = np.where(np.isnan(z[rows - 1]), last[rows - 1], z[rows - 1])
                found = self._visit(z[rows] - level[rows], last[rows] - level[rows], variance[rows])
                (
                    u[rows],
                    noise[rows, kept:, kept:],
                    moved,
                    variance[rows],
                    log_density[rows],
                    distance[rows],
                ) = found
                level[rows] += moved
        lower, upper = (np.hstack([end[:, ~self.summarised], u]) for end in (lower, upper))
        return Reduced(lower, upper, noise, level, variance, log_density, distance)

    def _visit(self, z: NDArray, last: NDArray, variance: NDArray) -> tuple[NDArray, ...]:
        seen, precision = ~np.isnan(z), 1 / (variance + self.variances[2])
        z, weights = np.where(seen, z, 0.0), seen * precision
        u, covariance, leverage = _project(self.loadings, z, weights)
        _, least, usual = _project(self.loadings, z, precision)
        error = (z - u @ self.loadings.T) * seen
        squares, some = error**2 * weights, seen.any(axis=1)
        distance, r = squares.sum(axis=1), u.shape[1]
        log_density = (
            (seen * np.log(precision)).sum(axis=1) + np.linalg.slogdet(covariance).logabsdet - distance
        )
        log_density = some * (log_density / 2 - (seen.sum(axis=1) - r) * LOG_ROOT_2PI)

        far = (squares > (1.001 - leverage) * WILD**2) | (np.abs(z) > FENCE)
        wild = np.flatnonzero(far.any(axis=1))
        if len(wild):
            u[wild], error[wild] = self._clipped(
                z[wild], last[wild], weights[wild], covariance[wild], leverage[wild]
            )
        gain = variance * weights
        # With few markers measured, the factors take all of their news, and the own levels learn nothing.
        left = variance * (1 - gain * np.minimum((1.001 - leverage) / (1.001 - usual), 1))
        return (
            np.where(some[:, None], u, np.nan),
            covariance - least,
            gain * error,
            left,
            log_density,
            distance,
        )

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
            covariance[:, kept:, kept:].reshape(-1, self.loadings.shape[1] ** 2) @ _products(self.loadings).T
        )
        variance[:, self.summarised] = shared + own * self._unexplained
        return variance


def _products(rows: NDArray) -> NDArray:
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)


def _project(loadings: NDArray, z: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Weighted least squares for each row: the factors, their covariance, and each marker's leverage."""
    products, r = _products(loadings), loadings.shape[1]
    covariance = np.linalg.inv((weights @ products).reshape(-1, r, r) + 1e-4 * np.eye(r))
    covariance = (covariance + covariance.mT) / 2
    u = np.vecdot(covariance, ((z * weights) @ loadings)[:, None])
    return u, covariance, covariance.reshape(len(z), -1) @ products.T * weights


def _trend(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """The direction in which the markers move with `guide`, without those that do so by chance alone."""
    rows = np.flatnonzero(~np.isnan(guide))
    known, first = ~np.isnan(z[rows]), np.unique(records.subject[rows], return_index=True)[1]
    guide, z = (np.where(known, v, 0.0) for v in (guide[rows, None], z[rows]))
    guide, z = ((v - v.sum(axis=0) / (known.sum(axis=0) + 1e-9)) * known for v in (guide, z))
    spread = (guide**2).sum(axis=0) + 1e-100
    slope = (guide * z).sum(axis=0) / spread
    chance = (np.add.reduceat(guide * (z - slope * guide), first) ** 2).sum(axis=0) / spread**2
    slope *= np.maximum(1 - 2 * chance / (slope**2 + 1e-100), 0)
    return slope / (np.linalg.norm(slope) + 1e-100)


def _own_variances(records: Records, errors: NDArray) -> NDArray:
    """By moments: half the squared change between two visits is noise + drift · gap / 2."""
    origin, target = records.pairs(2)
    total = np.nansum(errors**2, axis=0) / np.maximum((errors == errors).sum(axis=0), 1) + 1e-4
    halves = np.minimum((errors[target] - errors[origin]) ** 2 / 2, 4 * total)
    known, gaps = ~np.isnan(halves), records.time[target] - records.time[origin]
    halves, (n, span, squares) = np.fmax(halves, 0), gaps ** np.arange(3)[:, None] @ known
    change = (halves.sum(axis=0) + total / 2) / (n + 1)
    gap = (span + 1e-100) / np.maximum(n, 1e-100)
    # The share of drift in that change is too noisy to tell marker by marker. It is the slope of
    # halves / change on gaps / gap.
    along = (gaps @ halves / gap - halves.sum(axis=0)) / change
    share = np.clip(along.sum() / ((squares / gap**2 - n).sum() + 1), 0, 0.8)
    noise = np.maximum(change * (1 - share), 1e-4)
    return np.array([np.maximum(total - change, 0.01 * total), 2 * change * share / gap * (n > 0), noise])
