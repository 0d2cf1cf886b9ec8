"""What scikit-learn expects of an estimator, for one that takes a visit table."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from skadprog._table.frames import is_polars
from skadprog._table.keys import KEYS, refuse_half_keys
from skadprog._table.visits import Visits, as_visits

Transformer = TypeVar("Transformer")


def check_visits(estimator: Any, X: Any, *, reset: bool) -> Visits:
    """`as_visits` for an estimator: `fit` records the columns (`reset`), other methods compare with them."""
    if not reset:
        check_is_fitted(estimator)
    if isinstance(X, pd.Series):
        raise ValueError("X is a Series, but must be a table. Use X.to_frame() for a single marker.")
    visits = as_visits(X)
    if visits.data.shape[1] == 0:
        raise ValueError("X has no columns besides subject and time. Add at least one marker.")
    visits.check_length()
    named = visits.is_frame and hasattr(estimator, "feature_names_in_")
    if reset or not named or visits.columns != estimator._columns:
        _compare_columns(estimator, visits, reset)
    if reset:
        estimator._columns = visits.columns
        estimator._keyed = visits.keys is not None
    if visits.keys is None:
        refuse_half_keys(visits.index, estimator._keyed)
    if visits.columns != estimator._columns:  # names on one side only: go by position, as scikit-learn does
        visits = replace(visits, data=visits.data.set_axis(estimator._columns, axis=1))
    return visits


def feature_names(estimator: Any, columns: Sequence[Hashable], input_features: ArrayLike | None) -> NDArray:
    """For `get_feature_names_out`: the names of these columns of the `X` that was fitted."""
    known = getattr(estimator, "feature_names_in_", None)
    if input_features is None:
        names = [f"x{k}" for k in range(estimator.n_features_in_)] if known is None else list(known)
    else:
        names = [name for name in np.asarray(input_features, dtype=object) if str(name).lower() not in KEYS]
        if known is not None and names != list(known):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != estimator.n_features_in_:
            raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}")
    name_of = dict(zip(estimator._columns, names, strict=True))
    return np.array([name_of[column] for column in columns], dtype=object)


def keeps_keys(cls: type[Transformer]) -> type[Transformer]:
    """Let a transformer's polars output carry the keys to a next step of ours.

    Under ``set_output(transform="polars")`` scikit-learn drops the index. As columns, the keys would be
    features to a foreign step, so they go in an attribute of the frame.
    """

    def carrying(method: Callable) -> Callable:
        @wraps(method)
        def wrapped(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, X, *args, **kwargs)
            if is_polars(result):
                result._visit_keys = as_visits(X).keys
            return result

        return wrapped

    for name in {"transform", "fit_transform"} & set(vars(cls)):
        setattr(cls, name, carrying(getattr(cls, name)))
    return cls


def _compare_columns(estimator: Any, visits: Visits, reset: bool) -> None:
    try:
        validate_data(estimator, visits.data, reset=reset, skip_check_array=True)
    except ValueError as error:
        if "feature names" not in str(error):
            raise
        remedy = "Give the columns of `feature_names_in_`, in that order; a marker may be all NaN."
        raise ValueError(f"{error}{remedy}") from None
