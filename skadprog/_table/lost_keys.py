"""Signs that a table without keys holds repeated visits, which would pass as separate people."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.names import is_age, names_id
from skadprog._table.visits import Visits

FEWEST_FOR_PATTERN = 10  # subjects, below which a pattern may be chance
COLUMNS_TRIED = 20  # enough to show a pattern, and quick in a wide table
# Records have more steps up than this, for each subject who could show a pattern and for each run.
STEPS_PER_SUBJECT = 3
STEPS_PER_RUN = 1.2
ALIKE = 0.75  # neighbours whose ranks differ by less than this share of strangers' are one person
MOST_FIRST_VISITS = 0.8  # as a share of the rows, if a column is to be the time of repeated visits
WITH_FIRST_VISIT = 0.9  # the share of the rows whose id must have one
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
    if visits.keys is not None:
        return
    pair = _id_and_time(values)
    if pair and not is_age(markers[pair[0]]):
        subject, time = (markers[k] for k in pair)
        remedy = SET_INDEX.format(subject=subject, time=repr(time))
        raise ValueError(f"Column {subject!r} is an id that repeats, not a marker. {remedy}")


def refuse_records(visits: Visits, progress: NDArray) -> None:
    """Rows without keys, in runs of rising progress within which neighbours are alike, are records."""
    step = np.diff(progress)
    rising = np.flatnonzero(step > 0)
    known = np.flatnonzero(~np.isnan(progress))
    n_runs = len(known) - len(rising) - (step == 0).sum()
    enough_steps = max(STEPS_PER_SUBJECT * FEWEST_FOR_PATTERN, STEPS_PER_RUN * n_runs)
    if n_runs < FEWEST_FOR_PATTERN or len(rising) < enough_steps:
        return
    names = visits.data.infer_objects().select_dtypes("number").columns.tolist()
    values = visits.numeric(names)
    refuse_ids(visits, names, values)

    ranks = pd.DataFrame(values[known, :COLUMNS_TRIED]).rank().to_numpy()
    ranks = np.nan_to_num(ranks, nan=len(known) / 2)
    place = np.searchsorted(known, rising)
    neighbours = np.abs(ranks[place + 1] - ranks[place]).mean(axis=0)
    # Strangers at the same progress are at least as alike as strangers a step apart.
    shuffled_ties = np.random.default_rng(0).random(len(known))
    by_progress = np.lexsort((shuffled_ties, progress[known]))
    strangers = np.abs(np.diff(ranks[by_progress], axis=0)).mean(axis=0)
    if (neighbours < ALIKE * strangers).sum() > (neighbours > strangers).sum():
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
    could_be_time = (counts >= FEWEST_FOR_PATTERN) & (counts < MOST_FIRST_VISITS * len(values))
    for time in np.flatnonzero(could_be_time)[:COLUMNS_TRIED]:
        first = np.sort(values[starts[:, time]], axis=0)
        could_be_id = (np.diff(first, axis=0) >= 1).all(axis=0)
        for subject in np.flatnonzero(could_be_id):
            pairs = pd.DataFrame(values[:, [subject, time]])
            complete = np.isin(pairs[0], first[:, subject]).mean() > WITH_FIRST_VISIT
            if complete and _is_whole(values[:, subject]) and not pairs.duplicated().any():
                return int(subject), int(time)
    return None


def _is_whole(column: NDArray) -> bool:
    return not (column % 1 > 0).any()
