"""The calibrated course: every answer that needs no onset."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.calibration.forecasts import ForecastMap, Shift
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.quantiles import QuantileMap
from skadprog._numerics.course.model import Course, Posterior, Prediction
from skadprog._numerics.course.simulate import Paths
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.runner import CHUNK

SURPRISES = 4000  # visits that are enough to calibrate `misfit`


@dataclass(frozen=True)
class Calibrated:
    course: Course
    shift: Shift
    forecasts: ForecastMap
    surprises: QuantileMap | None  # the oldest saved models have none

    @staticmethod
    def learn(course: Course, held: HeldOut) -> "Calibrated":
        records = held.records
        truth, subject = held.truth, records.subject[held.target]
        shift = Shift.learn(course, held.prediction, truth, subject)
        shifted = Shift.crossed(course, held.prediction, truth, subject)
        forecasts = ForecastMap.learn(course, shifted, held)
        some = np.arange(0, len(records.counts), len(records.time) // SURPRISES + 1)
        rows, records = records.rows_of(some), records.take(some)
        kinds = (records.time > 0)[:, None] == [False, True]  # first visits have no past to contradict
        surprises = np.where(kinds, _surprise(course, records, held.posterior.take(rows))[:, None], np.nan)
        return Calibrated(course, shift, forecasts, QuantileMap.learn(surprises, 1.0))

    def posterior(self, records: Records, whole: bool = False) -> Posterior:
        """If `whole`, each row has the weights that all of its subject's visits give."""
        posterior = self.course.infer(records)
        return (
            replace(posterior, weights=posterior.weights[records.last[records.subject]])
            if whole
            else posterior
        )

    def weights(self, records: Records, whole: bool) -> NDArray:
        return self.posterior(records, whole).weights

    def warp(self, records: Records, whole: bool) -> NDArray:
        return self.course.stage(self.weights(records, whole), records)

    def subtypes(self, records: Records, whole: bool) -> NDArray:
        return self.course.states.subtypes(self.weights(records, whole))

    @property
    def axes(self) -> tuple[NDArray, NDArray]:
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
        first, later = (1 - self.surprises.below(surprise, column) for column in (0, -1))
        return np.nan_to_num(np.where(records.time > 0, later, first), nan=1.0)

    def predict(self, records: Records, queries: Queries) -> tuple[Posterior, Prediction, Prediction]:
        """What the course gives, and its prediction with a better mean."""
        posterior, plain = self.course.predict(records, queries)
        return posterior, plain, self.shift(plain, self.course.dynamics.timescale)

    def forecast(self, records: Records, queries: Queries, q: NDArray) -> NDArray:
        return self.forecasts.quantiles(self.predict(records, queries)[2], q)

    def forecast_mean(self, records: Records, queries: Queries) -> NDArray:
        return self.forecasts.mean(self.predict(records, queries)[2])[:, None]

    def chances(self, records: Records, queries: Queries, marker: int, edges: NDArray) -> NDArray:
        return self.forecasts.chances(self.predict(records, queries)[2], marker, edges)

    def sample(
        self, records: Records, queries: Queries, n_draws: int, slowing: float, rng: np.random.Generator
    ) -> NDArray:
        """(queries, draws, markers). The course gives each draw's rank, and the forecast its value."""
        paths = Paths.of(self.course, records, queries, 1 - slowing)
        weights = paths.weights(paths.furthest)
        scores = paths.draw(paths.states_at(weights, paths.ranks(n_draws, rng)), rng).scores
        prediction = self._treated(records, queries, slowing)[1]
        return self._values(prediction, paths.standardised(scores, weights[paths.path]))

    def _values(self, prediction: Prediction, z: NDArray) -> NDArray:
        return self.course.markers.draw(self.forecasts.scores(prediction, z))

    def _treated(self, records: Records, queries: Queries, slowing: float) -> tuple[Posterior, Prediction]:
        """Slowing changes what the state adds to the mean and the variance. The level drifts as ever."""
        posterior, plain, corrected = self.predict(records, queries)
        if not slowing:
            return posterior, corrected
        speed = max(1 - slowing, 1e-9)  # a later visit must not pass for the first test
        slowed = self.course.predict(records, replace(queries, ahead=speed * queries.ahead))[1]
        unsure = slowed.unsure * slowed.spread**2
        variance = (1 - plain.unsure) * plain.spread**2 + unsure
        mean = corrected.mean + slowed.mean - plain.mean
        return posterior, replace(corrected, mean=mean, spread=np.sqrt(variance), unsure=unsure / variance)

    def filled(self, records: Records, whole: bool) -> NDArray:
        """The medians (rows, markers) of what was not measured."""
        from skadprog._numerics.course.filling import gap_scores  # numba is slow to import

        values = np.full(records.values.shape, np.nan)
        gappy = np.unique(records.subject[np.isnan(records.values).any(axis=1)])
        if len(gappy):
            scores = gap_scores(self.course, records.take(gappy), whole)
            values[records.rows_of(gappy)] = self.course.markers.draw(scores)
        return values


def _surprise(course: Course, records: Records, posterior: Posterior) -> NDArray:
    """Two normal scores, added; NaN where nothing was measured.

    One is of the chi-squared distance (Wilson and Hilferty). The other is of the odds that a later visit is
    a stranger's, which is how a jump in stage shows even if the markers agree among themselves.
    """
    n = (~np.isnan(records.values)).sum(axis=1)
    n = np.where(n > 0, n, np.nan)
    distance = (np.cbrt(posterior.distance / n) - 1 + 2 / (9 * n)) / np.sqrt(2 / (9 * n))
    later = np.flatnonzero(records.time > 0)
    for start in range(0, len(later), CHUNK):
        rows = later[start : start + CHUNK]
        alone = records.select(rows).apart()
        log_odds = course.infer(alone).log_density - posterior.log_density[rows]
        distance[rows] += np.sqrt(2 * np.logaddexp(0, log_odds))
    return distance
