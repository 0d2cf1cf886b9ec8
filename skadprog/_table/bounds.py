"""Floors and ceilings of markers, as arrays of shape (2, markers)."""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.scales import varies
from skadprog._table.visits import Visits

# Ties at an extreme are a pile if they are this share of the values, or so many times the next few levels.
FEWEST_TIES = 5
PILE = 0.05
TOWER = 4
NEXT_LEVELS = 3
FEWEST_PILED_SUBJECTS = 3  # one or two people who stay at their value make no bound


def read_bounds(visits: Visits, markers: list[Hashable], bounds: Mapping | None, grades: Mapping) -> NDArray:
    """The `bounds` argument, with infinity for an open end. Grades lie between their first and last."""
    if not isinstance(bounds, Mapping | None):
        raise ValueError(f"`bounds` must map each marker to (floor, ceiling); got {bounds!r}.")
    limits = np.tile([[-np.inf], [np.inf]], len(markers))
    for column, pair in (bounds or {}).items():
        (name,) = visits.find([column], "bounds")
        if name not in markers:
            raise ValueError(f"`bounds` names {name!r}, which is a covariate. Only markers have bounds.")
        given = np.array(pair, dtype=float)  # None becomes NaN
        if given.shape != (2,) or given[0] >= given[1]:
            raise ValueError(
                f"The bounds of {name!r} must be (floor, ceiling) with the floor below the ceiling, and None "
                f"for an open end; got {pair!r}."
            )
        limits[:, markers.index(name)] = np.where(np.isnan(given), [-np.inf, np.inf], given)
    for name, known in grades.items():
        limits[:, markers.index(name)] = 0, len(known) - 1
    return limits


def find_piles(values: NDArray, subject: NDArray, keep_scale: bool) -> NDArray:
    """Each marker's extremes, where the values of several subjects pile up at them; else infinity.

    Two bounds with nothing between leave no scale by which to judge a value beyond them. With `keep_scale`,
    such a marker has a bound at its commoner value only.
    """
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    tied = np.array([(values == end).sum(axis=0) for end in ends])
    piled = (tied >= FEWEST_TIES) & varies(*ends)
    if keep_scale:
        two_levels = np.flatnonzero(tied.sum(axis=0) == (~np.isnan(values)).sum(axis=0))
        rarer_side = np.where(tied[0] < tied[1], 0, 1)
        piled[rarer_side[two_levels], two_levels] = False
    for side, k in np.argwhere(piled):
        column = values[:, k]
        counts = np.unique_counts(column[~np.isnan(column)]).counts
        from_the_end = counts[::-1] if side else counts
        next_counts = from_the_end[1 : 1 + NEXT_LEVELS]
        stands_out = tied[side, k] >= min(PILE * counts.sum(), TOWER * next_counts.max())
        subjects_there = np.unique(subject[column == ends[side, k]])
        piled[side, k] = stands_out and len(subjects_there) >= FEWEST_PILED_SUBJECTS
    return np.where(piled, ends, [[-np.inf], [np.inf]])


def check_bounds(visits: Visits, markers: list[Hashable], values: NDArray, bounds: NDArray) -> None:
    if not np.isfinite(bounds).any():
        return
    outside = (values < bounds[0]) | (values > bounds[1])
    if outside.any():
        row, marker = np.argwhere(outside)[0]
        raise ValueError(
            f"Column {markers[marker]!r} is {values[row, marker]:g} for {visits.describe(row)}, outside "
            f"its bounds {tuple(bounds[:, marker].tolist())}. Correct the value, make it NaN if it "
            "is a code for missing, or widen `bounds`."
        )
