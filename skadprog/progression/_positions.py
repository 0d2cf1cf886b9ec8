"""Forecasts as plain numbers, for whatever scores or draws them. Grades count from 0."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from skadprog.progression._course import CourseEstimator, view_of


def grades_in(model: Any) -> dict[Hashable, list]:
    """The labels of each graded or yes/no marker, as `fit` found them."""
    columns = view_of(model).columns if isinstance(model, CourseEstimator) else getattr(model, "_roles", None)
    return {} if columns is None else columns.grades


def positions(forecast: pd.DataFrame) -> pd.DataFrame:
    """A table from `forecast` or `sample`, with each label's position in its place."""
    numbers = forecast.copy(deep=False)
    for k, dtype in enumerate(forecast.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            numbers.isetitem(k, forecast.iloc[:, k].cat.codes.replace(-1, np.nan))
    return numbers.astype(float)
