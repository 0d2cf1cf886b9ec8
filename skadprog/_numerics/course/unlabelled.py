"""Where learning starts in a cohort with no onsets: a course that fits a guess at each visit's progress."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.events import Events
from skadprog._numerics.course.grid import STEP, Grid
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Layout, Prior
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.course.severity import severity
from skadprog._numerics.course.start import flat_dynamics, guessed
from skadprog._numerics.course.states import States
from skadprog._numerics.course.trends import Trends, possible_practice
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline

STAGES, SEGMENTS = 16, 7
TIMESCALE = 0.18  # of a course with no clock, which runs from 0 to 1
SUPPLE = 0.3  # of its smoothness: with stiffer curves, a second subtype would pay merely by bending them
# Of the grid where no reference is named. The median patient may then be healthy, and far from the others.
FINE_STEP = 0.12
BUMPS = 8  # in how the starts are spread; held to a normal shape, they would bend time to take it
COMPONENTS = 10  # of many markers: more than one course needs, since subtypes lie along them


class Frame(NamedTuple):
    """The scale of progress, and a guess at each row's place on it."""

    states: States
    spline: Spline
    prior: Prior
    progress: NDArray
    timescale: float


def start_without_onsets(records: Records, onsets: Onsets, markers: Markers, smoothness: float) -> Course:
    healthy = onsets.healthy > 0
    reference = healthy[records.subject]
    if healthy.any():
        markers = markers.straightened(records.values, records.values[reference])
    else:
        markers = markers.straightened_by_change(records.values, np.flatnonzero(records.time > 0), records.x)
    z = typical_scores(*markers.observe(records.values)).clip(-4, 4)
    first_test = Trends.of(records, z, possible_practice(records, markers.bounds)).first_test
    z -= np.outer(Repeats.of(records, ~np.isnan(z), 0.0).unpractised, first_test)
    index = severity(records, z, 1.0 - reference)
    timed = records.counts.max() > 1
    states, spline, prior, progress, timescale = (_in_time if timed else _in_ranks)(records, index, healthy)
    smoothness *= 1 if timed else SUPPLE
    guide = np.where(healthy.any(), ~reference, np.nan)[:, None]
    factors, dynamics = flat_dynamics(records, markers, guide, spline, timescale, smoothness, COMPONENTS)
    course = Course(states, prior, markers, factors, dynamics, Events())
    return guessed(course, records, np.where(reference, states.starts[0], progress), np.ones((len(z), 1)))


def _in_time(records: Records, index: NDArray, healthy: NDArray) -> Frame:
    """Progress starts as severity, divided by how fast that rises among the sicker half."""
    again = np.flatnonzero(records.counts > 1)
    first, last = records.first[again], records.last[again]
    middle, followed = index[first] + index[last], records.time[last]
    sicker = middle >= np.median(middle)
    slope = max((index[last] - index[first])[sicker].sum() / followed[sicker].sum(), 1e-100)
    # Much of the spread between people is their level, and no cohort tells of far more time than it spans.
    longest = np.quantile(followed, 0.9)
    unit = float(np.clip(index.std() / slope, longest / 3, 3 * longest))
    progress = (index - np.median(index[records.first])) / (index.std() + 1e-100) * unit

    timescale = unit / 2
    grid = Grid(
        -2.5 * unit - longest, 2.5 * unit, 0.0, 0.75 * unit, True, STEP if healthy.any() else FINE_STEP
    )
    entries = progress[records.first] / timescale
    layout = replace(grid.layout(timescale, onset=False), n_bumps=BUMPS)
    prior = Prior.around(layout, records.x[records.first], entries, ~healthy, healthy)
    return Frame(grid.states(0.0), grid.spline(5 * unit), prior, progress, timescale)


def _in_ranks(records: Records, index: NDArray, healthy: NDArray) -> Frame:
    """With no clock, any rising function of progress would do as well. So patients are spread evenly."""
    progress = (np.sort(index[~healthy]).searchsorted(index) + 0.5) / (~healthy).sum()
    states = States(np.append(0, (np.arange(STAGES) + 0.5) / STAGES), np.ones(1), 0.0)
    edges = ndtri(np.arange(STAGES) / STAGES).clip(-30)
    layout = Layout(edges, np.zeros(1), np.zeros(STAGES + 1, dtype=bool), stable=False)
    prior = Prior.around(layout, records.x, np.zeros(len(healthy)), ~healthy, healthy)
    prior.terms.log_scale[:] = 0
    prior = prior.holding("centre", "log_scale")
    return Frame(states, Spline(np.linspace(0, 1, SEGMENTS + 1)), prior, progress, TIMESCALE)
