"""What a fitted estimator of the course holds, and how a visit table reaches its numerics."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from skadprog._arguments import rounded_down
from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.fitting import Findings
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.runner import Runner
from skadprog._numerics.tolerances import SLACK
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.columns import Columns
from skadprog._table.future import Future
from skadprog._table.visits import Visits

MOST_OVERDUE = 0.2  # the share of onsets that may be left out of the risks, for want of others' follow-up
FURTHEST = 10  # longest follow-ups; a forecast that looks further is refused, as likely in another unit
ONLY_JOINT = 'Only method="joint" has this method.'


@dataclass(frozen=True)
class FollowUp:
    """How the training cohort saw its onsets."""

    longest: float  # the longest horizon that it supports
    overdue: float  # the share of onsets that came later than anyone else is known to have been free of it
    midway: bool  # whether it dates onsets halfway between two visits

    @classmethod
    def of(cls, records: Records, onsets: Onsets) -> "FollowUp":
        n_later = (onsets.time > 0).sum()
        overdue = onsets.overdue.sum() / max(n_later, 1)
        return cls(onsets.longest_horizon, float(overdue), onsets.dated_midway(records))

    @property
    def gives_risks(self) -> bool:
        return self.overdue <= MOST_OVERDUE

    def require_risks(self, harm: str, remedy: str = "") -> None:
        if not self.gives_risks:
            raise ValueError(
                f"In `fit`, {self.overdue:.0%} of the onsets lay after the subject's last visit, but "
                f"nothing said how long the others were followed, so {harm}. Fit again with an outcome as "
                f"`y`: skadprog.cohort.label_outcome builds it from a status and an end of follow-up.{remedy}"
            )

    def check_horizon(self, horizon: float, asked: str) -> None:
        """Refuse a risk that the cohort does not support. `asked` begins the message."""
        self.require_risks("risks would be far too high")
        if horizon > self.longest * (1 + SLACK):
            raise ValueError(
                f"{asked} {horizon:g}, but the follow-up in `fit` supports risks only up to "
                f"{rounded_down(self.longest, digits=3):g}. Ask for a shorter horizon."
            )


@dataclass(frozen=True)
class FittedCourse:
    columns: Columns
    runner: Runner
    pace: NDArray  # at which each covariate moves with the clock
    engine: Calibrated | IndependentWarps
    findings: Findings | None  # the published method has none
    follow_up: FollowUp = FollowUp(0.0, 0.0, False)
    timed: bool = True  # if not, every visit stands alone

    @property
    def joint(self) -> Calibrated:
        if not isinstance(self.engine, Calibrated):
            raise AttributeError(ONLY_JOINT)
        return self.engine

    @property
    def found(self) -> Findings:
        if self.findings is None:
            raise AttributeError(ONLY_JOINT)
        return self.findings

    @property
    def stager(self) -> Stager | IndependentWarps:
        if not isinstance(self.engine, Stager | IndependentWarps):
            raise AttributeError("This model knows no onset.")
        return self.engine

    @property
    def longest_follow_up(self) -> float:
        """By visits, or for events. It is 0 if nobody was followed."""
        if self.columns.drift.follow_up is None:
            return max(self.follow_up.longest, 0.0)
        *_, longest_visited = self.columns.drift.follow_up
        return max(self.follow_up.longest, longest_visited)

    @property
    def reach(self) -> float:
        """How far from a visit the cohort can date something: its people together span that much."""
        low, high = self.found.progress_range
        return min(max(high - low, self.longest_follow_up), self._furthest)

    @property
    def _furthest(self) -> float:
        return FURTHEST * self.longest_follow_up if self.longest_follow_up else np.inf

    @property
    def with_events(self) -> Stager:
        if not isinstance(self.joint, Stager):
            raise ValueError(
                "This model was fitted with no outcome, so it knows no events. Leave out events=True, or fit "
                "a TimeWarpRegressor with an outcome as `y`."
            )
        return self.joint

    @property
    def endings(self) -> dict[int, str]:
        """The events that end the visits, with the name of each one's column."""
        return {code: f"event {code}" for code in self.with_events.endings.tolist()}

    def subtype(self, subtype: int) -> int:
        n_subtypes = 1 if self.findings is None else len(self.findings.shares)
        return check_scalar(subtype, "subtype", Integral, min_val=0, max_val=n_subtypes - 1)

    def with_constants(self, values: NDArray) -> NDArray:
        """From the modelled markers to all, along the last axis. Each of the others has its one value."""
        return self.runner.widen(values, self.runner.constants)

    def records(self, visits: Visits, ahead: bool = False) -> Records:
        if ahead and not self.timed:
            raise ValueError(
                "This model was fitted on one visit of each patient, so it knows no pace and cannot look "
                "ahead. Fit it on repeated visits."
            )
        records = self.columns.records(visits, self.pace if ahead else None)
        return records if self.timed else records.apart()

    def per_row(
        self,
        answer: Callable[[Records], NDArray],
        visits: Visits,
        workers: Workers,
        converted: NDArray | None = None,
        ahead: bool = False,
    ) -> NDArray:
        """In the order of the table's rows."""
        records = self.records(visits, ahead)
        if converted is not None:
            records = replace(records, converted=converted[visits.order])
        with one_thread():
            answers = self.runner.per_row(answer, records, workers)
        return answers[np.argsort(visits.order)]

    def per_query(
        self,
        answer: Callable,
        visits: Visits,
        future: Future,
        plan: NDArray,
        shape: tuple[int, ...],
        workers: Workers,
        events: bool = False,
    ) -> NDArray:
        """(queries, *shape), at the points of `future`, with the covariates that the `plan` has.

        `events` says that the answer involves risks.
        """
        records = self.records(visits, ahead=True)
        elapsed = future.time - visits.time[visits.first][future.subject]
        origin = records.latest(future.subject, elapsed)
        ahead = elapsed - records.time[origin]
        self._check_ahead(ahead.max(initial=0), events)
        x = records.x[origin] + np.outer(ahead, self.pace)
        changed = np.abs(plan - x) > SLACK
        if events and changed[:, self.pace == 0].any():
            raise ValueError(
                "`at` changes a covariate, but the risks of events are known only for the covariates at the "
                "last visit. Leave out events=True, or the columns of `at`."
            )
        later = origin < records.last[future.subject]
        recorded = records.x[origin + (later & (ahead > 0))]  # which held since the visit before
        contradicts = later & (np.abs(plan - recorded) > SLACK)[:, self.pace == 0].any(axis=1)
        if contradicts.any():
            warnings.warn(
                f"`at` gives {future.describe(contradicts.argmax())} other covariates than X does, and later "
                "visits overrule them. A table's times are on the visits' clock, not from the last visit. "
                "Give times after that visit, or leave the later visits out of X.",
                UserWarning,
                stacklevel=5,
            )
        queries = Queries(origin, ahead, np.where(np.isnan(plan), x, plan))
        with one_thread():
            return self.runner.per_query(answer, records, queries, shape, workers)

    def _check_ahead(self, ahead: float, events: bool) -> None:
        if events:
            self.follow_up.check_horizon(ahead, "With events=True, `at` looks ahead by")
        if ahead > self._furthest * (1 + SLACK):
            raise ValueError(
                f"`at` looks ahead by {ahead:g}, but nobody in `fit` was followed for more than "
                f"{self.longest_follow_up:.3g}. Give it in the unit of the visits' times, and look no "
                f"further than {rounded_down(self._furthest, digits=3):g}."
            )
