"""What training knows about each subject's onset."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records

FEWEST_LEFT = 10  # subjects who must still be followed at a horizon, or a tenth of a small cohort


@dataclass(frozen=True)
class Onsets:
    """Per subject, in time since the first visit."""

    time: NDArray  # NaN where onset was not seen
    after: NDArray  # the last time known to be before onset, or −inf
    by: NDArray  # the first visit known to be past onset, or inf
    followed: NDArray  # to the last visit
    rival: NDArray  # the code of a competing event at `after`, or 0
    unseen: NDArray  # all that is known is that the study did not see an onset
    watched: NDArray  # until when the subject would be known to be free of onset, had it not come
    healthy: NDArray  # 1 if the subject came as the reference, −1 if not; 0 if that is not to be used

    @classmethod
    def of(cls, records: Records, progress: NDArray, converted: NDArray) -> "Onsets":
        """The visit nearest onset dates it. A subject who reverts keeps their first onset."""
        t = records.time
        time = (t - progress)[np.lexsort((np.abs(progress), records.subject))[records.first]]
        by = np.minimum.reduceat(np.where(converted == 1, t, np.inf), records.first)
        before = (converted == 0) & (t < by[records.subject])
        after = np.maximum.reduceat(np.where(before, t, -np.inf), records.first)
        unseen = np.isnan(time) & np.isinf(after) & np.isinf(by)
        # Follow-up ends at the last visit, unless a last row with no marker marks a later end.
        others = np.isnan(time) & np.isinf(by)
        blank = np.isnan(records.values[records.last]).all(axis=1)
        watched = t[records.last] + (0 if blank[others].sum() < others.sum() / 2 else np.inf)
        none = np.zeros(len(time), dtype=int)
        return cls(time, after, by, t[records.last], none, unseen, watched, none)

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
        after = np.where(usable, end, self.after)
        unseen = np.zeros(len(end), dtype=bool)
        return replace(self, after=after, rival=rival * usable, unseen=unseen, watched=self.watched + np.inf)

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
        gone = self.time - self.followed > -1e-9 * self.followed
        return bool(gone[self.seen].all() and (self.by >= self.followed).all() and self.followed.any())

    @property
    def overdue(self) -> NDArray:
        """The onsets that came later than anyone free of onset is known to be so."""
        return self.time - self.watched > 1e-9 * self.followed

    def ends(self) -> tuple[NDArray, NDArray]:
        """When each subject's time at risk ended, and with which event. An overdue onset is censored."""
        bracketed = ~self.seen & np.isfinite(self.after) & np.isfinite(self.by)
        end = np.where(self.seen, self.time, (self.after + np.where(bracketed, self.by, self.after)) / 2)
        return np.where(self.overdue, self.watched, end), np.where(
            self.seen | bracketed, ~self.overdue, self.rival
        )

    @property
    def longest_horizon(self) -> float:
        """The longest time at risk that enough subjects were followed for."""
        spans = np.where(self.unseen, self.followed, self.ends()[0])
        spans = np.sort(spans[spans > 0])
        return float(spans[-min(FEWEST_LEFT, len(spans) // 10 + 1)]) if len(spans) else 0.0

    def progress(self, records: Records) -> NDArray:
        """Each row's time since onset."""
        return records.time - self.time[records.subject]

    def dated_midway(self, records: Records) -> bool:
        """Whether the study dates onsets halfway between two visits."""
        since = self.followed - self.time
        between = (self.time > 0) & (since > 0)
        moved = records.midway(np.nan_to_num(since)[records.subject])[records.last] - since
        return bool(between.sum() >= 5 and (np.abs(moved) < 0.005 * self.followed)[between].mean() > 0.9)

    def take(self, subjects: NDArray) -> "Onsets":
        return Onsets(*(array[subjects] for array in vars(self).values()))
