"""A question's marker, and the values or grades that it asks about, as the numerics take them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._numerics.records import Records
from skadprog.progression._fitted import FittedCourse


@dataclass(frozen=True)
class Bands:
    """The columns of `forecast_proba`."""

    marker: int  # among those that are modelled
    edges: NDArray  # where each band after the first begins
    labels: pd.Index

    @classmethod
    def of(cls, fitted: FittedCourse, name: Hashable, edges: ArrayLike | None) -> "Bands":
        marker = _modelled(fitted, name)
        grades = fitted.columns.grades.get(name)
        if grades is not None:
            if edges is not None:
                raise ValueError(
                    f"{name!r} has the grades {grades[:MOST_SHOWN]}, which need no `edges`. Leave it out."
                )
            return cls(marker, np.arange(1.0, len(grades)), pd.Index(grades))
        if edges is not None:
            inner = _rising(edges)
            _check_bounds(fitted, name, inner, "`edges` has")
            return cls(marker, inner, pd.IntervalIndex.from_breaks([-np.inf, *inner, np.inf], closed="left"))
        markers = fitted.joint.course.markers
        if not (markers.graded[marker] and np.isfinite(markers.bounds[:, marker]).all()):
            raise ValueError(
                f"{name!r} is a number and has no grades. Give the `edges` between its bands, or fit with "
                "it as an ordered categorical."
            )
        levels = markers.levels(marker)
        return cls(marker, levels[1:], pd.Index(levels))


def crossing(fitted: FittedCourse, name: Hashable, value: Any, q: NDArray) -> Callable[[Records], NDArray]:
    """What answers `time_to`."""
    from skadprog._numerics.course.crossing import crossing_times, direction  # numba is slow to import

    course = fitted.joint.course
    marker = _modelled(fitted, name)
    values = np.full((1, len(course.markers.step)), np.nan)
    values[0, marker] = _position(fitted, name, value)
    lower, upper = (float(end[0, marker]) for end in course.markers.observe(values))
    if np.isinf(upper):
        inside = lower
    elif np.isinf(lower):
        inside = upper
    else:
        inside = (lower + upper) / 2
    sign = direction(course, marker, inside, fitted.pace, fitted.reach)
    score = lower if sign > 0 else upper
    if np.isinf(score):
        raise ValueError(
            f"{name!r} {'rises' if sign > 0 else 'falls'} with the disease, so {value!r} is where it starts, "
            "and nobody passes it. Give a later value."
        )
    followed = fitted.longest_follow_up or np.inf  # if nobody came twice, the onsets give the clock
    return partial(crossing_times, course, marker, score, sign, fitted.pace, fitted.reach, followed, q)


def _modelled(fitted: FittedCourse, name: Any) -> int:
    """The marker's place among those that are modelled."""
    markers = fitted.columns.markers
    modelled = fitted.runner.modelled
    if not isinstance(name, Hashable) or name not in markers:
        raise ValueError(
            f"`marker` is {name!r}, but must be one of the markers in `fit`: {markers[:MOST_SHOWN]}."
        )
    place = markers.index(name)
    if not modelled[place]:
        raise ValueError(f"{name!r} did not vary in `fit`, so it has no course. Fit on visits where it does.")
    return int(modelled[:place].sum())


def _position(fitted: FittedCourse, name: Hashable, value: Any) -> float:
    """The value as a number: a grade counts from 0."""
    grades = fitted.columns.grades.get(name)
    if grades is not None:
        if not isinstance(value, Hashable) or value is pd.NA or value not in grades:
            raise ValueError(
                f"`value` is {value!r}, but must be one of the grades of {name!r}: {grades[:MOST_SHOWN]}."
            )
        return grades.index(value)
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name!r} is a number, so `value` must be one finite number; got {value!r}.")
    _check_bounds(fitted, name, np.array([float(value)]), "`value` is")
    return float(value)


def _rising(edges: ArrayLike) -> NDArray:
    """Without infinite ends: the outer bands are open anyway."""
    try:
        values = np.atleast_1d(np.asarray(edges, dtype=float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim > 1 or not np.isfinite(values).any() or not (values[1:] > values[:-1]).all():
        raise ValueError(f"`edges` must be numbers that rise, such as [18, 24]; got {edges!r}.")
    return values[np.isfinite(values)]


def _check_bounds(fitted: FittedCourse, name: Hashable, values: NDArray, asked: str) -> None:
    floor, ceiling = fitted.columns.bounds[:, fitted.columns.markers.index(name)]
    outside = values[(values < floor) | (values > ceiling)]
    if len(outside):
        raise ValueError(
            f"{asked} {outside[0]:g}, but {name!r} has the bounds ({floor:g}, {ceiling:g}). Give a value "
            "within them, in the marker's unit."
        )
