"""A fitted course moved to another cohort: only the markers' levels and the mix of states are learned."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import COHORT_LEVEL_SCALE
from skadprog._numerics.course.curve_prior import cauchy_penalty, cauchy_precision
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.em import Fit, run_em
from skadprog._numerics.course.expectation import prepare
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.part import Slope, newton
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers


def adapt_course(
    course: Course, records: Records, onsets: Onsets, tol: float, max_iter: int, workers: Workers
) -> Fit:
    course = _with_own_levels_moved(course, records)
    # Without onsets, or on first visits alone, other rates could not be told from other stages.
    learn_rates = bool(onsets.seen.any() and records.counts.max() > 1)
    free = replace(course, prior=course.prior.adaptable(learn_rates), dynamics=_as(_Levels, course.dynamics))
    fit = run_em(free, prepare(free, records, onsets), tol, max_iter, workers)
    adapted = replace(fit.course, dynamics=_as(Dynamics, fit.course.dynamics))
    return replace(fit, course=adapted, folds=[])


def _with_own_levels_moved(course: Course, records: Records) -> Course:
    """What the factors leave of each marker moves to this cohort's mean, shrunk towards no change."""
    if course.factors is None:
        return course
    levels = course.reduce(records).level[records.last]
    precision = cauchy_precision(levels.mean(axis=0), COHORT_LEVEL_SCALE)
    effects = course.factors.effects.copy()
    effects[0] += levels.sum(axis=0) / (len(levels) + precision)
    return replace(course, factors=replace(course.factors, effects=effects))


@dataclass(frozen=True)
class _Levels(Dynamics):
    """Dynamics whose only parameters are a shift of each score's curves."""

    shift: NDArray | float = 0.0

    @property
    def parameters(self) -> NDArray:  # type: ignore[override]
        return np.full(self.n_scores, self.shift)

    def at(self, parameters: NDArray) -> "_Levels":
        coef = self.coef + np.outer(self._is_curve, parameters - self.shift)
        return replace(self, coef=coef, shift=parameters)

    def penalty(self) -> float:
        return cauchy_penalty(self.parameters, COHORT_LEVEL_SCALE)

    def slope(self, gradient: NDArray, information: NDArray, moments: NDArray) -> Slope:
        moved_by = np.kron(self._is_curve, np.eye(self.n_scores))  # (shifts, coefficients)
        precision = cauchy_precision(self.parameters, COHORT_LEVEL_SCALE)
        gradient = moved_by @ gradient.ravel() - precision * self.parameters
        information = moved_by @ information @ moved_by.T + np.diag(precision)
        return newton(gradient, information)

    @property
    def _is_curve(self) -> NDArray:
        return np.arange(len(self.coef)) < self.n_curve_terms


def _as(kind: type, part: Dynamics) -> Any:
    """The same dynamics, as another class."""
    return kind(**{field.name: getattr(part, field.name) for field in fields(Dynamics)})
