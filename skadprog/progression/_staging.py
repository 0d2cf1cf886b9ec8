"""What the stager and the mixture say of each visit's place in the course."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skadprog._table.estimators import check_visits, feature_names, keeps_keys
from skadprog.progression._course import CourseEstimator

STAGES = pd.Index(["progress", "rate"])  # made once, since pandas is slow to read a list of names


@keeps_keys
class CourseTransformer(TransformerMixin, CourseEstimator):
    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """The place and pace of each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        stages : DataFrame, or ndarray if X is one
            `progress` and `rate`. With onsets, progress is 0 at onset and converters average rate 1; without,
            patients do. One visit says little of the rate, so it gets about the cohort's. It is never drawn
            towards what the covariates predict, so rates can be compared between groups.
        """
        visits = check_visits(self, X, reset=False)
        warps = self._per_row(partial(self._fitted.engine.warp, whole=self._whole), visits)
        return visits.like_input(warps, STAGES.copy())

    def posterior(self, X: Any) -> pd.DataFrame:
        """The probability of each warp.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        weights : DataFrame
            A row per visit, with columns (rate, start). `start` is the progress at the subject's first visit.
            Each warp stands for the cell around it.
        """
        engine = self._fitted.engine
        visits = check_visits(self, X, reset=False)
        weights = self._per_row(partial(engine.weights, whole=self._whole), visits)
        warps = pd.MultiIndex.from_product(engine.axes, names=["rate", "start"])
        by_subtype = weights.reshape(len(weights), -1, len(warps))
        return visits.table(by_subtype.sum(axis=1), warps)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """The columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked.

        Returns
        -------
        names : ndarray
            ``["progress", "rate"]``.
        """
        check_is_fitted(self)
        feature_names(self, [], input_features)
        return np.array(STAGES, dtype=object)
