"""What training knows about each subject's onset."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records


@dataclass(frozen=True)
class Onsets:
    """Per subject, in time since the first visit."""

    time: NDArray  # NaN where onset was not seen
    after: NDArray  # the last visit known to be before onset, or −inf
    by: NDArray  # the first visit known to be past onset, or inf
    followed: NDArray

    @classmethod
    def of(cls, records: Records, progress: NDArray, converted: NDArray) -> "Onsets":
        """The visit nearest onset dates it. A subject who reverts keeps their first onset."""
        t = records.time
        nearest = np.lexsort((np.abs(progress), records.subject))[records.first]
        by = np.minimum.reduceat(np.where(converted == 1, t, np.inf), records.first)
        before = (converted == 0) & (t < by[records.subject])
        after = np.maximum.reduceat(np.where(before, t, -np.inf), records.first)
        return cls((t - progress)[nearest], after, by, t[records.last])

    @property
    def seen(self) -> NDArray:
        return ~np.isnan(self.time)

    @property
    def unlabelled(self) -> NDArray:
        return ~self.seen & np.isinf(self.after) & np.isinf(self.by)

    def progress(self, records: Records) -> NDArray:
        """Each row's time since onset."""
        return records.time - self.time[records.subject]

    def ahead_of(self, time: NDArray) -> NDArray:
        """Whether each onset is known to come after `time`."""
        return np.where(self.seen, self.time - time > 1e-9 * self.followed, self.after >= time)

    def dated_midway(self, records: Records) -> bool:
        """Whether the study dates onsets halfway between two visits."""
        since = self.followed - self.time
        between = (self.time > 0) & (since > 0)
        moved = records.midway(np.nan_to_num(since)[records.subject])[records.last] - since
        return bool(between.sum() >= 5 and (np.abs(moved) < 0.005 * self.followed)[between].mean() > 0.9)

    def take(self, subjects: NDArray) -> "Onsets":
        return Onsets(self.time[subjects], self.after[subjects], self.by[subjects], self.followed[subjects])
