"""pandas and polars tables, read alike."""

from typing import Any

import pandas as pd


def as_frame(X: Any) -> pd.DataFrame | None:
    """A table or a series as a pandas frame. None for anything else, such as an array."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    if is_polars(X):
        return from_polars(X, getattr(X, "_visit_keys", None))
    return None


def is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars") and hasattr(X, "get_columns")


def from_polars(table: Any, index: pd.Index | None = None) -> pd.DataFrame:
    """Column by column, because `to_pandas` needs pyarrow."""
    columns = {column.name: _polars_column(column) for column in table.get_columns()}
    return pd.DataFrame(columns, index)


def ordered_labels(values: Any) -> list | None:
    """The categories of pandas' ordered categorical, or of polars' Enum. None for anything else."""
    dtype: Any = getattr(values, "dtype", None)
    is_enum = type(dtype).__name__ == "Enum"
    is_ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    return dtype.categories.to_list() if is_enum or is_ordered else None


def _polars_column(column: Any) -> Any:
    grades = ordered_labels(column)
    if grades:
        return pd.Categorical(column.to_list(), grades, ordered=True)
    return column.to_numpy()
