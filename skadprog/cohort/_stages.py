"""Diagnoses as positions in the order of a disease's stages."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.visits import Visits, as_visits

ALZHEIMER = ("CN", "MCI", "AD")


def read_column(X: Any, name: Hashable, argument: str) -> tuple[Visits, pd.Series]:
    """The visits of `X` and their column `name`. A Series is that column, whatever it is called."""
    visits = as_visits(X.to_frame(name) if isinstance(X, pd.Series) else X)
    return visits, visits.data[visits.find([name], argument)[0]]


def stage_order(diagnoses: pd.Series, stages: Sequence | None, pair: Sequence = ()) -> list:
    """The stages from mild to severe, among which the `pair` must stand in that order."""
    if stages is None:
        if isinstance(diagnoses.dtype, pd.CategoricalDtype) and diagnoses.dtype.ordered:
            stages = diagnoses.dtype.categories
        else:
            stages = ALZHEIMER if set(pair) <= set(ALZHEIMER) else pair
    order = list(stages)
    pair_in_order = [stage for stage in order if stage in pair] == list(pair)
    if len(set(order)) < len(order) or not pair_in_order:
        of_pair = f", with `before` ({pair[0]!r}) ahead of `after` ({pair[1]!r})" if pair else ""
        raise ValueError(
            f"The stages are {order}. They must be distinct and run from mild to severe{of_pair}."
        )
    return order


def stage_codes(visits: Visits, labels: pd.Series, order: list, name: str = "diagnosis") -> NDArray:
    """Each row's position in `order`, or -1 where its label is missing."""
    codes, found = pd.factorize(labels)
    positions = pd.Index(order, dtype=object).get_indexer(found.astype(object))
    if (positions < 0).any():
        unknown = np.argmin(positions)
        row = int(np.argmax(codes == unknown))
        raise ValueError(
            f"The {name} is {found.tolist()[unknown]!r} for {visits.describe(row)}, "
            f"which is not among the stages {order}. Recode it, make it NaN if it is unknown, or list "
            "every stage from mild to severe in `stages`."
        )
    return np.append(positions, -1)[codes]


def first_time(visits: Visits, where: NDArray) -> NDArray:
    """For each row, the time of its subject's first visit in the mask; inf if there is none."""
    time = np.full(visits.n_subjects, np.inf)
    np.minimum.at(time, visits.subject[where], visits.time[where])
    return time[visits.subject]


def last_time(visits: Visits, where: NDArray) -> NDArray:
    """For each row, the time of its subject's last visit in the mask; -inf if there is none."""
    time = np.full(visits.n_subjects, -np.inf)
    np.maximum.at(time, visits.subject[where], visits.time[where])
    return time[visits.subject]


def ever(visits: Visits, where: NDArray) -> NDArray:
    """For each row, whether its subject has a visit in the mask."""
    return np.bincount(visits.subject, where)[visits.subject] > 0
