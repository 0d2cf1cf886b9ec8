"""What a fitted estimator of the course holds, and how a visit table reaches its numerics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.fitting import Findings
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.runner import Runner
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.columns import Columns
from skadprog._table.visits import Visits

MOST_OVERDUE = 0.2  # the share of onsets that may be left out of the risks, for want of others' follow-up
ONLY_JOINT = 'Only method="joint" has this method.'


@dataclass(frozen=True)
class FollowUp:
    """How the training cohort saw its onsets."""

    longest: float  # the longest horizon that it supports
    overdue: float  # the share of onsets that came later than anyone else is known to have been free of it
    midway: bool  # whether it dates onsets halfway between two visits

    @classmethod
    def of(cls, records: Records, onsets: Onsets) -> "FollowUp":
        overdue = onsets.overdue.sum() / max((onsets.time > 0).sum(), 1)
        return cls(onsets.longest_horizon, float(overdue), onsets.dated_midway(records))

    @property
    def gives_risks(self) -> bool:
        return self.overdue <= MOST_OVERDUE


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

    def subtype(self, subtype: int) -> int:
        n_subtypes = 1 if self.findings is None else len(self.findings.shares)
        return check_scalar(subtype, "subtype", Integral, min_val=0, max_val=n_subtypes - 1)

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
    ) -> NDArray:
        """In the order of the table's rows."""
        records = self.records(visits)
        if converted is not None:
            records = replace(records, converted=converted[visits.order])
        with one_thread():
            answers = self.runner.per_row(answer, records, workers)
        return answers[np.argsort(visits.order)]

    def per_query(
        self, answer: Callable, visits: Visits, subjects: NDArray, time: NDArray, size: int, workers: Workers
    ) -> NDArray:
        """(queries, size, markers), for these subjects at these times."""
        records = self.records(visits, ahead=True)
        elapsed = time - visits.time[visits.first][subjects]
        origin = records.latest(subjects, elapsed)
        ahead = elapsed - records.time[origin]
        queries = Queries(origin, ahead, records.x[origin] + np.outer(ahead, self.pace))
        with one_thread():
            return self.runner.per_query(answer, records, queries, size, workers)
