"""All that the filter knows of a subject at a visit: how likely each state is, and the level in each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.factors import Reduced
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Filtered
from skadprog._numerics.records import Records


@dataclass(frozen=True)
class Belief:
    """For some rows, each given that visit and the earlier ones. m counts the filter's scores."""

    course: Course
    weights: NDArray  # (rows, states)
    levels: NDArray  # (rows, states, m)
    variance: NDArray  # (rows, m, m), of the level in any state
    own: NDArray  # (rows, summarised markers): the level of what the factors leave
    own_variance: NDArray

    @classmethod
    def of(cls, course: Course, records: Records, reduced: Reduced) -> "Belief":
        """At every row."""
        rows = np.arange(len(records.time))
        filtered = course.filter(records, reduced, rows, ahead=np.zeros(len(rows)), keep_levels=True)
        return cls.at_origins(course, reduced, filtered, rows)

    @classmethod
    def at_origins(cls, course: Course, reduced: Reduced, filtered: Filtered, origin: NDArray) -> "Belief":
        """At the distinct rows from which the filter, which kept their levels, has looked ahead."""
        rows, first_query = np.unique(origin, return_index=True)
        return cls(
            course=course,
            weights=filtered.weights[rows],
            levels=filtered.levels,
            variance=filtered.within[first_query],
            own=reduced.level[rows],
            own_variance=reduced.variance[rows],
        )

    def variances(self) -> tuple[NDArray, NDArray, NDArray]:
        """Per marker, in a known state: of each row's level, of its drift per unit of time, and of noise."""
        course = self.course
        covariances = course.dynamics.covariances
        own_drift = 0.0 if course.factors is None else course.factors.own_drift
        own_noise = 0.0 if course.factors is None else course.factors.own_noise
        return (
            course.variances(self.variance, self.own_variance),
            course.variances(covariances.drift[None], own_drift)[0],
            course.variances(covariances.noise[None], own_noise)[0],
        )
