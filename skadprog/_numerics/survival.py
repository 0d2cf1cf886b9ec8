"""Outcomes at a horizon, where some subjects leave before it.

`event` is 0 for censored and 1 or more for a cause; `duration` is the time until then. Neither has gaps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

SPANS = 20  # the visits' times are cut into so many; the bias within one falls with the square of its width
SPAN_DECIMALS = 6  # so that the unit of time cannot move a visit across an edge


@dataclass(frozen=True)
class Leaving:
    """Kaplan-Meier's estimate of leaving before a horizon. An event at the same moment comes first."""

    step: NDArray  # per row, the rank of its duration among the distinct ones, all cut at the horizon
    lost: NDArray  # per row, whether it left before the horizon, so that its outcome is unknown
    leaving: NDArray  # per step, the rows that are lost there
    staying: NDArray  # per step, the rows that are followed beyond it

    @classmethod
    def of(cls, event: NDArray, duration: NDArray, horizon: float) -> Self:
        _, step, counts = np.unique(np.minimum(duration, horizon), return_inverse=True, return_counts=True)
        lost = (event == 0) & (duration < horizon)
        return cls(step, lost, np.bincount(step, lost), len(step) - np.cumsum(counts))

    @property
    def reaches_horizon(self) -> bool:
        """False if the last to be followed were lost, so that nobody stands in for them."""
        return not self.leaving[-1]

    @cached_property
    def hazard(self) -> NDArray:
        return self.leaving / np.maximum(self.leaving + self.staying, 1)

    @cached_property
    def weights(self) -> NDArray:
        """The inverse probability that each row's outcome is known; 0 where it is not."""
        followed = np.cumprod(np.append(1.0, 1 - self.hazard[:-1]))
        return ~self.lost / followed[self.step]

    def influence(self, direct: NDArray) -> NDArray:
        """Each row's influence on a weighted estimate, given its `direct` one with the weights held fixed.

        The weights are estimated too: a row that is lost hands its weight to those that stay.
        """
        beyond = direct.sum() - np.cumsum(np.bincount(self.step, direct))
        handed = beyond / np.maximum(self.staying, 1)
        expected = handed * self.hazard
        earlier = np.cumsum(expected) - expected
        # A row with an event at a step was never at risk of leaving there.
        return direct + self.lost * (handed - expected)[self.step] - earlier[self.step]


@dataclass(frozen=True)
class Censoring:
    """The weights of all rows. Those who stay stand in for those who leave from the same stratum."""

    members: list[NDArray]  # per stratum, its rows
    strata: list[Leaving]

    @classmethod
    def of(cls, event: NDArray, duration: NDArray, horizon: float, stratum: NDArray) -> Self:
        members = [np.flatnonzero(stratum == label) for label in np.unique(stratum)]
        return cls(members, [Leaving.of(event[rows], duration[rows], horizon) for rows in members])

    @property
    def reaches_horizon(self) -> bool:
        return all(stratum.reaches_horizon for stratum in self.strata)

    @cached_property
    def weights(self) -> NDArray:
        return self._by_row([stratum.weights for stratum in self.strata])

    def influence(self, direct: NDArray) -> NDArray:
        """As `Leaving.influence`: a row changes the weights of its own stratum alone."""
        pairs = zip(self.strata, self.members, strict=True)
        return self._by_row([stratum.influence(direct[rows]) for stratum, rows in pairs])

    def _by_row(self, parts: list[NDArray]) -> NDArray:
        rows = np.concatenate(self.members)
        values = np.empty(len(rows))
        values[rows] = np.concatenate(parts)
        return values


def visit_strata(subject: NDArray, elapsed: NDArray, followed: NDArray) -> NDArray:
    """A stratum for each row, by the time `elapsed` since the subject's first visit. `subject` is sorted.

    A study's end cuts late visits shortest, and their risk differs too, so early ones cannot stand in for
    them. Spans of time are merged from the late end, until each has enough subjects who are `followed` to the
    horizon: the root of the number of subjects, so that strata grow both finer and surer with the cohort.
    With one row a subject there is one stratum, as in other software.
    """
    n_subjects = _count_subjects(subject)
    latest = elapsed[followed].max(initial=0)
    if n_subjects == len(subject) or not latest:
        return np.zeros(len(subject), dtype=int)
    span = np.ceil(np.round(SPANS * elapsed / latest, SPAN_DECIMALS))
    starts = []
    unplaced = followed
    for start in range(SPANS, -1, -1):
        late = span >= start
        if _count_subjects(subject[unplaced & late]) >= np.sqrt(n_subjects):
            starts.append(start)
            unplaced = followed & ~late
    # Without the earliest start, the rows before it join its stratum.
    return np.digitize(span, starts[:-1])


def _count_subjects(subject: NDArray) -> int:
    return int(np.count_nonzero(np.diff(subject, prepend=-1)))


def with_ties(duration: NDArray, marks: NDArray, rounding: float) -> NDArray:
    """Durations within `rounding` of each other, or of one of the `marks`, are made equal. NaN stays."""
    values, place = np.unique(duration, return_inverse=True)
    for mark in marks:
        values[np.abs(values - mark) <= rounding] = mark
    is_new = ~(np.diff(values, prepend=np.nan) <= rounding)
    distinct = values[is_new]
    return distinct[np.cumsum(is_new) - 1][place]


def longest_horizon(event: NDArray, duration: NDArray) -> float:
    """How far the outcomes can be seen. If nobody was censored, they are known for ever."""
    return float(duration.max()) if (event == 0).any() else np.inf


def censoring_weights(event: NDArray, duration: NDArray, horizon: float) -> NDArray:
    """The inverse probability that each outcome at `horizon` is known; 0 where it is not."""
    return Leaving.of(event, duration, horizon).weights


def incidence(event: NDArray, duration: NDArray, horizon: float, cause: int = 1) -> float:
    """The Aalen-Johansen estimate of the share with `cause` by `horizon`; with one cause, Kaplan-Meier's."""
    case = (event == cause) & (duration <= horizon)
    return float(np.mean(censoring_weights(event, duration, horizon) * case))


def competing_risks(free: NDArray) -> NDArray:
    """Each cause's cumulative incidence, from the chance of being `free` of it if no other cause acted.

    Both are (causes, rows, times). Those who have an event in a step are shared out by the causes' hazards.
    """
    tiny = np.finfo(float).tiny
    hazards = -np.diff(np.log(np.maximum(free, tiny)), prepend=0)
    ending = -np.diff(free.prod(axis=0), prepend=1)
    shares = hazards / np.maximum(hazards.sum(axis=0), tiny)
    return np.cumsum(ending * shares, axis=-1).clip(0, 1)
