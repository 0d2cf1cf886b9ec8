"""Visits sorted by subject and time, as every model takes them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.normal import even_draws
from skadprog._numerics.tolerances import TINY

MOST_VISITS = 30  # that training takes from a long follow-up
NEARLY_ALL = 0.95  # of the subjects; the rest are too few to set the spacing
ON_THE_EDGE = 1e-6  # a visit within this share of a span from its end is in the next, in any unit of time
# A covariate moves with the clock if this share of its movement is one way, and it moves in most subjects.
ONE_WAY = 0.9
NEWNESS_DECAY = 4  # e-foldings over the disease's timescale


@dataclass(frozen=True)
class Records:
    values: NDArray  # (rows, markers)
    x: NDArray  # (rows, covariates)
    time: NDArray  # since the subject's first visit
    counts: NDArray  # rows per subject
    site: NDArray | None = None  # per row, for the models that know sites
    converted: NDArray | None = None  # per row, if the caller says: 1 if onset has come, 0 if not, or NaN
    spacing: float = 0.0  # training takes one visit from each such span of time

    @cached_property
    def last(self) -> NDArray:
        return np.cumsum(self.counts) - 1

    @cached_property
    def first(self) -> NDArray:
        return self.last + 1 - self.counts

    @cached_property
    def subject(self) -> NDArray:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def extremes(self) -> tuple[NDArray, NDArray]:
        """Each marker's lowest and highest value; NaN if it was never measured."""
        return np.fmin.reduce(self.values), np.fmax.reduce(self.values)

    def means(self, values: NDArray) -> NDArray:
        """Each subject's mean over their rows that have a value; 0 if none has."""
        counts = np.add.reduceat(~np.isnan(values), self.first, dtype=float)
        return np.add.reduceat(np.nan_to_num(values), self.first) / np.maximum(counts, 1)

    def rows_of(self, subjects: NDArray) -> NDArray:
        return ranges(self.first[subjects], self.counts[subjects])

    def take(self, subjects: NDArray) -> "Records":
        rows = self.rows_of(subjects)
        counts = self.counts[subjects]
        return Records(
            self.values[rows], self.x[rows], self.time[rows], counts, *self._labels(rows), self.spacing
        )

    def _labels(self, rows: NDArray) -> tuple[NDArray | None, NDArray | None]:
        site = None if self.site is None else self.site[rows]
        converted = None if self.converted is None else self.converted[rows]
        return site, converted

    def select(self, rows: NDArray) -> "Records":
        """These rows, which must be in order. Each column is contiguous, for work marker by marker."""
        if len(rows) == len(self.time):
            return self
        counts = np.unique_counts(self.subject[rows]).counts
        values = take_rows(self.values, rows)
        x = take_rows(self.x, rows)
        return Records(values, x, self.time[rows], counts, *self._labels(rows), self.spacing)

    def apart(self) -> "Records":
        """With every visit as a subject of its own."""
        return Records(self.values, self.x, np.zeros(len(self.time)), np.ones(len(self.time), dtype=int))

    def previous(self, measured: NDArray) -> NDArray:
        """For each row and column, the subject's last earlier row that is `measured`, or −1."""
        latest = latest_flagged(measured, self.first[self.subject, None])
        before = np.roll(latest, 1, axis=0)
        before[self.first] = -1
        return before

    def accumulate(self, step: Callable[[NDArray, NDArray], NDArray], values: NDArray) -> NDArray:
        """As a ufunc's `accumulate` over the rows, starting anew with each subject."""
        result = values.copy()
        if values.size:
            rows_by_visit = next(self.batches(len(self.counts)))
            for rows in rows_by_visit[1:]:
                result[rows] = step(result[rows - 1], result[rows])
        return result

    def spaced(self) -> "Records":
        """With a spacing that spares ordinary visits, and leaves few people more than `MOST_VISITS`."""
        followed = self.time[self.last[self.counts > 1]]
        longest = np.quantile(followed, NEARLY_ALL, method="lower") if len(followed) else 0.0
        fine = replace(self, spacing=float(longest) / (2 * MOST_VISITS))
        visits_kept = np.bincount(self.subject[fine.spaced_rows()])
        if np.quantile(visits_kept, NEARLY_ALL) > MOST_VISITS:
            return replace(fine, spacing=2 * fine.spacing)
        return fine

    def spaced_rows(self) -> NDArray:
        """Each subject's first visit in each span of `spacing`; in wider spans, if followed far the longest.

        People are tested most when they are ill, and those times must count no more than others. And
        moment-to-moment smoothness must not pass for the drift over years.
        """
        spacing = np.maximum(self.spacing, self.time[self.last] / (2 * MOST_VISITS)) + TINY
        span = np.floor(self.time / spacing[self.subject] + ON_THE_EDGE)
        new_span = np.diff(span, prepend=-1) != 0
        new_subject = np.diff(self.subject, prepend=-1) != 0
        return np.flatnonzero(new_span | new_subject)

    def thinned(self) -> "Records":
        """The `spaced_rows`. A gap takes that marker's last value from the rows that were passed over."""
        rows = self.spaced_rows()
        kept = self.select(rows)
        if len(rows) == len(self.time):
            return kept
        source = self.previous(~np.isnan(self.values))[rows]
        passed_over = source > np.append(-1, rows[:-1])[:, None]
        earlier = np.take_along_axis(self.values, source, axis=0)
        return replace(kept, values=np.where(np.isnan(kept.values) & passed_over, earlier, kept.values))

    def latest(self, subjects: NDArray, time: NDArray) -> NDArray:
        """For each subject and time, the row of their last visit by then, or −1."""
        # Complex numbers sort by their real part first.
        rows = np.searchsorted(self.subject + 1j * self.time, subjects + 1j * time, side="right") - 1
        return np.where(rows >= self.first[subjects], rows, -1)

    def pairs(self, each: int = 1) -> tuple[NDArray, NDArray]:
        """Each visit with up to `each` later ones of its subject: often the next, sometimes a far one."""
        rows = np.arange(len(self.time))
        later = self.last[self.subject] - rows
        visit = rows - self.first[self.subject]
        most_skipped = np.maximum(later - each + 1, 0)
        skipped = (even_draws(visit, later) ** 2 * most_skipped).astype(int)
        counts = np.minimum(later, each)
        return np.repeat(rows, counts), ranges(rows + 1 + skipped, counts)

    def midway(self, since: NDArray) -> NDArray:
        """Move each row's time `since` onset so that an onset between two past visits falls midway."""
        visit_before = self.latest(self.subject, self.time - since)
        between_visits = (since > 0) & (visit_before >= 0) & (visit_before < np.arange(len(since)))
        rows = np.flatnonzero(between_visits)
        middle = (self.time[visit_before[rows]] + self.time[visit_before[rows] + 1]) / 2
        moved = since.astype(float)
        moved[rows] = self.time[rows] - middle
        return moved

    def onset_limits(self) -> tuple[NDArray, NDArray]:
        """For each row, the times between which `converted` so far puts onset. A 0 overrules an earlier 1."""
        converted = self.converted
        if converted is None:
            return np.full(len(self.time), -np.inf), np.full(len(self.time), np.inf)
        rows = np.arange(len(self.time))
        first = self.first[self.subject]
        last_free = latest_flagged(converted == 0, first)
        after = np.where(last_free >= 0, self.time[last_free], -np.inf)

        next_ill = next_flagged(converted == 1, self.last[self.subject])
        start = np.maximum(last_free + 1, first)  # of the rows since the last 0, of which there may be none
        first_ill = next_ill[np.minimum(start, rows)]
        has_come = (start <= first_ill) & (first_ill <= rows)
        by = np.where(has_come, self.time[first_ill], np.inf)
        return after, by

    def covariate_pace(self) -> NDArray:
        """How fast each covariate advances, for those that move with the clock, such as age; else 0."""
        within = np.diff(self.subject) == 0
        if not within.any():
            return np.zeros(self.x.shape[1])
        change = np.diff(self.x, axis=0)[within]
        elapsed = np.diff(self.time)[within]
        # Age in whole years stands still between close visits, so judge by direction, not by slope.
        one_way = np.abs(change.sum(axis=0)) > ONE_WAY * np.abs(change).sum(axis=0)
        moved = (self.x[self.last] != self.x[self.first])[self.counts > 1]
        moves_in_most = moved.mean(axis=0) > 0.5
        between_extremes = (self.x > self.x.min(axis=0)) & (self.x < self.x.max(axis=0))
        is_no_category = between_extremes.any(axis=0)
        pace = change.sum(axis=0) / elapsed.sum()
        return np.where(one_way & moves_in_most & is_no_category, pace, 0.0)

    def chunks(self, size: int) -> list[NDArray]:
        """The subjects in groups of about `size`, each with similar numbers of visits."""
        n_chunks = math.ceil(len(self.counts) / size)
        return np.array_split(np.argsort(-self.counts, kind="stable"), n_chunks)

    def batches(self, size: int) -> Iterator[list[NDArray]]:
        """For each batch of subjects, the rows of their first visits, of their second visits, and so on.

        Those with more visits come first, so the subjects of each step are a prefix of the step before.
        """
        ranked = np.argsort(-self.counts, kind="stable")
        for start in range(0, len(ranked), size):
            subjects = ranked[start : start + size]
            first = self.first[subjects]
            counts = self.counts[subjects]
            yield [first[counts > visit] + visit for visit in range(counts[0])]


