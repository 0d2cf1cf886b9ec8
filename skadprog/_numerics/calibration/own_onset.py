"""What each visit says of the time of its subject's onset, whether or not the study will see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.landmarks import Landmarks
from skadprog._numerics.calibration.onset_times import Outlook
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.constants import ROUNDING
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY_CHANCE


@dataclass(frozen=True)
class OwnOnset:
    """The threshold says whether onset is past, and when it was. If it is not, the hazards say when."""

    course: Course
    hazards: Hazards
    records: Records
    posterior: Posterior
    visits: Landmarks
    rates: NDArray  # the hazards (causes, rows, pieces)

    @classmethod
    def of(cls, course: Course, hazards: Hazards, records: Records, posterior: Posterior) -> "OwnOnset":
        """A visit with no marker says only that no event has come. So it keeps the last visit's hazards."""
        visits = Landmarks.of(course, hazards.threshold, records, posterior)
        rates = hazards.rates(visits)
        blank = np.isnan(records.values).all(axis=1) & (records.time != 0)
        if blank.any():
            rows = np.arange(len(blank))
            last_measured = np.maximum.accumulate(np.where(blank, 0, rows))[blank]
            waited = records.time[blank] - records.time[last_measured]
            rates[:, blank] = hazards.later(rates[:, last_measured], waited)
        return cls(course, hazards, records, posterior, visits, rates)

    def since(self, q: NDArray) -> NDArray:
        """Quantiles (rows, q) of the time since onset, which is negative if onset is still to come."""
        time = self.records.time
        after, by = self._limits
        to_come = self._chance_to_come
        is_past = q > to_come

        level_if_past = ((1 - q) / (1 - to_come + TINY_CHANCE)).clip(max=1)
        past_onset = self._by_threshold(after, np.minimum(by, time), level_if_past, is_past)

        risk_if_to_come = 1 - (q / (to_come + TINY_CHANCE)).clip(max=1)
        # Beyond follow-up, only the far end of an interval goes on: the rest says "that far or further".
        wait = self._wait(risk_if_to_come, goes_on=(q < 0.5) & ~is_past)

        return np.where(is_past, time[:, None] - past_onset, -wait)

    def within_limits(self, since: NDArray) -> NDArray:
        """Times `since` onset (rows, k), cut to what the labels allow."""
        after, by = self._limits
        least = self.records.time - by
        most = self.records.time - after
        return since.clip(least[:, None], most[:, None])

    def outlook(self, edges: NDArray, in_states: NDArray) -> Outlook:
        """The chance of onset in each bin between these `edges`, which are times from the first visit.

        `in_states` is what `States.onset_between` gives for them.
        """
        time = self.records.time[:, None]
        after, by = self._limits
        density = self._threshold_masses(edges, in_states) / np.diff(edges)
        allowed = edges.clip(after[:, None], by[:, None])
        by_threshold = density * np.diff(allowed)

        to_come = self._chance_to_come
        past = density * np.diff(allowed.clip(max=time))
        past *= (1 - to_come) / (past.sum(axis=1, keepdims=True) + TINY_CHANCE)
        risks = self.hazards.incidence(self.rates, (edges - time).clip(min=0))
        with_hazards = past + to_come * np.diff(risks).clip(min=0)

        masses = np.stack([by_threshold, with_hazards], axis=1)
        return Outlook(masses, self.records.time, self.visits.unbent)

    @property
    def _clock(self) -> Clock:
        return self.visits.clock

    @cached_property
    def _limits(self) -> tuple[NDArray, NDArray]:
        """For each row, the times between which onset is known to lie."""
        after, by = self.records.onset_limits()
        if self.course.events.final:  # then a visit itself shows that onset has not come
            after = np.where(np.isinf(by), self.records.time, after)
        return after, by

    @property
    def _chance_to_come(self) -> NDArray:
        """(rows, 1): the chance that onset is still to come."""
        threshold = self.hazards.threshold
        after, by = self._limits
        readings = self._clock.at(np.column_stack([after, self.records.time]))
        log_free = threshold.log_free(self.visits.free, readings)
        still_free = np.exp(np.diff(log_free)).clip(max=1)
        return np.where(np.isinf(by)[:, None], still_free, 0.0)

    def _threshold_masses(self, edges: NDArray, in_states: NDArray) -> NDArray:
        """(rows, bins): the chance that progress passes the threshold in each bin."""
        masses = self.posterior.weights @ in_states
        if self._clock.is_calendar:
            return masses

        # Where a covariate has changed, the bins lie elsewhere on the disease's clock.
        threshold = self.hazards.threshold
        readings = self._clock.at(np.tile(edges, (len(masses), 1)))
        moved = (np.abs(readings - edges) > ROUNDING * threshold.timescale).any(axis=1)
        log_free = threshold.log_free(self.visits.free[moved], readings[moved])
        masses[moved] = -np.diff(np.exp(log_free)).clip(max=0)
        return masses

    def _by_threshold(self, after: NDArray, by: NDArray, q: NDArray, wanted: NDArray) -> NDArray:
        """`Threshold.within`, in calendar time. It is costly, so it holds only where it is `wanted`."""
        clock = self._clock
        readings = np.zeros(q.shape)
        rows = np.flatnonzero(wanted.any(axis=1))
        if len(rows):
            limits = clock.at(after[rows], rows), clock.at(by[rows], rows)
            readings[rows] = self.hazards.threshold.within(self.posterior.weights[rows], *limits, q[rows])
        return clock.when(readings)

    def _wait(self, risks: NDArray, goes_on: NDArray) -> NDArray:
        """How long until each of the `risks` (rows, k) is reached.

        It stops at the end of follow-up, unless it `goes_on`. Then the threshold says.
        """
        time = self.records.time
        longest = self.hazards.edges[-1:]
        wait = self.hazards.horizon(self.rates, risks).clip(max=longest)
        if not goes_on.any():
            return wait

        reached = self.hazards.incidence(self.rates, longest)
        is_late = goes_on & (risks > reached)
        remaining = ((risks - reached) / (1 - reached + TINY_CHANCE)).clip(min=0)
        late_onset = self._by_threshold(time + longest, np.full(len(time), np.inf), remaining, is_late)
        return np.where(is_late, late_onset - time[:, None], wait)
