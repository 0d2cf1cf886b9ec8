"""The calibrated course of a cohort with onsets: it also gives times from onset, and risks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import Exposure, feature_kinds, visit_features
from skadprog._numerics.calibration.onset_times import OnsetTimes
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.model import Posterior
from skadprog._numerics.records import Records


@dataclass(frozen=True)
class Stager(Calibrated):
    onset_times: OnsetTimes
    hazards: Hazards
    span: NDArray  # the earliest and the latest time from onset that the cohort supports

    @classmethod
    def of(cls, calibrated: Calibrated, held: HeldOut, before: "Stager | None" = None) -> "Stager":
        """`before` is the stager of another cohort, from which this one is adapted."""
        course, records = calibrated.course, held.records
        threshold, exposure = Threshold(course.states, course.dynamics.timescale), Exposure.of(course, held)
        seen = (
            threshold.free(held.posterior.weights),
            records.time,
            visit_features(course, records, held.posterior),
        )
        centre = None if before is None else before.hazards.coef[0]
        hazards = Hazards.learn(threshold, *seen, feature_kinds(course), exposure, centre)
        dated = held.onsets.seen.sum() >= 10
        onset_times = OnsetTimes.learn(course, held) if before is None or dated else before.onset_times
        latest = np.fmax.reduce(held.onsets.progress(records), initial=exposure.longest)
        parts = (course, calibrated.shift, calibrated.forecasts, calibrated.surprises)
        return cls(*parts, onset_times, hazards, np.array([-exposure.longest, latest]))

    def rates(self, records: Records, posterior: Posterior) -> NDArray:
        """The hazards (causes, rows, pieces). A visit with no marker says only that no event has come."""
        free, rows = self.hazards.threshold.free(posterior.weights), np.arange(len(records.time))
        rates = self.hazards.rates(free, records.time, visit_features(self.course, records, posterior))
        source = np.maximum.accumulate(rows * (~np.isnan(records.values).all(axis=1) | (records.time == 0)))
        if len(blank := np.flatnonzero(source < rows)):
            waited = records.time[blank] - records.time[source[blank]]
            rates[:, blank] = self.hazards.later(rates[:, source[blank]], waited)
        return rates

    def risk(self, records: Records, whole: bool, horizons: NDArray, event: int) -> NDArray:
        return self.hazards.incidence(self.rates(records, self.posterior(records, whole)), horizons, event)

    def since_onset(self, records: Records, whole: bool, q: NDArray, seen: bool) -> NDArray:
        """Quantiles (rows, q) of the time since onset: the subject's own, or given that it is `seen`."""
        posterior = self.posterior(records, whole)
        return self.since_seen(records, posterior, q) if seen else self._own_time(records, posterior, q)

    def since_seen(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        return self.onset_times.since(
            posterior.weights, records.time, visit_features(self.course, records, posterior), q
        )

    def _own_time(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        """The threshold says whether onset is past, and when it was. If it is not, the hazards say when."""
        threshold, time = self.hazards.threshold, records.time[:, None]
        free = threshold.free(posterior.weights)
        ahead = np.ones_like(time) if self.onset_times.final else np.exp(threshold.log_free(free, time))
        past = np.maximum(time - threshold.time_when(free, q), 0)
        future = self.hazards.horizon(self.rates(records, posterior), 1 - np.minimum(q / (ahead + 1e-300), 1))
        return np.clip(np.where(q > ahead, past, -future), *self.span)
