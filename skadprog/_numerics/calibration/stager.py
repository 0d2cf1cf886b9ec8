"""The calibrated course of a cohort with onsets: it also gives times from onset, and risks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.fates import Fates
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import (
    MARKER,
    Exposure,
    Landmarks,
    feature_kinds,
    visit_features,
)
from skadprog._numerics.calibration.onset_times import OnsetTimes, Outlook
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.model import Posterior
from skadprog._numerics.course.simulate import Paths
from skadprog._numerics.records import Queries, Records

FEWEST_DATED = 30  # onsets from which another cohort's times of onset are learned anew


@dataclass(frozen=True)
class Stager(Calibrated):
    """The threshold says whether onset is past, and when it was. If it is not, the hazards say when."""

    onset_times: OnsetTimes
    hazards: Hazards

    @classmethod
    def of(cls, calibrated: Calibrated, held: HeldOut) -> "Stager":
        course, onsets = calibrated.course, held.onsets
        threshold = Threshold(course.states, course.dynamics.timescale)
        exposure = Exposure.of(course, held)
        hazards = Hazards.usual(threshold, exposure, len(Landmarks.kinds(course)))
        hazards = hazards.learned(
            Landmarks.of(course, threshold, held.records, held.posterior), exposure, Landmarks.kinds(course)
        )
        onset_times = OnsetTimes.around(onsets.time[onsets.seen], threshold.timescale)
        return cls(**vars(calibrated), onset_times=onset_times, hazards=hazards)._with_onset_times(held)

    def adapted(self, held: HeldOut, trusted: bool) -> "Stager":
        """With another cohort's events. Hazards that are not `trusted` are learned anew."""
        course, onsets, threshold = self.course, held.onsets, self.hazards.threshold
        exposure, kinds = Exposure.of(course, held), Landmarks.kinds(course)
        seen = Landmarks.of(course, threshold, held.records, held.posterior)
        if trusted:
            hazards = self.hazards.adapted(seen, exposure, kinds)
        else:
            hazards = Hazards.usual(threshold, exposure, len(kinds)).learned(seen, exposure, kinds)
        if onsets.seen.sum() < FEWEST_DATED:
            return replace(self, hazards=hazards)
        onset_times = OnsetTimes.around(onsets.time[onsets.seen], threshold.timescale)
        return replace(self, onset_times=onset_times, hazards=hazards)._with_onset_times(held)

    def _with_onset_times(self, held: HeldOut) -> "Stager":
        records, onsets = held.records, held.onsets
        outlook = self._outlook(records, held.posterior)
        cohort = outlook.masses[records.first].mean(axis=0)
        rows = onsets.seen[records.subject]
        subject = records.subject[rows]
        kinds = feature_kinds(self.course)
        learned = self.onset_times.learn(cohort, outlook.take(rows), onsets.time[subject], subject, kinds)
        return replace(self, onset_times=learned)

    def rates(self, records: Records, posterior: Posterior) -> NDArray:
        """The hazards (causes, rows, pieces). A visit with no marker says only that no event has come."""
        rates = self.hazards.rates(Landmarks.of(self.course, self.hazards.threshold, records, posterior))
        rows = np.arange(len(records.time))
        source = np.maximum.accumulate(rows * (~np.isnan(records.values).all(axis=1) | (records.time == 0)))
        if len(blank := np.flatnonzero(source < rows)):
            waited = records.time[blank] - records.time[source[blank]]
            rates[:, blank] = self.hazards.later(rates[:, source[blank]], waited)
        return rates

    def risk(self, records: Records, whole: bool, horizons: NDArray, event: int) -> NDArray:
        return self.hazards.incidence(self.rates(records, self.posterior(records, whole)), horizons, event)

    @property
    def endings(self) -> NDArray:
        """The events that end the visits."""
        return self.hazards.causes[0 if self.course.events.final else 1 :]

    def chances_with_events(self, records: Records, queries: Queries, marker: int, edges: NDArray) -> NDArray:
        """As `chances`, but of everyone. Then comes the risk of each event that ends the visits."""
        posterior, _, prediction = self.predict(records, queries)
        rates = self.rates(records, posterior)[:, queries.origin]
        risks = np.empty((len(queries.origin), len(self.endings)))
        for k, event in enumerate(self.endings):
            risks[:, k] = self.hazards.incidence(rates, queries.ahead[:, None], event)[:, 0]
        seen = (1 - risks.sum(axis=1, keepdims=True)).clip(0)
        return np.hstack([seen * self.forecasts.chances(prediction, marker, edges), risks])

    def sample_with_events(
        self, records: Records, queries: Queries, n_draws: int, slowing: float, rng: np.random.Generator
    ) -> NDArray:
        """As `sample`, with two more columns: the first event, and the time until it."""
        posterior, prediction = self._treated(records, queries, slowing)
        paths = Paths.of(self.course, records, queries, 1 - slowing)
        rates = self.rates(records, posterior)[:, paths.origins]
        fates = Fates(self.hazards, rates, self.course.events.final, paths.speed, self._harm)
        weights = paths.weights(0.0)
        ranks = paths.ranks(n_draws, rng)
        drawn = paths.draw(paths.states_at(weights, ranks), rng)
        event, time = fates.draw(ranks, drawn, rng)

        path = paths.path
        event = event[path]
        duration = time[path] - queries.ahead[:, None]
        # The forecast is of those who are still seen, whose states and strays are both milder.
        asked = fates.take(path)
        seen = asked.still_seen(weights[path], paths.last_ranks(weights)[path], queries.ahead)
        spared = asked.mean_lateness(queries.ahead) / fates.spread(drawn)[path]
        scores = drawn.scores + (spared[:, None] * paths.covariances(self._harm))[:, None]
        values = self._values(prediction, paths.standardised(scores, seen))
        values[np.isin(event, self.endings) & (duration <= 0)] = np.nan
        return np.dstack([values, event, duration])

    @property
    def _harm(self) -> NDArray:
        """What each of the filter's scores adds to the log hazard of onset, beside the state."""
        scores, _ = np.split(np.flatnonzero(feature_kinds(self.course) == MARKER), 2)
        return self.hazards.coef[0, 0, 1 + scores]

    def since_onset(self, records: Records, whole: bool, q: NDArray, seen: bool) -> NDArray:
        """Quantiles (rows, q) of the time since onset: the subject's own, or given that it is `seen`."""
        posterior = self.posterior(records, whole)
        since = self.since_seen(records, posterior, q) if seen else self._own_time(records, posterior, q)
        return self._within_limits(records, since)

    def since_seen(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        return self._within_limits(records, self.onset_times.since(self._outlook(records, posterior), q))

    def _within_limits(self, records: Records, since: NDArray) -> NDArray:
        after, by = self._limits(records)
        return since.clip((records.time - by)[:, None], (records.time - after)[:, None])

    def _limits(self, records: Records) -> tuple[NDArray, NDArray]:
        """For each row, the times between which onset is known to lie."""
        after, by = records.onset_limits()
        return np.where(np.isinf(by) & self.course.events.final, records.time, after), by

    def _outlook(self, records: Records, posterior: Posterior) -> Outlook:
        edges, time = self.onset_times.edges, records.time[:, None]
        after, by = self._limits(records)
        whole = self._onset_between(records, posterior, edges) / np.diff(edges)
        allowed = edges.clip(after[:, None], by[:, None])
        mass = whole * np.diff(allowed)
        past = whole * np.diff(allowed.clip(max=time))
        ahead = self._ahead(records, posterior, after, by)
        past *= (1 - ahead) / (past.sum(axis=1, keepdims=True) + 1e-300)
        future = np.diff(self.hazards.incidence(self.rates(records, posterior), (edges - time).clip(0)))
        masses = np.stack([mass, past + ahead * future.clip(0)], axis=1)
        return Outlook(masses, records.time, visit_features(self.course, records, posterior))

    def _onset_between(self, records: Records, posterior: Posterior, edges: NDArray) -> NDArray:
        """(rows, bins), by the threshold."""
        chances = posterior.weights @ self.course.states.onset_between(edges)
        clock, threshold = self.course.clock(records), self.hazards.threshold
        if not clock.is_calendar:  # then those rows' bins lie elsewhere on the disease's clock
            readings = clock.at(np.tile(edges, (len(chances), 1)))
            own = (np.abs(readings - edges) > 1e-9 * threshold.timescale).any(axis=1)
            free = np.exp(threshold.log_free(threshold.free(posterior.weights[own]), readings[own]))
            chances[own] = -np.diff(free).clip(max=0)
        return chances

    def _ahead(self, records: Records, posterior: Posterior, after: NDArray, by: NDArray) -> NDArray:
        """(rows, 1): the chance that onset is still to come."""
        threshold = self.hazards.threshold
        readings = self.course.clock(records).at(np.column_stack([after, records.time]))
        log_free = threshold.log_free(threshold.free(posterior.weights), readings)
        return np.exp(np.diff(log_free)).clip(max=1) * np.isinf(by)[:, None]

    def _own_time(self, records: Records, posterior: Posterior, q: NDArray) -> NDArray:
        time = records.time
        after, by = self._limits(records)
        ahead = self._ahead(records, posterior, after, by)
        earlier = ((1 - q) / (1 - ahead + 1e-300)).clip(max=1)
        past = self._within(records, posterior, after, np.minimum(by, time), earlier)
        risks = 1 - (q / (ahead + 1e-300)).clip(max=1)
        # Beyond follow-up, only the far end of an interval goes on: the rest says "that far or further".
        wait = self._wait(records, posterior, risks).clip(
            max=np.where(q < 0.5, np.inf, self.hazards.edges[-1])
        )
        return np.where(q > ahead, time[:, None] - past, -wait)

    def _within(
        self, records: Records, posterior: Posterior, after: NDArray, by: NDArray, q: NDArray
    ) -> NDArray:
        """`Threshold.within`, in calendar time."""
        clock = self.course.clock(records)
        return clock.when(self.hazards.threshold.within(posterior.weights, clock.at(after), clock.at(by), q))

    def _wait(self, records: Records, posterior: Posterior, risks: NDArray) -> NDArray:
        """How long until each of the `risks` (rows, k) is reached. Past follow-up, the threshold says."""
        hazards, time = self.hazards, records.time
        rates, longest = self.rates(records, posterior), hazards.edges[-1:]
        reached = hazards.incidence(rates, longest)
        further = ((risks - reached) / (1 - reached + 1e-300)).clip(0)
        beyond = self._within(records, posterior, time + longest, time + np.inf, further)
        return np.where(
            risks > reached, beyond - time[:, None], hazards.horizon(rates, risks).clip(max=longest)
        )
