"""Floors and ceilings of markers, as arrays of shape (2, markers)."""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import NDArray

from skadprog._table.visits import Visits


def read_bounds(visits: Visits, markers: list[Hashable], bounds: Mapping | None) -> NDArray:
    """The `bounds` argument, with infinity for an open end."""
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
    return limits


def within_bounds(visits: Visits, markers: list[Hashable], bounds: NDArray) -> NDArray:
    """The values (rows, markers), none of which may pass a bound."""
    values = visits.numeric(markers)
    if np.isfinite(bounds).any() and (outside := (values < bounds[0]) | (values > bounds[1])).any():
        row, marker = np.argwhere(outside)[0]
        raise ValueError(
            f"Column {markers[marker]!r} is {values[row, marker]:g} for {visits.describe(row)}, outside "
            f"its bounds {tuple(bounds[:, marker].tolist())}. Correct the value, make it NaN if it "
            "is a code for missing, or widen `bounds`."
        )
    return values
