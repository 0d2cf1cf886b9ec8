"""What every transformer does that learns healthy ageing from reference rows."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import MOST_SHOWN
from skadprog._fitting import all_or_nothing
from skadprog._numerics.records import Records, take_rows
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.estimators import check_visits, feature_names, keeps_keys
from skadprog._table.folds import subject_folds
from skadprog._table.roles import age_column, one_column, reference_rows
from skadprog._table.visits import Visits

N_FOLDS = 5  # of the cross-fitting
FOLD_MARKERS = 7  # that, with age, tell subjects apart when they are dealt out
CELLS_PER_BATCH = 2**17  # 1 MB, so that the arrays of a batch stay in the cache together


@dataclass(frozen=True)
class Training:
    """What `fit` read, for cross-fitting. `sample`, `stratum` and `rows` follow `visits.order`."""

    visits: Visits
    sample: Records
    stratum: NDArray
    rows: list[NDArray]  # that each stratum's model learned from
    all_reference: bool


@keeps_keys
class ReferenceTransformer(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Fits one model per stratum on the reference rows, and cross-fits it in `fit_transform`.

    A subclass stores the arguments below, and says how to fit and apply the model of one stratum.
    """

    age: Any
    covariates: Any
    by: Any
    passthrough: Any
    reference_label: Any
    _roles: Columns
    _models: list

    @abstractmethod
    def _fit_stratum(self, sample: Records, roles: Columns, whole: Any = None) -> Any:
        """A model of these visits. When cross-fitting, `whole` is the model of the whole stratum."""

    @abstractmethod
    def _apply(self, model: Any, sample: Records) -> NDArray:
        """A result of shape (visits, outputs), NaN for a marker that had too few values."""

    @abstractmethod
    def _unfitted(self, model: Any) -> NDArray:
        """A mask of the markers that had too few values."""

    def _learn_roles(self, visits: Visits, reference: NDArray) -> Columns:
        return self._roles_with(visits, reference, site=None, bounds=None)

    def _roles_with(self, visits: Visits, reference: NDArray, site: Any, bounds: Mapping | None) -> Columns:
        age = age_column(visits, self.age)
        by = one_column(visits, self.by, "by")
        site = one_column(visits, site, "site")
        others = [name for name in visits.find(self.covariates, "covariates") if name not in (age, by, site)]
        passthrough = visits.find(self.passthrough, "passthrough")
        return Columns.learn_ageing(visits, reference, [age, *others], by, site, passthrough, bounds)

    def _check(self, X: Any) -> Visits:
        """The visits for `transform`."""
        return check_visits(self, X, reset=False)

    def _outputs(self, markers: list[Hashable]) -> list[Hashable]:
        """The names of what `_apply` gives."""
        return markers

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, reference: Any = None) -> Self:
        """Learn healthy ageing from the reference rows.

        Parameters
        ----------
        X : table of visits
            Gaps in age, a covariate or `by` are filled from the subject's other visits; rows that still lack
            one are left out. Each marker uses the rows that it has.
        y : array-like of shape (n_rows,), default=None
            Labels, among which `reference_label` is looked up.
        reference : array-like of bool, shape (n_rows,), default=None
            Which rows are the reference. With `reference_label` as well, a row must satisfy both. With
            neither, all rows are.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._fit(X, y, reference)
        return self

    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """Compare each visit with healthy ageing.

        Parameters
        ----------
        X : table of visits
            With the columns seen in `fit`.

        Returns
        -------
        result : DataFrame or ndarray
            A column per marker, then the `passthrough` columns. NaN where the marker is missing, or
            where age, a covariate or `by` is not known from any of the subject's visits.
        """
        visits = self._check(X)
        names = self._outputs(self._roles.markers)
        sample, stratum = read(self._roles, visits)
        result = self._evaluate(self._apply, len(names), visits, sample, stratum)
        return self._roles.output(visits, result, names)

    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, reference: Any = None) -> pd.DataFrame | NDArray:
        """Fit, then transform, with each reference subject scored by a model that has not seen them.

        Reference subjects would otherwise look more normal than new healthy people do, and a classifier
        would learn that. Where all rows are the reference, this is `fit` followed by `transform`.

        Parameters
        ----------
        X, y, reference
            As in `fit`.

        Returns
        -------
        result : DataFrame or ndarray
            As in `transform`.
        """
        training = self._fit(X, y, reference)
        names = self._outputs(self._roles.markers)
        result = self._evaluate(self._apply, len(names), training.visits, training.sample, training.stratum)
        if not training.all_reference:
            for code in range(len(self._models)):
                self._cross_fit(training, code, result)
        return self._roles.output(training.visits, result, names)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """The names of the markers, then of the `passthrough` columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of `X`.

        Returns
        -------
        names : ndarray of str
            One for each column that `transform` gives.
        """
        check_is_fitted(self)
        markers = feature_names(self, self._roles.markers, input_features).tolist()
        passthrough = feature_names(self, self._roles.passthrough, input_features).tolist()
        return np.array(self._outputs(markers) + passthrough, dtype=object)

    def _fit(self, X: Any, y: Any, reference: Any) -> Training:
        visits = check_visits(self, X, reset=True)
        is_reference = reference_rows(visits, y, self.reference_label, reference)
        roles = self._learn_roles(visits, is_reference)
        sample, stratum = read(roles, visits)
        usable = is_reference[visits.order] & ~np.isnan(sample.values).all(axis=1)
        fitted = [np.flatnonzero(usable & (stratum == code)) for code in range(len(roles.strata))]
        models = []
        for label, rows in zip(roles.strata, fitted, strict=True):
            if len(rows) < _fewest_rows(sample):
                raise ValueError(
                    f"Too few reference rows{roles.where(label)}: {len(rows)} sample(s) have a marker and "
                    f"all of {roles.needed}, and {_fewest_rows(sample)} are needed. "
                    "Widen the reference, fill in the gaps, or use fewer covariates and strata."
                )
            model = self._fit_stratum(sample.select(rows), roles)
            models.append(model)
            unfitted = [roles.markers[k] for k in np.flatnonzero(self._unfitted(model))]
            if unfitted:
                warnings.warn(
                    f"The reference rows{roles.where(label)} have too few values of {unfitted[:MOST_SHOWN]}, "
                    "or only equal ones, so those results will be NaN. Drop those columns or widen the "
                    "reference.",
                    stacklevel=4,
                )
        self._roles = roles
        self._models = models
        return Training(visits, sample, stratum, fitted, bool(is_reference.all()))

    def _cross_fit(self, training: Training, code: int, result: NDArray) -> None:
        """In `result`, score each reference subject of one stratum anew, by a model of the other folds."""
        sample = training.sample
        fitted = training.rows[code]
        fold = _folds(training.visits, sample, fitted)
        for k in range(fold.max() + 1):
            train = fitted[fold[fitted] != k]
            if len(train) < _fewest_rows(sample):
                continue
            model = self._fit_stratum(sample.select(train), self._roles, self._models[code])
            for batch in batches(sample, (training.stratum == code) & (fold == k)):
                values = self._apply(model, sample.select(batch))
                rows = training.visits.order[batch]
                # What a fold has too few values for keeps the result of the whole.
                result[rows] = np.where(np.isnan(values), result[rows], values)

    @one_thread()
    def _evaluate(
        self, function: Callable, size: int, visits: Visits, sample: Records, stratum: NDArray
    ) -> NDArray:
        """`function(model, sample)` for every stratum, in batches: (rows, size), in the order of `X`."""
        result = np.full((size, len(visits)), np.nan)
        for code, model in enumerate(self._models):
            for batch in batches(sample, stratum == code):
                rows = _as_slice(visits.order[batch])
                result[:, rows] = function(model, sample.select(batch)).T
        return result.T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_models")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def read(roles: Columns, visits: Visits) -> tuple[Records, NDArray]:
    """The visits in `visits.order`, and each one's stratum: -1 where it lacks `by` or a needed column."""
    values = roles.values(visits, clip=False)
    x = roles.design(visits)
    stratum, site = roles.groups(visits)
    stratum = np.where(np.isnan(x).any(axis=1) | (site < 0), -1, stratum)
    rows = visits.order
    if (np.diff(rows) < 0).any():
        values = take_rows(values, rows)
        x = take_rows(x, rows)
    # The numerics work marker by marker.
    values = np.asfortranarray(values)
    x = np.asfortranarray(x)
    return Records(values, x, visits.elapsed[rows], visits.counts, site[rows]), stratum[rows]


