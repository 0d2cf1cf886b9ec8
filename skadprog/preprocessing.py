"""Features that put ordinary learners on repeated visits."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_choice
from skadprog._fitting import all_or_nothing
from skadprog._numerics.history import History
from skadprog._numerics.records import Records
from skadprog._table.columns import Columns
from skadprog._table.estimators import check_visits, feature_names, keeps_keys
from skadprog._table.visits import Visits

__all__ = ["HistoryFeatures"]

LEVEL = 1e-10  # a slope below this share of the mean is a rounding error


@keeps_keys
class HistoryFeatures(TransformerMixin, BaseEstimator):
    """Each marker's last value, mean and slope so far, at every visit.

    A row uses that visit and the subject's earlier ones. The slope is that of least squares, per unit of
    time. Grades count by their position, from 0.

    Parameters
    ----------
    covariates : list of str or int, default=None
        Columns of which only the last value is wanted, such as age. A categorical one gives a column for
        each category but the first.
    fill : bool, default=True
        Until a value is known, give the median of `fit`; until a slope is, give 0. Otherwise both are NaN,
        for learners that handle gaps themselves.

    Attributes
    ----------
    changing_ : list
        The markers that changed within some subject in `fit`. The others give only their last value, since
        a mean and a slope would add nothing, and would stop a regression without a penalty.

    Examples
    --------
    >>> import pandas as pd
    >>> visits = pd.DataFrame({"subject": 1, "time": [0, 1, 2], "MMSE": [29, None, 25]})
    >>> HistoryFeatures().fit_transform(visits).reset_index()
       subject  time  MMSE_last  MMSE_mean  MMSE_slope
    0        1     0       29.0       29.0         0.0
    1        1     1       29.0       29.0         0.0
    2        1     2       25.0       27.0        -2.0
    """

    changing_: list[Hashable]
    _roles: Columns
    _medians: NDArray  # of the markers, then of the covariates' design

    def __init__(self, *, covariates: Any = None, fill: bool = True) -> None:
        self.covariates = covariates
        self.fill = fill

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn which markers change, and each column's median.

        Parameters
        ----------
        X : visit table
            Markers and covariates, with NaN for gaps.
        y : Series or DataFrame, default=None
            Only its index is read, which shows whether an earlier step lost the subjects.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_choice(self.fill, "fill", [True, False])
        visits = check_visits(self, X, reset=True)
        if isinstance(y, pd.Series | pd.DataFrame):
            visits.per_row(pd.Series(0, y.index), "y")
        self._roles = Columns.learn(visits, self.covariates, None, np.ones(len(visits), dtype=bool))
        values = pd.DataFrame(self._values(visits))
        self._medians = values.median().fillna(0).to_numpy()
        people = values.groupby(visits.subject)
        changes = (people.max() > people.min()).any()
        self.changing_ = [name for k, name in enumerate(self._roles.markers) if changes[k]]
        names = pd.Index(self.get_feature_names_out())
        if names.has_duplicates:
            raise ValueError(
                f"Two features would be named {names[names.duplicated()][0]!r}. Rename that column of X."
            )
        return self

    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """Summarise each subject's record up to each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        features : DataFrame or ndarray
            The markers' ``_last`` values, their ``_mean``, their ``_slope``, and then the covariates.
        """
        visits = check_visits(self, X, reset=False)
        drift = self._roles.drift
        drift.check_unit(visits)
        # In typical gaps between visits, so that the unit of time does not decide which slopes are known.
        gap = drift.follow_up[0] if drift.follow_up else 1.0
        rows = visits.order
        values = self._values(visits)[rows]
        records = Records(values, np.empty((len(rows), 0)), visits.elapsed[rows], visits.counts)
        history = History.of(records, values, gap)
        if self.fill:
            history = history.filled(self._medians)
        markers = self._roles.markers
        changing = pd.Index(markers).get_indexer(self.changing_)
        last, covariates = np.hsplit(history.last, [len(markers)])
        mean = history.mean[:, changing]
        slope = history.slope[:, changing]
        # Trees and ranks would tell level records apart by their rounding errors.
        slope[np.abs(slope) < LEVEL * np.abs(mean)] = 0
        features = np.hstack([last, mean, slope / gap, covariates])
        return visits.like_input(features[np.argsort(rows)], self.get_feature_names_out())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of `X`, if `fit` did not see them.

        Returns
        -------
        names : ndarray of str
            Such as ``MMSE_slope``.
        """
        check_is_fitted(self)
        roles = self._roles
        markers = feature_names(self, roles.markers, input_features)
        changing = feature_names(self, self.changing_, input_features)
        covariates = feature_names(self, roles.covariates.names, input_features)
        names = [f"{name}_last" for name in markers]
        names += [f"{name}_{summary}" for summary in ("mean", "slope") for name in changing]
        for column, name in zip(roles.covariates.names, covariates, strict=True):
            labels = roles.covariates.categories.get(column)
            names += [name] if labels is None else [f"{name}[{label}]" for label in labels[1:]]
        return np.array(names, dtype=object)

    def _values(self, visits: Visits) -> NDArray:
        return np.hstack([self._roles.values(visits, clip=False), self._roles.covariates.design(visits)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
