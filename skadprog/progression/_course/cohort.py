"""What a course says of the whole cohort: its curves, their order, and the covariates' effects."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from skadprog._arguments import check_choice, check_probabilities
from skadprog._numerics.workers import one_thread
from skadprog._table.quantiles import quantile_table
from skadprog.progression._course.base import CourseBase, is_joint
from skadprog.progression._inputs import points_of
from skadprog.progression._summary import course_summary, marker_ordering, marker_summary


class CohortMethods(CourseBase):
    @available_if(is_joint)
    def summary(self, coverage: float = 0.95, *, of: str = "course") -> pd.DataFrame:
        """What each covariate does to the course of the disease, or to the markers at any point of it.

        An effect that the data cannot give is NaN, or has an infinite interval, and a warning says why.

        Parameters
        ----------
        coverage : float, default=0.95
            The confidence level of the intervals.
        of : {"course", "markers"}, default="course"
            Which effects.

        Returns
        -------
        summary : DataFrame
            For the course, a row per covariate, or per category beside the first. `onset` is how much sooner
            everyone's onset comes, per unit of the covariate at the first visit; a mixture lacks it.
            `rate` is the factor by which the rate grows per unit. For the markers, a row per (covariate,
            marker): `shift` is in the marker's unit, averaged over the cohort's visits. Each effect has a
            ``_lower`` and an ``_upper`` end.
        """
        check_choice(of, "of", ["course", "markers"])
        if of == "markers":
            return marker_summary(self._fitted, coverage)
        return course_summary(self._fitted, coverage)

    @available_if(is_joint)
    @one_thread()
    def ordering(self, coverage: float = 0.9) -> pd.DataFrame:
        """The order in which the markers turn abnormal.

        A marker turns abnormal where its median has moved one standard deviation from where it began.

        Parameters
        ----------
        coverage : float, default=0.9
            The confidence level of the intervals.

        Returns
        -------
        ordering : DataFrame
            A row per (subtype, marker), earliest first, with `progress`, `lower` and `upper`. Infinity means
            that the marker does not move that far.
        """
        return marker_ordering(self._fitted, coverage)

    def curves(
        self, progress: ArrayLike, q: ArrayLike, covariates: Any = None, *, subtype: int = 0
    ) -> pd.DataFrame:
        """The curves that subjects are staged with: each marker's quantiles among people at each progress.

        Parameters
        ----------
        progress : float or array-like
            On the scale of `transform`.
        q : float or array-like
            The quantiles.
        covariates : dict, default=None
            One value for each covariate, or one per progress. The training mean stands in for the others.
        subtype : int, default=0
            As `predict_subtype_proba` numbers them.

        Returns
        -------
        curves : DataFrame
            A row per progress, with columns (marker, quantile). Grades are given by their position, from 0.
        """
        fitted = self._fitted
        q = check_probabilities(q, "q")
        at, x = points_of(fitted.columns, progress, covariates)
        values = fitted.engine.quantiles(at.to_numpy(), x, fitted.subtype(subtype), q)
        return quantile_table(fitted.with_constants(values), at, self.markers_, q)
