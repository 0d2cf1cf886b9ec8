"""`X` as it came, with values in its gaps."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.frames import as_frame
from skadprog._table.grades import labelled, measured
from skadprog._table.visits import Visits, as_visits


def with_gaps_filled(
    X: Any, visits: Visits, markers: list[Hashable], grades: Mapping, fills: NDArray
) -> pd.DataFrame | NDArray:
    """`visits` are those of `X`, with the names of `fit`. `fills` (rows, markers) has grades as positions."""
    values = measured(visits, markers, grades)
    gaps = np.isnan(values) & ~np.isnan(fills)
    values = np.where(gaps, fills, values)
    frame = as_frame(X)
    if frame is None:
        table = visits.data.copy()
        names = visits.columns
    else:
        table = frame.copy()
        names = as_visits(frame).columns
    name_of = dict(zip(visits.columns, names, strict=True))
    for k in np.flatnonzero(gaps.any(axis=0)):
        marker = markers[k]
        column = values[:, k]
        table[name_of[marker]] = labelled(column, grades[marker]) if marker in grades else column
    return table.to_numpy() if frame is None else table
