"""What training knows about each subject's onset."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import SLACK

FEWEST_LEFT = 10  # subjects who must still be followed at a horizon, or a tenth of a small cohort
# A study dates onsets midway if, of at least so many onsets between visits, this share lie at a midpoint.
FEWEST_DATED = 5
MIDWAY_SHARE = 0.9
MIDWAY_TOLERANCE = 0.005  # as a share of the subject's follow-up, for times that were rounded


@dataclass(frozen=True)
class Onsets:
    """Per subject, in time since the first visit."""

    time: NDArray  # NaN where onset was not seen
    after: NDArray  # the last time known to be before onset, or −inf
    by: NDArray  # the first visit known to be past onset, or inf
    followed: NDArray  # to the last visit
    rival: NDArray  # the code of a competing event at `after`, or 0
    unseen: NDArray  # all that is known is that the study did not see an onset
    censoring_time: NDArray  # until when the subject would be known to be free of onset, had it not come
    healthy: NDArray  # 1 if the subject came as the reference, −1 if not; 0 if that is not to be used

    @classmethod
    def of(cls, records: Records, progress: NDArray, converted: NDArray) -> "Onsets":
        """The visit nearest onset dates it. A subject who reverts keeps their first onset."""
        t = records.time
        nearest_first = np.lexsort((np.abs(progress), records.subject))
        time = (t - progress)[nearest_first[records.first]]
        by = np.minimum.reduceat(np.where(converted == 1, t, np.inf), records.first)
        before = (converted == 0) & (t < by[records.subject])
        after = np.maximum.reduceat(np.where(before, t, -np.inf), records.first)
        unseen = np.isnan(time) & np.isinf(after) & np.isinf(by)
        # Follow-up ends at the last visit, unless a last row with no marker marks a later end.
        followed = t[records.last]
        without_onset = np.isnan(time) & np.isinf(by)
        ends_blank = np.isnan(records.values[records.last]).all(axis=1)
        ends_at_visits = ends_blank[without_onset].sum() < without_onset.sum() / 2
        censoring_time = followed if ends_at_visits else np.full(len(time), np.inf)
        zeros = np.zeros(len(time), dtype=int)
        return cls(
            time,
            after,
            by,
            followed,
            rival=zeros,
            unseen=unseen,
            censoring_time=censoring_time,
            healthy=zeros,
        )

    @classmethod
    def unknown(cls, records: Records) -> "Onsets":
        nothing = np.full(len(records.time), np.nan)
        return cls.of(records, nothing, nothing).with_outcomes(records, nothing, nothing)

    def with_outcomes(self, records: Records, event: NDArray, duration: NDArray) -> "Onsets":
        """With the end of follow-up of those who had no onset, from each row's `event` and `duration`."""
        known = (event != 1) & ~np.isnan(event + duration)
        end = np.maximum.reduceat(np.where(known, records.time + duration, -np.inf), records.first)
        rival = np.maximum.reduceat(np.where(known, event, 0), records.first).astype(int)
        usable = np.isfinite(end) & (end < self.by)
        return replace(
            self,
            after=np.where(usable, end, self.after),
            rival=np.where(usable, rival, 0),
            unseen=np.zeros(len(end), dtype=bool),
            censoring_time=np.full(len(end), np.inf),
        )

    @property
    def seen(self) -> NDArray:
        return ~np.isnan(self.time)

    @property
    def ill(self) -> NDArray:
        """Those who are known to have had an onset, dated or not."""
        return self.seen | np.isfinite(self.by)

    @property
    def final(self) -> bool:
        """Whether onset ends the visits, as death does."""
        after_last_visit = self.time - self.followed > -SLACK * self.followed
        nobody_seen_later = after_last_visit[self.seen].all() and (self.by >= self.followed).all()
        return bool(nobody_seen_later and self.followed.any())

    @property
    def overdue(self) -> NDArray:
        """The onsets that came later than anyone free of onset is known to be so."""
        return self.time - self.censoring_time > SLACK * self.followed

    def ends(self) -> tuple[NDArray, NDArray]:
        """When each subject's time at risk ended, and with which event. An overdue onset is censored."""
        bracketed = ~self.seen & np.isfinite(self.after) & np.isfinite(self.by)
        end = np.where(self.seen, self.time, self.after)
        end[bracketed] = (self.after[bracketed] + self.by[bracketed]) / 2
        end = np.where(self.overdue, self.censoring_time, end)
        onset_event = np.where(self.overdue, 0, 1)
        return end, np.where(self.seen | bracketed, onset_event, self.rival)

    @property
    def mean_wait(self) -> float:
        """The time at risk for each dated onset."""
        end, _ = self.ends()
        return float(np.nansum(end.clip(0)) / self.seen.sum())

    @property
    def longest_horizon(self) -> float:
        """The longest time at risk that enough subjects were followed for."""
        end, _ = self.ends()
        spans = np.where(self.unseen, self.followed, end)
        spans = np.sort(spans[spans > 0])
        if not len(spans):
            return 0.0
        n_left = min(FEWEST_LEFT, len(spans) // 10 + 1)
        return float(spans[-n_left])

    def progress(self, records: Records) -> NDArray:
        """Each row's time since onset."""
        return records.time - self.time[records.subject]

    def dated_midway(self, records: Records) -> bool:
        """Whether the study dates onsets halfway between two visits."""
        since = self.followed - self.time
        between = (self.time > 0) & (since > 0)
        if between.sum() < FEWEST_DATED:
            return False
        if_midway = records.midway(np.nan_to_num(since)[records.subject])[records.last]
        is_midway = np.abs(if_midway - since) < MIDWAY_TOLERANCE * self.followed
        return bool(is_midway[between].mean() > MIDWAY_SHARE)

    def take(self, subjects: NDArray) -> "Onsets":
        return Onsets(*(array[subjects] for array in vars(self).values()))
