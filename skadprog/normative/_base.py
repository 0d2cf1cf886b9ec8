"""What every transformer does that learns healthy ageing from reference rows."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skadprog._table.visits import Visits, check_visits, feature_names, keeps_keys
from skadprog.normative._roles import Roles, Sample, reference_rows

N_FOLDS = 5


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
    _roles: Roles
    _models: list

    @abstractmethod
    def _fit_stratum(self, sample: Sample, roles: Roles, whole: Any = None) -> Any:
        """A model of these visits. When cross-fitting, `whole` is the model of the whole stratum."""

    @abstractmethod
    def _apply(self, model: Any, sample: Sample) -> NDArray:
        """A result of shape (outputs, visits), NaN for a marker that had too few values."""

    @abstractmethod
    def _unfitted(self, model: Any) -> NDArray:
        """A mask of the markers that had too few values."""

    def _learn_roles(self, reference: Visits) -> Roles:
        return Roles.learn(reference, self.age, self.covariates, self.by, self.passthrough)

    def _outputs(self, markers: list[Hashable]) -> list[Hashable]:
        """The names of what `_apply` gives."""
        return markers

    def fit(self, X: Any, y: Any = None, reference: Any = None) -> Self:
        """Learn healthy ageing from the reference rows.

        Parameters
        ----------
        X : table of visits
            Rows that lack age, a covariate or `by` are left out. Each marker uses the rows that it has.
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
            A column per marker, then the `passthrough` columns. NaN where the marker, age, a covariate
            or `by` is missing.
        """
        visits = check_visits(self, X, reset=False)
        names = self._outputs(self._roles.markers)
        result = self._evaluate(self._apply, len(names), visits, *self._roles.read(visits))
        return self._roles.output(visits, result, names)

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
        visits, sample, stratum, is_reference, fitted = self._fit(X, y, reference)
        names = self._outputs(self._roles.markers)
        result = self._evaluate(self._apply, len(names), visits, sample, stratum)
        for code, model in enumerate([] if is_reference.all() else self._models):
            rows = in_order(visits, stratum == code)
            fold = _folds(visits, sample, fitted[code])
            for k in range(fold.max() + 1):
                train = fitted[code][fold[fitted[code]] != k]
                if len(train) >= _fewest_rows(sample):
                    part = self._fit_stratum(sample.take(train), self._roles, model)
                    for batch in sample.batches(rows[fold[rows] == k]):
                        values = self._apply(part, sample.take(batch))
                        # What a fold has too few values for keeps the result of the whole.
                        result[:, batch] = np.where(np.isnan(values), result[:, batch], values)
        return self._roles.output(visits, result, names)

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
        markers, passthrough = (
            feature_names(self, columns, input_features).tolist()
            for columns in (self._roles.markers, self._roles.passthrough)
        )
        return np.array(self._outputs(markers) + passthrough, dtype=object)

    def _fit(self, X: Any, y: Any, reference: Any) -> tuple[Visits, Sample, NDArray, NDArray, list[NDArray]]:
        """Fit, and return the visits, their arrays and strata, the reference mask and each model's rows."""
        visits = check_visits(self, X, reset=True)
        is_reference = reference_rows(visits, y, self.reference_label, reference)
        healthy = visits if is_reference.all() else visits.take(is_reference)
        roles = self._learn_roles(healthy)
        sample, stratum = roles.read(visits)
        usable = is_reference & ~np.isnan(sample.values).all(axis=0)
        fitted = [in_order(visits, usable & (stratum == code)) for code in range(len(roles.strata))]
        models = []
        for label, rows in zip(roles.strata, fitted, strict=True):
            if len(rows) < _fewest_rows(sample):
                raise ValueError(
                    f"Too few reference rows{roles.where(label)}: {len(rows)} sample(s) have a marker and "
                    f"all of {roles.needed}, and {_fewest_rows(sample)} are needed. "
                    "Widen the reference, fill in the gaps, or use fewer covariates and strata."
                )
            models.append(self._fit_stratum(sample.take(rows), roles))
            if unfitted := [roles.markers[k] for k in np.flatnonzero(self._unfitted(models[-1]))]:
                warnings.warn(
                    f"The reference rows{roles.where(label)} have too few values of {unfitted[:20]}, or only "
                    "equal ones, so those results will be NaN. Drop those columns or widen the reference.",
                    stacklevel=3,
                )
        self._roles, self._models = roles, models
        return visits, sample, stratum, is_reference, fitted

    def _evaluate(
        self, function: Callable, size: int, visits: Visits, sample: Sample, stratum: NDArray
    ) -> NDArray:
        """`function(model, sample)` for every stratum, in batches: (size, rows)."""
        result = np.full((size, len(visits)), np.nan)
        for code, model in enumerate(self._models):
            for batch in sample.batches(in_order(visits, stratum == code)):
                result[:, batch] = function(model, sample.take(batch))
        return result

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_models")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def in_order(visits: Visits, mask: NDArray) -> NDArray:
    return visits.order[mask[visits.order]]


def _fewest_rows(sample: Sample) -> int:
    """One for the intercept, one per term and one for the variance."""
    return len(sample.design) + 2


def _folds(visits: Visits, sample: Sample, fitted: NDArray) -> NDArray:
    """The fold of each row's subject, or -1 for subjects who have no row among `fitted`."""
    healthy = visits.take(fitted)
    values = np.vstack([sample.design[:1, fitted], sample.values[:7, fitted]]).T
    fold = np.full(visits.n_subjects, -1)
    fold[visits.subject[fitted]] = healthy.folds(N_FOLDS, values)[healthy.subject]
    return fold[visits.subject]
