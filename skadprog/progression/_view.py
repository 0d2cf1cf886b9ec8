"""What plots, trials and metrics may ask of a fitted course, beside the estimator's public methods."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from skadprog._numerics.backtest import DRAWS, outlook
from skadprog._numerics.course.abnormality import abnormal_shares, departures, directions
from skadprog._numerics.course.grid import midpoints
from skadprog._numerics.course.model import Course
from skadprog._numerics.workers import Workers
from skadprog._table.columns import Columns
from skadprog._table.future import read_future
from skadprog._table.visits import Visits
from skadprog.progression._fitted import FittedCourse
from skadprog.progression._inputs import points_of
from skadprog.progression._plans import planned


@dataclass(frozen=True)
class CourseView:
    """Results have all of the estimator's markers along their last axis."""

    _fitted: FittedCourse

    @property
    def columns(self) -> Columns:
        return self._fitted.columns

    @property
    def is_joint(self) -> bool:
        return self._fitted.findings is not None

    @property
    def gives_risks(self) -> bool:
        return self._fitted.follow_up.gives_risks

    @property
    def endings(self) -> dict[int, str]:
        return self._fitted.endings

    @property
    def timescale(self) -> float:
        """Over which the disease changes markedly."""
        return self._course.dynamics.timescale

    @property
    def timed(self) -> bool:
        return self._fitted.timed

    @property
    def progress_range(self) -> tuple[float, float]:
        return self._fitted.found.progress_range

    @property
    def measured(self) -> list[Hashable]:
        """The markers that had a value in `fit`."""
        known = ~np.isnan(self._fitted.runner.constants)
        return [name for name, had in zip(self.columns.markers, known, strict=True) if had]

    def moving_most(self) -> list[Hashable]:
        """The markers that have a curve, by how far they move in any subtype."""
        moved = departures(self._course, np.linspace(*self.progress_range)).max(axis=(0, 1))
        ranked = np.flatnonzero(self._fitted.runner.modelled)[np.argsort(-moved, kind="stable")]
        return [self.columns.markers[k] for k in ranked]

    def directions(self) -> NDArray:
        """1 if a marker's curve rises with the disease, else -1. Subtypes count by their share."""
        change = self._fitted.found.shares @ directions(self._course)
        return np.where(self._fitted.runner.widen(change, 0.0) >= 0, 1.0, -1.0)

    def departures(self, progress: NDArray) -> NDArray:
        """(subtypes, progress, markers): how many SDs each median has moved with the disease."""
        return self._fitted.runner.widen(departures(self._course, progress), 0.0)

    def abnormal_shares(
        self, progress: NDArray, covariates: Any, subtype: int, drawn: bool = False
    ) -> NDArray:
        """(curves, progress, markers): by the fitted curves, then by `drawn` ones that the data allow."""
        _, x = points_of(self.columns, 0, covariates)
        subtype = self._fitted.subtype(subtype)
        draws = self._fitted.found.draws if drawn else None
        others = [] if draws is None else [replace(self._course.dynamics, coef=coef) for coef in draws]
        shares = [abnormal_shares(self._course, progress, x, subtype, other) for other in (None, *others)]
        return self._fitted.runner.widen(np.array(shares), 0.0)

    def shares_below(self, visits: Visits, progress: NDArray) -> NDArray:
        """(2, rows, markers): the shares of people at each progress below each value, and up to it."""
        course = self._course
        columns = self.columns
        runner = self._fitted.runner
        values = columns.values(visits)[:, runner.modelled]
        scores = np.array(course.markers.observe(values))
        x = np.nan_to_num(columns.design(visits))
        shares = np.zeros(scores.shape)
        for subtype, weight in enumerate(self._fitted.found.shares):
            mean, spread = course.curves(np.nan_to_num(progress), x, subtype)
            shares += weight * ndtr((scores - mean) / spread)
        shares[:, np.isnan(progress)] = np.nan
        return runner.widen(shares, np.nan)

    def progress_so_far(self, visits: Visits) -> NDArray:
        """As `transform` gives it from each visit and the earlier ones."""
        warps = self._fitted.per_row(partial(self._fitted.joint.warp, whole=False), visits, Workers())
        return warps[:, 0]

    def progress_quantiles(self, visits: Visits, q: ArrayLike) -> NDArray:
        """(rows, q), from the visits so far, with each state's weight spread halfway to its neighbours."""
        course = self._course
        weights = self._fitted.per_row(lambda records: course.infer(records).weights, visits, Workers())
        readings = self._fitted.per_row(lambda records: course.clock(records).readings, visits, Workers())
        progress = (course.states.progress(readings) - course.origin) / course.pace
        quantiles = []
        for places, shares in zip(progress, weights, strict=True):
            levels, which = np.unique(places, return_inverse=True)
            edges = np.concatenate([levels[:1], midpoints(levels), levels[-1:]])
            below_edges = np.append(0, np.cumsum(np.bincount(which, shares)))
            quantiles.append(np.interp(np.asarray(q), below_edges, edges))
        return np.array(quantiles)

    def outlook(self, visits: Visits, horizons: list[float], weights: NDArray, drawn: bool) -> NDArray:
        """(2, horizons, 1 + draws, subjects), for a weighted sum of markers after each subject's last visit.

        The first is what the training cohort adds to its mean forecast, and the second is its variance. After
        the estimate come `drawn` ones that the cohort allows.
        """
        fitted = self._fitted
        if drawn and fitted.found.backtest is None:
            raise ValueError(
                "This model was saved before plans had intervals. Fit it again, or leave out `coverage`."
            )
        n_draws = DRAWS if drawn else 0
        modelled = weights[fitted.runner.modelled]
        answer = partial(outlook, fitted.joint, fitted.found.backtest, modelled, n_draws)
        future = read_future(visits, horizons)
        plan = planned(self.columns, None)
        answers = fitted.per_query(answer, visits, future, plan, (1 + n_draws, 2), Workers())
        by_subject = answers.reshape(visits.n_subjects, len(horizons), 1 + n_draws, 2)
        return by_subject.transpose(3, 1, 2, 0)

    @property
    def _course(self) -> Course:
        return self._fitted.joint.course
