"""How surely a cohort fixes the prior and the curves, by the scatter of its subjects' scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.em import Chunk, smooth
from skadprog._numerics.course.model import Course

PROBES = np.array([-8, -4, 4, 8])  # standard errors away, to see past the likelihood's ripples
HELD = 1e9  # the precision of a parameter that is not learned


@dataclass(frozen=True)
class Information:
    course: Course
    scatter: NDArray  # over the prior's parameters, then the coefficients
    gradient: NDArray  # of the log-likelihood, by the same
    chunks: list[Chunk]

    @classmethod
    def of(cls, course: Course, chunks: list[Chunk]) -> "Information":
        scatter = np.zeros(1)
        gradient = np.zeros(1)
        for chunk in chunks:
            found = smooth(course, chunk)
            scores = np.hstack([found.prior_scores, found.gradient.reshape(len(found.loglik), -1)])
            scatter = scatter + scores.T @ scores
            gradient = gradient + scores.sum(axis=0)
        return cls(course, scatter, gradient, chunks)

    @property
    def prior_penalty(self) -> NDArray:
        prior = self.course.prior
        return np.diag(prior.precision + HELD * (prior.leeway == 0))

    def covariance(self, belief: float = 1.0, released: NDArray | float = 0.0) -> NDArray:
        """With that `belief` in the curves' penalty, and so much of each parameter's own taken off."""
        penalty = block_diag(self.prior_penalty, belief * self.course.dynamics.curve_penalty())
        penalty[np.diag_indices(len(penalty))] -= released
        return np.linalg.inv(self.scatter + penalty)

    @cached_property
    def effective_parameters(self) -> float:
        """Their number, less what the penalties hold."""
        return float((self.covariance() * self.scatter).sum())

    @property
    def independent_share(self) -> float:
        """Of the subjects' degrees of freedom, those that the parameters leave.

        One parameter's information is what is left of its scores after a regression on all the others'. Like
        any residual sum of squares, that is too small by this share.
        """
        n_subjects = sum(len(chunk.records.counts) for chunk in self.chunks)
        return max(1 - self.effective_parameters / n_subjects, 0.5)

    def roughness(self, place: int, error: float) -> float:
        """The factor by which a parameter of the prior is less sure than the scatter says: Huber's sandwich.

        Where people lie between the states of the grid, a change of the clock ripples their likelihood. The
        ripples add to the scatter of the scores, but not to how steeply their sum falls.
        """
        prior, steps = self.course.prior, PROBES * error
        totals = []
        for step in steps:
            moved = prior.at(prior.parameters + step * (np.arange(len(prior.parameters)) == place))
            course = replace(self.course, prior=moved)
            totals.append(sum(smooth(course, chunk).prior_scores[:, place].sum() for chunk in self.chunks))
        steepness = -steps @ totals / (steps @ steps)
        return float(max(self.scatter[place, place] / max(steepness, 1e-9), 1))
