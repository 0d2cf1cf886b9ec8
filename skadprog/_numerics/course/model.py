"""The course model's parts joined, and the posterior that every answer is read from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.factors import Factors, Reduced
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.course.states import States
from skadprog._numerics.history import History
from skadprog._numerics.records import Queries, Records


class Rows:
    """For dataclasses whose fields are arrays with a row per visit or per query."""

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: NDArray | slice) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


@dataclass(frozen=True)
class Prediction(Rows):
    """For each query, the moments of the scores that will be measured: (queries, markers)."""

    mean: NDArray
    spread: NDArray
    unsure: NDArray  # the share of the variance that comes from not knowing the state
    link: NDArray  # each score's correlation with progress
    now: NDArray  # the mean at the query's origin
    level: NDArray  # the part of `now` that is the subject's own, and not the curve's or the covariates'
    rate: NDArray  # (queries,)
    surprise: NDArray  # what the origin measured beyond `now`; 0 for a gap
    x: NDArray  # (queries, covariates); at the origin for those that a person's course may change
    ahead: NDArray
    time: NDArray  # of the origin
    summary: NDArray  # these two are the origin's, as in `Posterior`
    grades: NDArray


@dataclass(frozen=True)
class Posterior(Rows):
    """For each row, given that visit and the earlier ones."""

    weights: NDArray  # (rows, states)
    scores: NDArray  # (rows, markers), without the visit's noise
    summary: NDArray  # the same in the filter's terms: factors, where markers are many
    noise: NDArray  # what the visit measured beyond `summary`, once clipped; 0 for a gap
    log_density: NDArray  # of the visit's scores
    distance: NDArray  # squared, of the scores from their prediction
    grades: NDArray  # (rows, rated markers, 4): the last, mean, highest and lowest grade so far, or NaN


@dataclass(frozen=True)
class Course:
    states: States
    prior: Prior
    markers: Markers
    factors: Factors | None
    dynamics: Dynamics
    events: Events
    pace: float = 1.0  # the rate that users see as 1
    origin: float = 0.0  # the progress that users see as 0
    memory: float = 0.0  # the time within which tests of a marker share their noise
    driving: tuple[int, ...] = ()  # the covariates whose changes change the rate

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "tables"}

    @cached_property
    def tables(self) -> Tables:
        states, dynamics = self.states, self.dynamics
        curves = (dynamics.basis @ dynamics.curve_coef).reshape(-1, dynamics.coef.shape[1]).T.copy()
        low, high = dynamics.spline.breaks[[0, -1]]
        kept = self.markers.signature[self.kept]
        order = np.append(np.argsort(kept, kind="stable"), np.arange(len(kept), len(curves)))
        spread = states.spread.copy() if self.events.final else np.empty(0)
        # Copies, since a read-only array, as joblib hands to its workers, would be compiled for anew.
        return Tables(
            curves=curves,
            basis=dynamics.basis.copy(),
            low=float(low),
            density=float((len(dynamics.basis) - 1) / (high - low)),
            covariances=dynamics.covariances.matrices.copy(),
            order=order,
            p0=states.p0.astype(float),
            r=states.r.astype(float),
            subtype=states.subtype.copy(),
            slowest=np.arange(len(states.r))
            .reshape(states.shape)[:, :1]
            .repeat(len(states.rates), 1)
            .ravel(),
            spread=spread,
        )

    @property
    def drives(self) -> NDArray:
        """Per covariate."""
        return np.isin(np.arange(self.dynamics.n_covariates), self.driving)

    @property
    def kept(self) -> NDArray:
        """Per marker, whether the filter takes it as it is, and not through factors."""
        return (
            np.ones(len(self.markers.step), dtype=bool) if self.factors is None else ~self.factors.summarised
        )

    @property
    def rated(self) -> NDArray:
        """The kept markers that have few grades."""
        return np.flatnonzero(self.markers.few_grades & self.kept)

    def changed(self, records: Records) -> NDArray:
        """Per covariate, whether it drives anyone's clock away from the calendar."""
        return self.drives & (records.x != records.x[records.first[records.subject]]).any(axis=0)

    def clock(self, records: Records) -> Clock:
        return Clock(records, self.drives * (self.prior.terms.faster if self.driving else 0.0))

    def reduce(self, records: Records, scores: tuple[NDArray, NDArray] | None = None) -> Reduced:
        """The visits as the filter takes them. `scores` may stand in for those of the records' values."""
        lower, upper = self.markers.observe(records.values) if scores is None else scores
        repeats = Repeats.of(records, ~np.isnan(lower), self.memory)
        if self.factors is not None:
            return self.factors.reduce(records, lower, upper, repeats)
        none, zero = np.empty((len(lower), 0)), np.zeros(len(lower))
        return Reduced(lower, upper, np.empty((len(lower), 0, 0)), none, none, zero, zero, repeats)

    def cells(self, records: Records, reduced: Reduced, clock: Clock) -> Cells:
        unpractised, crowding = reduced.repeats
        effects = self.dynamics.effects(records.x) + np.outer(unpractised, self.dynamics.first_test)
        lower, upper = (np.ascontiguousarray(end - effects) for end in (reduced.lower, reduced.upper))
        ends = np.append(records.first, len(effects))
        return Cells(
            lower,
            upper,
            reduced.noise.copy(),
            crowding.copy(),
            records.time.astype(float),
            clock.readings,
            ends,
        )

    def scores(self, u: NDArray, x: NDArray, own: NDArray | float = 0.0) -> NDArray:
        """The markers' scores, from values `u` in the filter's terms and without the covariates' effects."""
        u = u + self.dynamics.effects(x)
        return u if self.factors is None else self.factors.expand(u, x, own)

    def per_marker(self, change: NDArray) -> NDArray:
        """What a `change` (..., m) in the filter's terms does to each marker's score."""
        return change if self.factors is None else self.factors.expand(change)

    def variances(self, covariance: NDArray, own: NDArray | float = 0.0) -> NDArray:
        """The variances of the markers' scores, from covariances (rows, m, m) in the filter's terms."""
        if self.factors is None:
            return np.einsum("nkk->nk", covariance)
        return self.factors.expand_variance(covariance, own)

    def warp(self, weights: NDArray, records: Records) -> NDArray:
        """The mean progress and rate (rows, 2), on the scale that users see."""
        return (self.states.warp(weights, self.clock(records).readings) - [self.origin, 0]) / self.pace

    def stage(self, weights: NDArray, records: Records) -> NDArray:
        """As `warp`, with each rate drawn towards the cohort's and not towards what the covariates predict.

        Users compare rates between groups, and would otherwise find again whatever effect was estimated.
        """
        states, shown = self.states, self.shows_rate
        untilting = self.prior.untilting(records.x[records.first])[records.subject]
        shares = (weights.reshape(-1, *states.shape) * untilting[:, None, :, None]).reshape(weights.shape)
        rate = shares @ (shown * states.r / self.pace + 1 - shown) / shares.sum(axis=1)
        return np.column_stack([self.warp(weights, records)[:, 0], rate])

    @property
    def shows_rate(self) -> NDArray:
        """Per state, from 0 to 1. Someone stable who looks healthy could as well be far from onset."""
        states, dynamics = self.states, self.dynamics
        if not self.prior.has_stable:
            return np.ones(len(states.r))
        moved = dynamics.mean(states.p0, states.subtype) - dynamics.mean(states.starts[:1])
        level, _, noise = dynamics.covariances.matrices
        squared = np.vecdot(moved @ np.linalg.inv(level + noise), moved)
        return np.where(states.r == states.rates[0], -np.expm1(-squared / 2), 1)

    def curves(self, progress: NDArray, x: NDArray, subtype: int = 0) -> tuple[NDArray, NDArray]:
        """The mean and SD of the scores among people at this progress, on the scale that users see."""
        own = 0.0 if self.factors is None else self.factors.variances[[0, 2]].sum(axis=0)
        level, _, noise = self.dynamics.covariances.matrices
        mean = self.scores(self.dynamics.mean(self.origin + progress * self.pace, subtype), x)
        return mean, np.sqrt(self.variances((level + noise)[None], own))

    def filter(
        self,
        records: Records,
        reduced: Reduced,
        origin: NDArray,
        ahead: NDArray,
        levels: NDArray | None = None,
        prior: NDArray | None = None,
    ) -> tuple[NDArray, ...]:
        """What `run_filter` gives. `prior` (subjects, states) may stand in for the course's own."""
        from skadprog._numerics.course.filter import run_filter  # numba is slow to import

        prior = self.prior.weights(records.x[records.first]) if prior is None else prior
        cells = self.cells(records, reduced, self.clock(records))
        levels = np.empty((0, 0, 0)) if levels is None else levels
        return run_filter(self.tables, cells, prior, origin.astype(np.int64), ahead.astype(float), levels)

    def infer(self, records: Records) -> Posterior:
        reduced = self.reduce(records)
        return self._posterior(records, reduced, *self.filter(records, reduced, np.empty(0), np.empty(0))[:3])

    def predict(self, records: Records, queries: Queries) -> tuple[Posterior, Prediction]:
        """Filter the records once, and answer the queries on the way."""
        reduced, rows, order = self.reduce(records), queries.origin, np.argsort(queries.origin, kind="stable")
        ahead = self.clock(records).ahead(queries)
        weights, means, fits, *moments = self.filter(records, reduced, rows[order], ahead[order])
        posterior, back = self._posterior(records, reduced, weights, means, fits), np.argsort(order)
        mean, between, within = (moment[back] for moment in moments)
        mean[:, :-1] += np.outer(
            reduced.repeats.unpractised[rows] & (queries.ahead == 0), self.dynamics.first_test
        )
        _, drift, noise = self.dynamics.covariances.matrices
        within += drift * queries.ahead[:, None, None] + noise
        own, link, level = reduced.variance[rows], between[:, -1, :-1], means[rows, 1]
        surprise = posterior.noise[rows]
        if self.factors is not None:
            own = own + np.outer(queries.ahead, self.factors.variances[1]) + self.factors.variances[2]
            link, level = self.factors.expand(link), self.factors.expand(level, None, reduced.level[rows])
            surprise = self.factors.expand(surprise)
        unsure = self.variances(between[:, :-1, :-1])
        spread = np.sqrt(unsure + self.variances(within, own))
        return posterior, Prediction(
            mean=self.scores(mean[:, :-1], queries.x, reduced.level[rows]),
            spread=spread,
            unsure=unsure / spread**2,
            link=link / spread / np.sqrt(between[:, -1:, -1] + 1e-100),
            now=posterior.scores[rows],
            level=level,
            rate=(weights @ self.states.r)[rows] / self.pace,
            surprise=surprise,
            x=np.where(self.drives, records.x[rows], queries.x),
            ahead=queries.ahead,
            time=records.time[rows],
            summary=posterior.summary[rows],
            grades=posterior.grades[rows],
        )

    def _posterior(self, records: Records, reduced: Reduced, *filtered: NDArray) -> Posterior:
        weights, means, fits = filtered
        effects = self.dynamics.effects(records.x)
        summary = means[:, 0] + effects
        measured = typical_scores(means[:, 2] + effects, means[:, 3] + effects)
        return Posterior(
            weights,
            self.scores(means[:, 0], records.x, reduced.level),
            summary,
            np.nan_to_num(measured - summary),
            fits[:, 0] + reduced.log_density,
            fits[:, 1] + reduced.distance,
            self._grades_so_far(records),
        )

    def _grades_so_far(self, records: Records) -> NDArray:
        rated = self.rated
        floor, ceiling = self.markers.bounds[:, rated]
        grades = (records.values[:, rated].clip(floor, ceiling) - floor) / self.markers.step[rated]
        history = History.of(records, grades, self.dynamics.timescale)
        highest = records.accumulate(np.fmax, grades)
        lowest = records.accumulate(np.fmin, grades)
        return np.dstack([history.last, history.mean, highest, lowest])
