"""The course model's parts joined, and the posterior that every answer is read from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables, padded_copy
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.factors import Factors, Reduced
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.posterior import Filtered, Posterior, Prediction
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.course.states import States
from skadprog._numerics.history import History
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.tolerances import TINY

NO_QUERIES = np.empty(0)


@dataclass(frozen=True)
class Course:
    """The filter works on m scores. Those are the markers' own or, where markers are many, mostly factors."""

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
    health: float = -np.inf  # the progress at which markers count as healthy, if later than the curves begin

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name not in ("tables", "shows_rate")}

    @cached_property
    def tables(self) -> Tables:
        """The model as the compiled loops take it."""
        states = self.states
        dynamics = self.dynamics
        curves = (dynamics.basis @ dynamics.curve_coef).reshape(-1, dynamics.n_scores)
        low, high = dynamics.spline.breaks[[0, -1]]

        # Intervals are taken in an order that does not depend on that of the columns.
        marker_order = np.argsort(self.markers.signature[self.kept], kind="stable")
        factor_order = np.arange(len(marker_order), dynamics.n_scores)

        numbers = np.arange(len(states.r)).reshape(states.shape)
        slowest = np.broadcast_to(numbers[:, :1], states.shape).flatten()

        # Copies, since a read-only array, as joblib hands to its workers, would be compiled for anew.
        return Tables(
            curves=padded_copy(curves),
            basis=dynamics.basis.copy(),
            low=float(low),
            density=float((len(dynamics.basis) - 1) / (high - low)),
            covariances=padded_copy(dynamics.covariances.matrices),
            order=np.append(marker_order, factor_order),
            p0=states.p0.astype(float),
            r=states.r.astype(float),
            subtype=states.subtype.copy(),
            slowest=slowest,
            spread=states.spread.copy() if self.events.final else np.empty(0),
        )

    @property
    def drives(self) -> NDArray:
        """Per covariate, whether a change in it changes the rate."""
        drives = np.zeros(self.dynamics.n_covariates, dtype=bool)
        drives[list(self.driving)] = True
        return drives

    @property
    def kept(self) -> NDArray:
        """Per marker, whether the filter takes it as it is, and not through factors."""
        if self.factors is None:
            return np.ones(len(self.markers.step), dtype=bool)
        return ~self.factors.summarised

    @property
    def rated(self) -> NDArray:
        """The kept markers that have few grades."""
        return np.flatnonzero(self.markers.few_grades & self.kept)

    def changed(self, records: Records) -> NDArray:
        """Per covariate, whether it drives anyone's clock away from the calendar."""
        at_entry = records.x[records.first[records.subject]]
        return self.drives & (records.x != at_entry).any(axis=0)

    def clock(self, records: Records) -> Clock:
        if not self.driving:
            return Clock(records, np.zeros(self.dynamics.n_covariates))
        return Clock(records, np.where(self.drives, self.prior.terms.faster, 0.0))

    def reduce(self, records: Records, scores: tuple[NDArray, NDArray] | None = None) -> Reduced:
        """The visits as the filter takes them. `scores` may stand in for those of the records' values."""
        lower, upper = self.markers.observe(records.values) if scores is None else scores
        repeats = Repeats.of(records, ~np.isnan(lower), self.memory)
        if self.factors is None:
            return Reduced.without_factors(lower, upper, repeats)
        return self.factors.reduce(records, lower, upper, repeats)

    def cells(self, records: Records, reduced: Reduced, clock: Clock) -> Cells:
        """The visits as the compiled loops take them: less the effects of covariates and of a first test."""
        first_test = np.outer(reduced.repeats.unpractised, self.dynamics.first_test)
        effects = self.dynamics.effects(records.x) + first_test
        return Cells(
            lower=np.ascontiguousarray(reduced.lower - effects),
            upper=np.ascontiguousarray(reduced.upper - effects),
            noise=reduced.noise.copy(),
            crowding=reduced.repeats.crowding.copy(),
            time=records.time.astype(float),
            readings=clock.readings,
            ends=np.append(records.first, len(effects)),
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
        warp = self.states.warp(weights, self.clock(records).readings)
        warp[:, 0] -= self.origin
        return warp / self.pace

    def stage(self, weights: NDArray, records: Records) -> NDArray:
        """As `warp`, with each rate drawn towards the cohort's and not towards what the covariates predict.

        Users compare rates between groups, and would otherwise find again whatever effect was estimated.
        """
        states = self.states
        untilting = self.prior.untilting(records.x[records.first])[records.subject]
        shares = weights.reshape(-1, *states.shape) * untilting[:, None, :, None]
        shares = shares.reshape(weights.shape)

        shown = self.shows_rate
        rates = shown * states.r / self.pace + (1 - shown)  # a rate that does not show counts as 1
        rate = shares @ rates / shares.sum(axis=1)
        progress = self.warp(weights, records)[:, 0]
        return np.column_stack([progress, rate])

    @cached_property
    def shows_rate(self) -> NDArray:
        """Per state, how far the markers can show its rate, from 0 to 1.

        Someone stable who looks healthy could as well be far from onset.
        """
        states = self.states
        if not self.prior.has_stable:
            return np.ones(len(states.r))
        stable = states.r == states.rates[0]
        return np.where(stable, self.left_health(states.p0, states.subtype), 1)

    @property
    def healthy_progress(self) -> float:
        return max(self.health, self.dynamics.spline.breaks[0])

    def left_health(self, progress: NDArray, subtype: NDArray | int) -> NDArray:
        """How clearly the markers at each `progress` differ from those of health: from 0 to 1."""
        dynamics = self.dynamics
        health = np.array([self.healthy_progress])
        change = dynamics.mean(np.maximum(progress, health), subtype) - dynamics.mean(health)
        precision = np.linalg.inv(dynamics.covariances.among_people)
        return -np.expm1(-np.vecdot(change @ precision, change) / 2)

    def curves(self, progress: NDArray, x: NDArray, subtype: int = 0) -> tuple[NDArray, NDArray]:
        """The mean and SD of the scores among people at this progress, on the scale that users see."""
        curve = self.dynamics.mean(self.origin + progress * self.pace, subtype)
        own = 0.0 if self.factors is None else self.factors.own_among_people
        variance = self.variances(self.dynamics.covariances.among_people[None], own)
        return self.scores(curve, x), np.sqrt(variance)

    def filter(
        self,
        records: Records,
        reduced: Reduced,
        origin: NDArray = NO_QUERIES,
        ahead: NDArray = NO_QUERIES,
        keep_levels: bool = False,
        prior: NDArray | None = None,
    ) -> Filtered:
        """Filter each subject's visits, and look so far `ahead` from each row in `origin`, which is sorted.

        `prior` (subjects, states) may stand in for the course's own.
        """
        from skadprog._numerics.course.answers import run_filter  # numba is slow to import

        if prior is None:
            prior = self.prior.weights(records.x[records.first])
        n_levels = len(np.unique(origin)) if keep_levels else 0
        cells = self.cells(records, reduced, self.clock(records))
        return run_filter(self.tables, cells, prior, origin.astype(np.int64), ahead.astype(float), n_levels)

    def infer(self, records: Records) -> Posterior:
        reduced = self.reduce(records)
        return self._posterior(records, reduced, self.filter(records, reduced))

    def predict(self, records: Records, queries: Queries) -> tuple[Posterior, Prediction]:
        """Filter the records once, and answer the queries on the way."""
        reduced = self.reduce(records)
        return self.read(records, reduced, queries, self.filter_for(records, reduced, queries))

    def read(
        self, records: Records, reduced: Reduced, queries: Queries, filtered: Filtered
    ) -> tuple[Posterior, Prediction]:
        """What `filter_for` has found, in the markers' terms."""
        rows = queries.origin
        posterior = self._posterior(records, reduced, filtered)

        still_first_test = reduced.repeats.unpractised[rows] & (queries.ahead == 0)
        mean = filtered.mean[:, :-1] + np.outer(still_first_test, self.dynamics.first_test)

        between_states = self.variances(filtered.between[:, :-1, :-1])
        within_state = self._variances_ahead(filtered.within, reduced.variance[rows], queries.ahead)
        spread = np.sqrt(between_states + within_state)
        with_progress = self.per_marker(filtered.between[:, -1, :-1])
        progress_sd = np.sqrt(filtered.between[:, -1:, -1] + TINY)

        level = filtered.means[rows, 1]
        if self.factors is not None:
            level = self.factors.expand(level, None, reduced.level[rows])

        return posterior, Prediction(
            mean=self.scores(mean, queries.x, reduced.level[rows]),
            spread=spread,
            unsure=between_states / spread**2,
            link=with_progress / spread / progress_sd,
            now=posterior.scores[rows],
            level=level,
            rate=(filtered.weights @ self.states.r)[rows] / self.pace,
            surprise=self.per_marker(posterior.noise[rows]),
            x=np.where(self.drives, records.x[rows], queries.x),
            ahead=queries.ahead,
            time=records.time[rows],
            summary=posterior.summary[rows],
            grades=posterior.grades[rows],
        )

    def filter_for(
        self, records: Records, reduced: Reduced, queries: Queries, keep_levels: bool = False
    ) -> Filtered:
        """As `filter`, for queries in any order."""
        order = np.argsort(queries.origin, kind="stable")
        ahead = self.clock(records).ahead(queries)
        found = self.filter(records, reduced, queries.origin[order], ahead[order], keep_levels)
        back = np.argsort(order)
        return found._replace(mean=found.mean[back], between=found.between[back], within=found.within[back])

    def _variances_ahead(self, level: NDArray, own: NDArray, ahead: NDArray) -> NDArray:
        """Of the markers' scores at a later visit, in a known state, from the levels' variances now."""
        covariances = self.dynamics.covariances
        added = covariances.drift * ahead[:, None, None] + covariances.noise
        if self.factors is not None:
            own = own + np.outer(ahead, self.factors.own_drift) + self.factors.own_noise
        return self.variances(level + added, own)

    def _posterior(self, records: Records, reduced: Reduced, filtered: Filtered) -> Posterior:
        steady, _, clipped_lower, clipped_upper = filtered.means.swapaxes(0, 1)
        log_density, distance = filtered.fits.T
        effects = self.dynamics.effects(records.x)
        summary = steady + effects
        measured = typical_scores(clipped_lower + effects, clipped_upper + effects)
        return Posterior(
            weights=filtered.weights,
            scores=self.scores(steady, records.x, reduced.level),
            summary=summary,
            noise=np.where(np.isnan(measured), 0.0, measured - summary),
            log_density=log_density + reduced.log_density,
            distance=distance + reduced.distance,
            grades=self._grades_so_far(records),
        )

    def _grades_so_far(self, records: Records) -> NDArray:
        rated = self.rated
        if not len(rated):
            return np.empty((len(records.time), 0, 4))
        floor, ceiling = self.markers.bounds[:, rated]
        values = records.values[:, rated].clip(floor, ceiling)
        grades = (values - floor) / self.markers.step[rated]
        history = History.of(records, grades, self.dynamics.timescale)
        highest = records.accumulate(np.fmax, grades)
        lowest = records.accumulate(np.fmin, grades)
        return np.dstack([history.last, history.mean, highest, lowest])