def batches(sample: Records, mask: NDArray) -> list[NDArray]:
    """The rows in a mask, in batches of whole subjects, small enough that memory stays flat."""
    rows = np.flatnonzero(mask)
    subject_starts = np.flatnonzero(np.diff(sample.subject[rows], prepend=-1))
    rows_per_batch = max(1, CELLS_PER_BATCH // sample.values.shape[1])
    batch = subject_starts // rows_per_batch
    batch_starts = subject_starts[np.diff(batch, prepend=-1) > 0]
    return np.split(rows, batch_starts)[1:]  # nothing lies before the first start


def _as_slice(rows: NDArray) -> NDArray | slice:
    """Consecutive rows, as of a sorted table, are far quicker to write to as a slice."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows


def _fewest_rows(sample: Records) -> int:
    """One for the intercept, one per term and one for the variance."""
    return sample.x.shape[1] + 2


def _folds(visits: Visits, sample: Records, fitted: NDArray) -> NDArray:
    """The fold of each row's subject, or -1 for subjects who have no row among `fitted`."""
    healthy = visits.take(visits.order[fitted])
    values = np.hstack([sample.x[fitted, :1], sample.values[fitted, :FOLD_MARKERS]])
    fold = np.full(visits.n_subjects, -1)
    fold[sample.subject[fitted]] = subject_folds(healthy, N_FOLDS, values)[healthy.subject]
    return fold[sample.subject]
