"""What every estimator of the disease's course answers, with or without onsets."""

from skadprog.progression._course.base import is_joint, workers_of
from skadprog.progression._course.cohort import CohortMethods
from skadprog.progression._course.forecasts import ForecastMethods
from skadprog.progression._course.visits import VisitMethods
from skadprog.progression._view import CourseView

__all__ = ["CourseEstimator", "is_joint", "view_of", "workers_of"]


class CourseEstimator(ForecastMethods, VisitMethods, CohortMethods):
    """Checks the input and names the output. The numerics do the work, on arrays."""


def view_of(estimator: CourseEstimator) -> CourseView:
    return CourseView(estimator._fitted)
