"""What the methods of a course share: the fitted model, and the way to it."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skadprog._fitting import working_memory
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers
from skadprog._table.visits import Visits
from skadprog.progression._fitted import ONLY_JOINT, FittedCourse


def workers_of(estimator: Any) -> Workers:
    return Workers(estimator.n_jobs, estimator.verbose, working_memory(), "threads")


def is_joint(estimator: Any) -> bool:
    """For `available_if`: the published method lacks most methods."""
    if getattr(estimator, "method", "joint") == "independent":
        raise AttributeError(ONLY_JOINT)
    return True


class CourseBase(BaseEstimator):
    _course: FittedCourse

    @property
    def markers_(self) -> list:
        """The marker columns."""
        return self._fitted.columns.markers

    @property
    def n_subtypes_(self) -> int:
        """The number of subtypes."""
        return len(self.weights_)

    @property
    def weights_(self) -> NDArray:
        """Each subtype's share of the patients. Subtype 0 was the commonest in `fit`."""
        return self._fitted.found.shares

    @property
    def _fitted(self) -> FittedCourse:
        check_is_fitted(self)
        return self._course

    @property
    def _workers(self) -> Workers:
        return workers_of(self)

    @property
    def _whole(self) -> bool:
        """Whether each visit is staged from the subject's whole record."""
        return getattr(self, "history", "past") == "all"

    def _per_row(self, answer: Callable[[Records], NDArray], visits: Visits) -> NDArray:
        return self._fitted.per_row(answer, visits, self._workers)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
