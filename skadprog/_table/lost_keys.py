"""Signs that a table without keys holds repeated visits, which would pass as separate people."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.names import is_age, names_id
from skadprog._table.visits import Visits

FEWEST = 10  # subjects, below which a pattern may be chance
SET_INDEX = "Make it a key with X.set_index([{subject!r}, {time}]), or drop it if each row is another person."


def refuse_ids(visits: Visits, markers: list[Hashable], values: NDArray) -> None:
    """A column of ids is no marker. Its name gives it away, or that each id has one row at time 0."""
    if not visits.is_frame:
        return
    for name, column in zip(markers, values.T, strict=True):
        if names_id(name) and _is_whole(column) and len(np.unique(column)) > 2:
            remedy = "Drop it." if visits.keys is not None else SET_INDEX.format(subject=name, time="...")
            raise ValueError(
                f"Column {name!r} is an id, not a marker. {remedy} If it is a marker, rename it."
            )
    if visits.keys is None and (pair := _id_and_time(values)) and not is_age(markers[pair[0]]):
        subject, time = (markers[k] for k in pair)
        remedy = SET_INDEX.format(subject=subject, time=repr(time))
        raise ValueError(f"Column {subject!r} is an id that repeats, not a marker. {remedy}")


def refuse_records(visits: Visits, progress: NDArray) -> None:
    """Rows without keys, in runs of rising progress within which neighbours are alike, are records."""
    step = np.diff(progress)
    rising = np.flatnonzero(step > 0)
    known = np.flatnonzero(~np.isnan(progress))
    ends = len(known) - len(rising) - (step == 0).sum()
    if ends < FEWEST or len(rising) < max(3 * FEWEST, 1.2 * ends):
        return
    names = visits.data.infer_objects().select_dtypes("number").columns.tolist()
    refuse_ids(visits, names, values := visits.numeric(names))
    ranks = pd.DataFrame(values[known, :20]).rank().to_numpy()
    ranks = np.nan_to_num(ranks, nan=len(known) / 2)
    place = np.searchsorted(known, rising)
    neighbours = np.abs(ranks[place + 1] - ranks[place]).mean(axis=0)
    # Strangers at the same progress are at least as alike as strangers a step apart.
    by_progress = np.lexsort((np.random.default_rng(0).random(len(known)), progress[known]))
    strangers = np.abs(np.diff(ranks[by_progress], axis=0)).mean(axis=0)
    if (neighbours < 0.75 * strangers).sum() > (neighbours > strangers).sum():
        raise ValueError(
            "X has no subject and time, but its rows look like repeated visits, which would pass as separate "
            "people. Index it by subject and time. If an earlier step dropped that index, call set_output("
            'transform="pandas") on that step or on the pipeline. If the rows are separate people, shuffle '
            "them."
        )


def _id_and_time(values: NDArray) -> tuple[int, int] | None:
    """Two columns, of which the first has whole numbers that each occur once where the second is least."""
    starts = values == np.fmin.reduce(values)
    counts = starts.sum(axis=0)
    for time in np.flatnonzero((counts >= FEWEST) & (counts < 0.8 * len(values)))[:20]:
        first = np.sort(values[starts[:, time]], axis=0)
        for subject in np.flatnonzero((np.diff(first, axis=0) >= 1).all(axis=0)):
            pairs = pd.DataFrame(values[:, [subject, time]])
            complete = np.isin(pairs[0], first[:, subject]).mean() > 0.9
            if complete and _is_whole(values[:, subject]) and not pairs.duplicated().any():
                return int(subject), int(time)
    return None


def _is_whole(column: NDArray) -> bool:
    return not (column % 1 > 0).any()
