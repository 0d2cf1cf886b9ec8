"""A fitted course moved to another cohort: only the markers' levels and the mix of states are learned."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.em import Fit, prepare, run_em
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.part import Slope, newton
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

# Cohorts of one kind differ in a score's level by about this much. Others differ by any amount.
BETWEEN_COHORTS = 0.1


@dataclass(frozen=True)
class _Levels(Dynamics):
    shift: NDArray | float = 0.0

    @property
    def parameters(self) -> NDArray:  # type: ignore[override]
        return self.shift + np.zeros(self.coef.shape[1])

    def at(self, parameters: NDArray) -> "_Levels":
        return replace(
            self, coef=self.coef + np.outer(self._is_curve, parameters - self.shift), shift=parameters
        )

    def penalty(self) -> float:
        return float(np.log1p((self.parameters / BETWEEN_COHORTS) ** 2).sum())

    def slope(self, gradient: NDArray, information: NDArray, moments: NDArray) -> Slope:
        sums, precision = np.kron(self._is_curve, np.eye(self.coef.shape[1])), _precision(self.parameters)
        pull = sums @ gradient.ravel() - precision * self.parameters
        return newton(pull, sums @ information @ sums.T + np.diag(precision))

    @property
    def _is_curve(self) -> NDArray:
        return np.arange(len(self.coef)) < self.n_curve_terms


def adapt_course(
    course: Course, records: Records, onsets: Onsets, tol: float, max_iter: int, workers: Workers
) -> Fit:
    if course.factors is not None:
        own = course.reduce(records).level[records.last]
        effects = course.factors.effects.copy()
        effects[0] += own.sum(axis=0) / (len(own) + _precision(own.mean(axis=0)))
        course = replace(course, factors=replace(course.factors, effects=effects))
    # Without onsets, or on first visits alone, other rates could not be told from other stages.
    rates = bool(onsets.seen.any() and records.counts.max() > 1)
    free = replace(course, prior=course.prior.adaptable(rates), dynamics=_as(_Levels, course.dynamics))
    fit = run_em(free, prepare(free, records, onsets), tol, max_iter, workers)
    return replace(fit, course=replace(fit.course, dynamics=_as(Dynamics, fit.course.dynamics)), folds=[])


def _precision(shift: NDArray) -> NDArray:
    """Of the normal prior that pulls on this shift as Cauchy's does."""
    return 2 / (BETWEEN_COHORTS**2 + shift**2)


def _as(kind: type, part: Dynamics) -> Any:
    return kind(**{field.name: getattr(part, field.name) for field in fields(Dynamics)})
