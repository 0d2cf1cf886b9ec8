"""The calibrated course: every answer that needs no onset."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.calibration.constants import MOST_MISFIT_VISITS
from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.quantiles import QuantileMap
from skadprog._numerics.calibration.shift import Shift
from skadprog._numerics.course.constants import ROUNDING
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior, Prediction
from skadprog._numerics.course.simulate import Paths, Selection
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.runner import CHUNK


@dataclass(frozen=True)
class Calibrated:
    course: Course
    shift: Shift
    forecasts: ForecastMap
    surprises: QuantileMap | None  # the oldest saved models have none

    @staticmethod
    def learn(course: Course, held: HeldOut) -> "Calibrated":
        truth = held.truth
        subject = held.records.subject[held.target]
        shift = Shift.learn(course, held.prediction, truth, subject)
        shifted = Shift.crossed(course, held.prediction, truth, subject)
        forecasts = ForecastMap.learn(course, shifted, held)
        return Calibrated(course, shift, forecasts, _usual_surprises(course, held))

    def posterior(self, records: Records, whole: bool = False) -> Posterior:
        """If `whole`, each row has the weights that all of its subject's visits give."""
        posterior = self.course.infer(records)
        if not whole:
            return posterior
        return replace(posterior, weights=posterior.weights[records.last[records.subject]])

    def weights(self, records: Records, whole: bool) -> NDArray:
        """As those of the `posterior`, without the time that the rest of it takes."""
        weights = self.course.filter(records, self.course.reduce(records)).weights
        return weights[records.last[records.subject]] if whole else weights

    def warp(self, records: Records, whole: bool) -> NDArray:
        return self.course.stage(self.weights(records, whole), records)

    def subtypes(self, records: Records, whole: bool) -> NDArray:
        return self.course.states.subtypes(self.weights(records, whole))

    @property
    def axes(self) -> tuple[NDArray, NDArray]:
        """The grid's rates and starts, on the scale that users see."""
        course = self.course
        return course.states.rates / course.pace, (course.states.starts - course.origin) / course.pace

    def quantiles(self, progress: NDArray, x: NDArray, subtype: int, q: NDArray) -> NDArray:
        """(progress, q, markers): among the people there."""
        mean, spread = self.course.curves(progress, x, subtype)
        return self.course.markers.inverse(mean[:, None] + ndtri(q)[:, None] * spread)

    def log_density(self, records: Records) -> NDArray:
        slopes = self.course.markers.log_slopes(records.values)
        return self.course.infer(records).log_density + slopes.sum(axis=1)

    def misfit(self, records: Records) -> NDArray:
        if self.surprises is None:
            raise ValueError("This model was saved before `misfit` existed. Fit it again.")
        surprise = _surprise(self.course, records, self.course.infer(records))
        among_first = self.surprises.below(surprise, column=0)
        among_later = self.surprises.below(surprise, column=-1)
        rank = np.where(records.time > 0, among_later, among_first)
        return np.nan_to_num(1 - rank, nan=1.0)

    def predict(self, records: Records, queries: Queries) -> tuple[Posterior, Prediction, Prediction]:
        """The posterior; the course's own prediction; and that prediction with a better mean."""
        posterior, plain = self.course.predict(records, queries)
        return posterior, plain, self._corrected(records, queries, posterior, plain)

    def _corrected(
        self, records: Records, queries: Queries, posterior: Posterior, plain: Prediction
    ) -> Prediction:
        return self.shift(plain, self.course.dynamics.timescale)

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        _, _, prediction = self.predict(records, queries)
        return self.forecasts.quantiles(prediction, q)

    def forecast_mean(self, records: Records, queries: Queries) -> NDArray:
        _, _, prediction = self.predict(records, queries)
        return self.forecasts.mean(prediction)[:, None]

    def chances(self, records: Records, queries: Queries, marker: int, edges: NDArray) -> NDArray:
        _, _, prediction = self.predict(records, queries)
        return self.forecasts.chances(prediction, marker, edges)

    def sample(
        self, records: Records, queries: Queries, n_draws: int, slowing: float, rng: np.random.Generator
    ) -> NDArray:
        """(queries, draws, markers). The course gives each draw's rank, and the forecast its value."""
        paths = Paths.of(self.course, records, queries, 1 - slowing)
        weights = paths.weights(paths.furthest)
        states = paths.states_at(weights, paths.ranks(n_draws, rng))
        scores = paths.draw(states, rng)
        prediction = self._treated(records, paths)
        z = paths.standardised(scores, Selection.of_states(weights[paths.path]))
        return self._values(prediction, z)

    def _values(self, prediction: Prediction, z: NDArray) -> NDArray:
        return self.course.markers.draw(self.forecasts.scores(prediction, z))

    def _treated(self, records: Records, paths: Paths) -> Prediction:
        """Slowing changes what the state adds to the mean and the variance. The level drifts as ever."""
        queries = paths.queries
        plain = paths.prediction
        corrected = self._corrected(records, queries, paths.posterior, plain)
        if paths.speed == 1:
            return corrected
        speed = max(paths.speed, ROUNDING)  # a later visit must not pass for the first test
        _, slowed = self.course.predict(records, replace(queries, ahead=speed * queries.ahead))
        from_state = slowed.unsure * slowed.spread**2
        variance = (1 - plain.unsure) * plain.spread**2 + from_state
        mean = corrected.mean + slowed.mean - plain.mean
        return replace(corrected, mean=mean, spread=np.sqrt(variance), unsure=from_state / variance)

    def filled(self, records: Records, whole: bool) -> NDArray:
        """The medians (rows, markers) of what was not measured."""
        from skadprog._numerics.course.filling import gap_scores  # numba is slow to import

        values = np.full(records.values.shape, np.nan)
        gappy = np.unique(records.subject[np.isnan(records.values).any(axis=1)])
        if len(gappy):
            scores = gap_scores(self.course, records.take(gappy), whole)
            values[records.rows_of(gappy)] = self.course.markers.draw(scores)
        return values


def _usual_surprises(course: Course, held: HeldOut) -> QuantileMap:
    """Of held-out visits. First visits have no past to contradict, so they get a column of their own."""
    stride = len(held.records.time) // MOST_MISFIT_VISITS + 1
    subjects = np.arange(0, len(held.records.counts), stride)
    records = held.records.take(subjects)
    surprise = _surprise(course, records, held.posterior.take(held.records.rows_of(subjects)))
    later = records.time > 0
    columns = np.column_stack([np.where(later, np.nan, surprise), np.where(later, surprise, np.nan)])
    return QuantileMap.learn(columns, weight=1.0)


def _surprise(course: Course, records: Records, posterior: Posterior) -> NDArray:
    """Two normal scores, added; NaN where nothing was measured.

    One is of the chi-squared distance (Wilson and Hilferty). The other is of the odds that a later visit is
    a stranger's, which is how a jump in stage shows even if the markers agree among themselves.
    """
    n_measured = (~np.isnan(records.values)).sum(axis=1)
    n_measured = np.where(n_measured > 0, n_measured, np.nan)
    cube_root = np.cbrt(posterior.distance / n_measured)
    variance = 2 / (9 * n_measured)  # of that root, whose mean is 1 less the same
    surprise = (cube_root - 1 + variance) / np.sqrt(variance)

    later = np.flatnonzero(records.time > 0)
    for start in range(0, len(later), CHUNK):
        rows = later[start : start + CHUNK]
        as_strangers = course.infer(records.select(rows).apart())
        log_odds = as_strangers.log_density - posterior.log_density[rows]
        surprise[rows] += np.sqrt(2 * np.logaddexp(0, log_odds))
    return surprise
