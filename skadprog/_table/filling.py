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
    table = (visits.data if frame is None else frame).copy()
    names = visits.columns if frame is None else as_visits(frame).columns
    name_of = dict(zip(visits.columns, names, strict=True))
    for k in np.flatnonzero(gaps.any(axis=0)):
        marker = markers[k]
        table[name_of[marker]] = labelled(values[:, k], grades[marker]) if marker in grades else values[:, k]
    return table.to_numpy() if frame is None else table
