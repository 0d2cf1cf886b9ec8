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

LEVEL_PRECISION = 10.0  # cohorts differ in a marker's level by about a third of its SD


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
        return float(LEVEL_PRECISION * self.parameters @ self.parameters / 2)

    def slope(self, gradient: NDArray, information: NDArray, moments: NDArray) -> Slope:
        identity = np.eye(self.coef.shape[1])
        sums = np.kron(self._is_curve, identity)
        pull = sums @ gradient.ravel() - LEVEL_PRECISION * self.parameters
        return newton(pull, sums @ information @ sums.T + LEVEL_PRECISION * identity)

    @property
    def _is_curve(self) -> NDArray:
        return np.arange(len(self.coef)) < self.n_curve_terms


def adapt_course(
    course: Course, records: Records, onsets: Onsets, tol: float, max_iter: int, workers: Workers
) -> Fit:
    if course.factors is not None:
        own = course.reduce(records).level[records.last]
        effects = course.factors.effects.copy()
        effects[0] += own.sum(axis=0) / (len(own) + LEVEL_PRECISION)
        course = replace(course, factors=replace(course.factors, effects=effects))
    prior = course.prior
    held = np.arange(len(prior.parameters)) >= prior.base.size  # the tilts
    free = replace(course, prior=replace(prior, held=held), dynamics=_as(_Levels, course.dynamics))
    fit = run_em(free, prepare(free, records, onsets), tol, max_iter, workers)
    moved = replace(
        fit.course,
        prior=replace(fit.course.prior, held=prior.held),
        dynamics=_as(Dynamics, fit.course.dynamics),
    )
    return replace(fit, course=moved, folds=[])


def _as(kind: type, part: Dynamics) -> Any:
    return kind(**{field.name: getattr(part, field.name) for field in fields(Dynamics)})
