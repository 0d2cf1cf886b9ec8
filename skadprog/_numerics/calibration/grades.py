"""The chance of each grade at a later visit.

A rater's grade sticks, and may come back more easily than it goes, which no normal score can say. So the
course's own chances are reweighted by a conditional logistic regression on the grades that came before:

    log P(grade k) = log (the course's chance of k) + coef · terms(k) + constant
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtr, softmax

from skadprog._numerics.calibration.constants import (
    FORECAST_SCORE_LIMIT,
    GRADE_CONTEXT_PENALTY,
    GRADE_MOVE_PENALTY,
    LEAST_GRADE_CHANCE,
    LONGEST_HORIZON,
    SHORTEST_GRADE_HORIZON,
    USUAL_LOG_HORIZON,
)
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Prediction
from skadprog._numerics.records import newness


@dataclass(frozen=True)
class GradeMap:
    """For one marker."""

    marker: int
    place: int  # among the course's `rated` markers
    levels: NDArray
    cuts: NDArray  # the scores between the levels
    timescale: float
    coef: NDArray

    @classmethod
    def learn(cls, course: Course, place: int, held_out: Prediction, truth: NDArray) -> "GradeMap":
        """From predictions of the values in `truth` (queries, markers)."""
        markers = course.markers
        marker = int(course.rated[place])
        levels = markers.levels(marker)
        cuts = markers.least_scores(marker, levels[1:])
        blank = cls(marker, place, levels, cuts, course.dynamics.timescale, np.empty(0))

        known = ~np.isnan(truth[:, marker])
        prediction = held_out.take(known)
        grade = np.abs(truth[known, marker, None] - levels).argmin(axis=1)
        offset = blank._log_chances(prediction)
        moves = blank._moves(prediction, offset)
        context = np.arange(len(levels))[:, None] * blank._context(prediction)[:, None]
        design = np.dstack([moves, context])
        penalty = np.repeat([GRADE_MOVE_PENALTY, GRADE_CONTEXT_PENALTY], [moves.shape[2], context.shape[2]])
        return replace(blank, coef=_conditional_logit(design, offset, grade, penalty))

    def chances(self, prediction: Prediction) -> NDArray:
        """(queries, levels)."""
        offset = self._log_chances(prediction)
        moves = self._moves(prediction, offset)
        of_moves, of_context = np.split(self.coef, [moves.shape[2]])
        tilt = np.outer(self._context(prediction) @ of_context, np.arange(len(self.levels)))
        return softmax(offset + moves @ of_moves + tilt, axis=1)

    def at(self, prediction: Prediction, z: NDArray) -> NDArray:
        """The levels (queries, k) whose ranks are those of the standard normal `z`."""
        below = self.chances(prediction).cumsum(axis=1)[:, None, :-1]
        n_passed = (ndtr(z)[..., None] > below).sum(axis=2)
        return self.levels[n_passed]

    def _log_chances(self, prediction: Prediction) -> NDArray:
        """(queries, levels), by the course alone."""
        away = self.cuts - prediction.mean[:, self.marker, None]
        below = ndtr(away / prediction.spread[:, self.marker, None])
        return np.log(np.diff(below, prepend=0, append=1) + LEAST_GRADE_CHANCE)

    def _moves(self, prediction: Prediction, offset: NDArray) -> NDArray:
        """(queries, levels, terms): the move from the last grade to each level.

        Each term stands three times: alone, times the horizon, and times the visit's newness.
        """
        n_queries, n_levels = offset.shape
        last = prediction.grades[:, self.place, :1]
        steps = np.nan_to_num(np.arange(n_levels) - last)
        level = np.broadcast_to(np.eye(n_levels), (n_queries, n_levels, n_levels))
        terms = np.dstack([offset / 2, steps.clip(min=0), steps.clip(max=0), steps > 0, steps < 0, level])

        horizon = np.clip(prediction.ahead / self.timescale, SHORTEST_GRADE_HORIZON, LONGEST_HORIZON)
        far = np.log(horizon) - USUAL_LOG_HORIZON
        new = newness(prediction.time, self.timescale)
        return np.dstack([terms, terms * far[:, None, None], terms * new[:, None, None]])

    def _context(self, prediction: Prediction) -> NDArray:
        """(queries, terms) that favour higher or lower levels: earlier grades, markers and covariates."""
        last, earlier = np.hsplit(prediction.grades[:, self.place], [1])
        history = np.nan_to_num(earlier - last)
        scores = np.hstack([prediction.summary, prediction.x])
        scores = scores.clip(-FORECAST_SCORE_LIMIT, FORECAST_SCORE_LIMIT)
        # Under one penalty, these factors hold the few earlier grades less than the many scores.
        return np.hstack([2 * history, scores / 2])


def _conditional_logit(design: NDArray, offset: NDArray, chosen: NDArray, penalty: NDArray) -> NDArray:
    """The coefficients under a ridge `penalty`, for a `design` of (queries, levels, terms)."""
    _, n_levels, n_terms = design.shape
    design = design.reshape(-1, n_terms)
    outcome = np.eye(n_levels)[chosen]

    def loss_and_gradient(coef: NDArray) -> tuple[float, NDArray]:
        log_chances = log_softmax(offset + (design @ coef).reshape(offset.shape), axis=1)
        loss = penalty @ coef**2 / 2 - (outcome * log_chances).sum()
        residuals = outcome - np.exp(log_chances)
        return loss, penalty * coef - residuals.ravel() @ design

    return minimize(loss_and_gradient, np.zeros(n_terms), jac=True, method="L-BFGS-B").x
