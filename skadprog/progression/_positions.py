"""Markers and their forecasts as plain numbers, for whatever scores or draws them. Grades count from 0."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.grades import grade_codes
from skadprog._table.visits import Visits


def grades_in(model: Any) -> dict[Hashable, list]:
    """The labels of each graded or yes/no marker, as `fit` found them."""
    columns = getattr(getattr(model, "_source", model), "columns_", None)
    return {} if columns is None else columns.grades


def measured(visits: Visits, names: Sequence[Hashable], grades: Mapping) -> NDArray:
    """(rows, names), with NaN for gaps."""
    if not any(name in grades for name in names):
        return visits.numeric(names)
    return np.column_stack(
        [
            grade_codes(visits, name, grades[name]) if name in grades else visits.numeric([name])
            for name in names
        ]
    )


def positions(forecast: pd.DataFrame) -> pd.DataFrame:
    """A table from `forecast` or `sample`, with each label's position in its place."""
    numbers = forecast.copy(deep=False)
    for k, dtype in enumerate(forecast.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            numbers.isetitem(k, forecast.iloc[:, k].cat.codes.replace(-1, np.nan))
    return numbers.astype(float)
