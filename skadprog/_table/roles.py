"""Which rows are the reference, and which columns the arguments of a model of healthy ageing name."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._table.names import is_age, only_numbered
from skadprog._table.visits import Visits

MOST_CODES = 6  # distinct whole numbers in `y` that may stand for diagnoses
RENUMBERED = (
    "Voting, stacking, and cross_val_predict with probabilities renumber the classes from 0 in sorted order: "
    "there, code the reference class as 0 and the others above it, or pass the mask `reference` to `fit`."
)


def reference_rows(visits: Visits, y: Any, label: Any, reference: Any) -> NDArray:
    """The rows that have the `label` in `y` and are in the `reference` mask, where those are given."""
    rows = np.ones(len(visits), dtype=bool)
    if label is not None:
        rows = _labelled(visits, y, label)
    elif y is not None and np.asarray(y).ndim == 1:
        values = visits.per_row(y, "y")  # its index shows whether an earlier step lost the subjects
        classes = _classes(visits, values) if reference is None else []
        if classes:
            raise ValueError(
                f"`y` holds the classes {classes[:MOST_SHOWN]}, but nothing says which is healthy. Name it "
                "with `reference_label`. If every row is the reference, list all the classes there, or "
                "leave out `y`."
            )
    if reference is not None:
        mask = visits.floats_per_row(reference, "reference")
        if not np.isin(mask[~np.isnan(mask)], (0, 1)).all():
            raise ValueError("`reference` must be a mask, with True or False for each row.")
        rows &= mask == 1
        if not rows.any():
            among = "" if label is None else f" labelled {label!r}"
            raise ValueError(f"There are no reference rows: `reference` is False for every row{among}.")
    return rows


def age_column(visits: Visits, age: Any) -> Hashable:
    if age is not None:
        return one_column(visits, age, "age")
    named = [name for name in visits.columns if is_age(name)]
    if named:
        return min(named, key=lambda name: name != "age")
    if visits.keys is not None or not only_numbered(visits.columns):
        raise ValueError(
            f"X has no column 'age'. Which of {visits.columns[:MOST_SHOWN]} is the age at each visit? Name "
            "it with `age`."
        )
    return visits.columns[0]


def one_column(visits: Visits, column: Any, argument: str) -> Hashable | None:
    names = visits.find(column, argument)
    if column is not None and len(names) != 1:
        raise ValueError(f"`{argument}` must name one column, not {names}. Choose one, or combine them.")
    return names[0] if names else None


def _labelled(visits: Visits, y: Any, label: Any) -> NDArray:
    if y is None:
        raise ValueError(f"`reference_label` is {label!r}, so `fit` needs the labels: call fit(X, y).")
    codes, seen = pd.factorize(visits.per_row(y, "y"))
    wanted = np.ravel(label)
    chosen = pd.Index(seen, dtype=object).isin(wanted.tolist())
    if not chosen.any():
        raise ValueError(
            f"There are no reference rows: `reference_label` is {label!r}, but y holds "
            f"{seen[:MOST_SHOWN].tolist()}. Choose one of those. {RENUMBERED}"
        )
    counted_from_0 = isinstance(y, np.ndarray) and y.dtype.kind == "i" and set(seen) == set(range(len(seen)))
    survives_renumbering = wanted.dtype.kind == "b" or set(wanted) == set(range(len(wanted)))
    if counted_from_0 and not survives_renumbering:
        raise ValueError(
            f"`y` is a bare array of 0 to {len(seen) - 1}, so the `reference_label` {label!r} may no longer "
            f"mean what it did. {RENUMBERED} If the codes are your own, pass `y` as a Series or a list."
        )
    return np.isin(codes, np.flatnonzero(chosen))


def _classes(visits: Visits, y: NDArray) -> list:
    """The labels in `y`, if they look like diagnoses. Beside an array, numbers may be any target."""
    _, distinct = pd.factorize(y)
    seen = pd.Index(distinct.tolist())
    if len(seen) < 2 or seen.dtype.kind in "mM":
        return []
    if seen.dtype.kind in "biuf":
        are_codes = len(seen) <= MOST_CODES and (seen.to_numpy(dtype=float) % 1 == 0).all()
        if not are_codes or only_numbered(visits.columns):
            return []
    return seen.tolist()
