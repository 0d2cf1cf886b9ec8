"""How surely a cohort fixes the prior and the curves, by the scatter of its subjects' scores.

A score is here a subject's derivative of their log-likelihood by a parameter.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.constants import FIXED_PRECISION, LEAST_INDEPENDENT_SHARE, PROBES, ROUNDING
from skadprog._numerics.course.expectation import Chunk, smooth
from skadprog._numerics.course.model import Course
from skadprog._numerics.workers import Workers


@dataclass(frozen=True)
class Information:
    course: Course
    scatter: NDArray  # over the prior's parameters, then the coefficients
    gradient: NDArray  # of the log-likelihood, by the same
    chunks: list[Chunk]

    @classmethod
    def of(cls, course: Course, chunks: list[Chunk], workers: Workers) -> "Information":
        size = len(course.prior.parameters) + course.dynamics.coef.size
        scatter = np.zeros((size, size))
        gradient = np.zeros(size)
        tasks = ((course, chunk) for chunk in chunks)
        for scores in workers.map(_scores, tasks, len(chunks), "Errors"):
            scatter += scores.T @ scores
            gradient += scores.sum(axis=0)
        return cls(course, scatter, gradient, chunks)

    @property
    def prior_penalty(self) -> NDArray:
        prior = self.course.prior
        return np.diag(np.where(prior.leeway == 0, FIXED_PRECISION, prior.precision))

    @cached_property
    def curve_penalty(self) -> NDArray:
        return self.course.dynamics.curve_penalty()

    @cached_property
    def covariance(self) -> NDArray:
        """Of the parameters, under the penalties with which they were learned."""
        return self.relaxed_covariance(1.0)

    def relaxed_covariance(self, curve_share: float, released: NDArray | float = 0.0) -> NDArray:
        """With that share of the curves' penalty, and with each parameter's own less what is `released`."""
        penalty = block_diag(self.prior_penalty, curve_share * self.curve_penalty)
        penalty[np.diag_indices(len(penalty))] -= released
        return np.linalg.inv(self.scatter + penalty)

    @cached_property
    def effective_parameters(self) -> float:
        """Their number, less what the penalties hold."""
        return float((self.covariance * self.scatter).sum())

    @property
    def independent_share(self) -> float:
        """The share of the subjects' degrees of freedom that the parameters leave.

        One parameter's information is what is left of its scores after a regression on all the others'. Like
        any residual sum of squares, that is too small by this share.
        """
        n_subjects = sum(len(chunk.records.counts) for chunk in self.chunks)
        return max(1 - self.effective_parameters / n_subjects, LEAST_INDEPENDENT_SHARE)

    def sandwich_factor(self, place: int, error: float) -> float:
        """The factor by which a parameter of the prior is less sure than the scatter says, after Huber.

        Where people lie between the states of the grid, a change of the clock ripples their likelihood. The
        ripples add to the scatter of the scores, but not to how steeply their sum falls.
        """
        steps = PROBES * error
        totals = np.array([self._total_score(place, step) for step in steps])
        steepness = -(steps @ totals) / (steps @ steps)
        factor = self.scatter[place, place] / max(steepness, ROUNDING)
        return float(max(factor, 1))

    def _total_score(self, place: int, step: float) -> float:
        """The cohort's score for a parameter of the prior, once that has moved by `step`."""
        parameters = self.course.prior.parameters.copy()
        parameters[place] += step
        course = replace(self.course, prior=self.course.prior.at(parameters))
        return sum(smooth(course, chunk).prior_scores[:, place].sum() for chunk in self.chunks)


def _scores(course: Course, chunk: Chunk) -> NDArray:
    """(subjects, parameters)."""
    found = smooth(course, chunk)
    curve_scores = found.gradient.reshape(len(found.loglik), -1)
    return np.hstack([found.prior_scores, curve_scores])
