"""Ordered labels, such as none, mild and severe, as positions from 0."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._table.frames import ordered_labels
from skadprog._table.visits import Visits


def grades_of(column: pd.Series) -> list | None:
    """The labels of an ordered categorical or a yes/no column, in order. None for any other."""
    grades = ordered_labels(column)
    if grades:
        return grades
    labels = column.dtype.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return [False, True] if pd.api.types.infer_dtype(labels, skipna=True) == "boolean" else None


def grade_codes(visits: Visits, name: Hashable, grades: list) -> NDArray:
    """Each row's position in `grades`, found by its label; NaN where it has none."""
    codes, seen = pd.factorize(visits.data[name])
    position = {label: k for k, label in enumerate(grades)}
    for code, label in enumerate(seen.tolist()):
        if label not in position:
            raise ValueError(
                f"Column {name!r} is {label!r} for {visits.describe(int(np.argmax(codes == code)))}, which "
                f"is not among its grades in `fit`, {grades[:MOST_SHOWN]}. Recode it, or make it NaN if it "
                "is unknown."
            )
    positions = [position[label] for label in seen.tolist()]
    return np.array([*positions, np.nan])[codes]  # a gap has the code -1


def labelled(positions: NDArray, grades: list) -> pd.Categorical | NDArray:
    """The grades at these positions, with NaN for gaps. A yes/no with no gap is plain booleans."""
    codes = np.nan_to_num(positions.round(), nan=-1).astype(int)
    if grades == [False, True] and (codes >= 0).all():
        return codes > 0
    return pd.Categorical.from_codes(codes, grades, ordered=True)


def measured(visits: Visits, names: Sequence[Hashable], grades: Mapping) -> NDArray:
    """(rows, names), with each grade's position, and NaN for gaps."""
    plain = [k for k, name in enumerate(names) if name not in grades]
    if len(plain) == len(names):
        return visits.numeric(names)
    values = np.empty((len(visits), len(names)), order="F")
    values[:, plain] = visits.numeric([names[k] for k in plain])
    for k, name in enumerate(names):
        if name in grades:
            values[:, k] = grade_codes(visits, name, grades[name])
    return values