@dataclass(frozen=True)
class Queries:
    """Forecasts to make: each looks `ahead` from the row `origin`, to a visit with covariates `x`."""

    origin: NDArray
    ahead: NDArray
    x: NDArray
    target: NDArray | None = None  # that visit's row, if the records have it

    @classmethod
    def between(cls, records: Records, origin: NDArray, target: NDArray) -> "Queries":
        return cls(origin, records.time[target] - records.time[origin], records.x[target], target)

    @cached_property
    def _sorted(self) -> tuple[NDArray, NDArray]:
        order = np.argsort(self.origin, kind="stable")
        return order, self.origin[order]

    def starting_at(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """The queries whose origin is in `rows`, and where in `rows` it is."""
        order, origin = self._sorted
        start = np.searchsorted(origin, rows)
        counts = np.searchsorted(origin, rows, side="right") - start
        return order[ranges(start, counts)], np.repeat(np.arange(len(rows)), counts)

    def within(self, rows: NDArray) -> tuple[NDArray, "Queries"]:
        """The queries whose origin is in `rows`, and the same for records that hold those rows alone."""
        chosen, origin = self.starting_at(rows)
        return chosen, Queries(origin, self.ahead[chosen], self.x[chosen])


def newness(time: NDArray, timescale: float) -> NDArray:
    """1 at a first visit, for which people were screened. It fades with the `time` since."""
    return np.exp(-NEWNESS_DECAY * time / timescale)


def latest_flagged(flagged: NDArray, first: NDArray) -> NDArray:
    """For each row, the last `flagged` one up to it, or −1 if there is none from its subject's `first` on.

    Rows lie along the first axis.
    """
    rows = np.arange(len(flagged)).reshape(-1, *[1] * (flagged.ndim - 1))
    latest = np.maximum.accumulate(np.where(flagged, rows, -1))
    return np.where(latest >= first, latest, -1)


def next_flagged(flagged: NDArray, last: NDArray) -> NDArray:
    """For each row, the first `flagged` one from it on, or −1 if there is none up to its subject's `last`."""
    end = len(flagged) - 1
    from_the_end = latest_flagged(flagged[::-1], end - last[::-1])[::-1]
    return np.where(from_the_end >= 0, end - from_the_end, -1)


def take_rows(array: NDArray, rows: NDArray) -> NDArray:
    """`array[rows]`, with each column contiguous."""
    return array.T.take(rows, axis=1).T


def in_each_row(array: NDArray, columns: NDArray) -> NDArray:
    """`np.take_along_axis(array, columns, axis=1)` for columns from 0, in a third of the time."""
    n_rows, width = array.shape
    return array.take(columns + width * np.arange(n_rows)[:, None])


def ranges(starts: NDArray, lengths: NDArray) -> NDArray:
    """`arange(start, start + length)` for each pair, joined."""
    offsets = starts + lengths - np.cumsum(lengths)  # from a place in the result to the number there
    return np.repeat(offsets, lengths) + np.arange(lengths.sum())
