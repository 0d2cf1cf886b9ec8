"""The visits on which risks are judged, each with its outcome and every model's risks."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from skadprog._numerics.survival import visit_strata, with_ties
from skadprog._numerics.tolerances import ROUNDING
from skadprog._numerics.validation import Verdicts
from skadprog._pipelines import last_step
from skadprog._risks.follow_up import check_follow_up, read_follow_up
from skadprog._risks.predict import predicted_risks
from skadprog._table.risks import distinct_spans, outcome_visits, read_risks, warn_of_lost_subjects
from skadprog._table.visits import Visits, as_visits


@dataclass(frozen=True)
class Judged:
    visits: Visits  # all of them, judged or not
    rows: NDArray  # those that are judged, by subject and time; the next three have an entry for each
    event: NDArray
    duration: NDArray
    risks: dict[Hashable, NDArray]  # per model, (rows, horizons)
    horizons: NDArray
    cause: int

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, horizon: Any, converted: Any, cause: int) -> Self:
        """Every visit before an event. The one model has the name of its class."""
        visits = as_visits(X)
        horizons = distinct_spans(visits, horizon, "horizon")
        judged = cls._at_risk(visits, y, converted, horizons, cause)
        risks = predicted_risks(estimator, X, horizons, cause)
        model, _ = last_step(estimator)
        return judged._with_risks({type(model).__name__: risks})

    @classmethod
    def from_predictions(cls, y: Any, risks: Any, horizon: Any, cause: int) -> Self:
        """Every visit before an event. The subjects are read from `y`."""
        visits = outcome_visits(y, risks)
        horizons, tables = read_risks(visits, risks, horizon)
        judged = cls._at_risk(visits, y, None, horizons, cause)
        if visits.keys is None:
            warn_of_lost_subjects(judged.event, judged.duration)
        return judged._with_risks(tables)

    @classmethod
    def _at_risk(cls, visits: Visits, y: Any, converted: Any, horizons: NDArray, cause: int) -> Self:
        check_scalar(cause, "event", Integral, min_val=1)
        event, duration = read_follow_up(visits, y, converted)
        duration = _tied(duration, visits, horizons)
        rows = visits.order[duration[visits.order] > 0]
        check_follow_up(event[rows], duration[rows], horizons.max())
        return cls(visits, rows, event[rows], duration[rows], {}, horizons, cause)

    @property
    def subject(self) -> NDArray:
        """The rows' subjects, numbered afresh from 0."""
        codes = self.visits.subject[self.rows]
        return np.cumsum(np.diff(codes, prepend=codes[:1]) != 0)

    def take(self, kept: NDArray) -> Self:
        """The rows that a mask, or a rising list of positions, selects."""
        risks = {name: table[kept] for name, table in self.risks.items()}
        return replace(
            self, rows=self.rows[kept], event=self.event[kept], duration=self.duration[kept], risks=risks
        )

    def first_visits(self) -> Self:
        return self.take(np.diff(self.subject, prepend=-1) != 0)

    def at_landmark(self, landmark: float) -> Self:
        """The last visit by then of everyone who is still at risk then, with the duration from then on.

        From the visit itself, the outcome would be biased: that no other visit followed tells of the future.
        """
        waited = landmark - self.visits.time[self.rows]
        moved = replace(self, duration=self.duration - waited)
        rounding = ROUNDING * (landmark + self.horizons.max())
        past = moved.take(waited >= -rounding)
        last = past.take(np.diff(past.subject, append=-1) != 0)
        duration = _tied(last.duration, self.visits, self.horizons)
        standing = replace(last, duration=duration).take(duration > 0)
        if not len(standing.rows):
            raise ValueError(
                f"`landmark` is {landmark:g}, but nobody with a visit by then is followed beyond it. Give a "
                "time on the clock of the visits; with dates, in years from each subject's first visit."
            )
        check_follow_up(standing.event, standing.duration, self.horizons.max(), f" from {landmark:g} on")
        return standing

    def _with_risks(self, tables: dict[Hashable, NDArray]) -> Self:
        """From a row for each visit. Only those that are judged need a risk."""
        risks = {name: table[self.rows] for name, table in tables.items()}
        for name, table in risks.items():
            wrong = ~((table >= 0) & (table <= 1))
            if wrong.any():
                row, column = np.argwhere(wrong)[0]
                raise ValueError(
                    f"The risk of {name!r} is {table[row, column]:g} for "
                    f"{self.visits.describe(self.rows[row])}, but must be from 0 to 1. Give probabilities, "
                    "not scores or percentages. To leave a visit out, make its outcome NaN."
                )
        return replace(self, risks=risks)

    def verdicts(self, horizon: float, kept: NDArray | slice = slice(None)) -> Verdicts:
        """What came of all rows, or of those in the mask `kept`, which then stand in for each other alone."""
        rows = self.rows[kept]
        duration = self.duration[kept]
        stratum = visit_strata(self.subject[kept], self.visits.elapsed[rows], duration >= horizon)
        return Verdicts.of(self.event[kept], duration, horizon, self.cause, stratum)


def _tied(duration: NDArray, visits: Visits, horizons: NDArray) -> NDArray:
    """Durations are differences of times, and a rounding error must not put one before its equal."""
    rounding = ROUNDING * (np.abs(visits.time).max() + horizons.max())
    return with_ties(duration, np.append(0.0, horizons), rounding)
