"""Where learning starts in a cohort with no onsets: a course that fits a guess at each visit's progress."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skadprog._numerics.course.constants import (
    COMPONENTS_WITHOUT_ONSETS,
    ENTRY_BUMPS,
    FOLLOW_UPS_PER_SD,
    GRID_CORE,
    GRID_REACH,
    LONG_FOLLOW_UP,
    NO_REFERENCE_SPACING,
    RANK_SEGMENTS,
    RANK_SMOOTHNESS,
    RANK_STAGES,
    RANK_TIMESCALE,
    START_SPACING,
)
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.first_guess import flat_dynamics, guessed, limited_scores
from skadprog._numerics.course.grid import Grid, Layout
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.course.severity import severity, shared_variance, spans, without_shared_level
from skadprog._numerics.course.states import States
from skadprog._numerics.course.trends import Trends, possible_practice
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.tolerances import TINY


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
        guide = np.where(reference, 0.0, 1.0)
    else:
        markers = markers.straightened_by_change(records.values, np.flatnonzero(records.time > 0), records.x)
        guide = np.full(len(reference), np.nan)

    z = without_shared_level(records, _without_practice(records, markers), guide)
    index = severity(records, z, guide)
    if records.counts.max() > 1:
        frame = _in_time(records, index, shared_variance(records, z, guide), healthy)
    else:
        frame = _in_ranks(records, index, healthy)
        smoothness *= RANK_SMOOTHNESS

    factors, dynamics = flat_dynamics(
        records, markers, guide[:, None], frame.spline, frame.timescale, smoothness, COMPONENTS_WITHOUT_ONSETS
    )
    course = Course(frame.states, frame.prior, markers, factors, dynamics, Events())
    progress = np.where(reference, frame.states.starts[0], frame.progress)
    one_subtype = np.ones((len(progress), 1))
    return guessed(course, records, progress, one_subtype)


def _without_practice(records: Records, markers: Markers) -> NDArray:
    """The scores, as they would be if first tests were like later ones."""
    z = limited_scores(*markers.observe(records.values))
    trends = Trends.of(records, z, possible_practice(records, markers.bounds))
    repeats = Repeats.of(records, ~np.isnan(z), memory=0.0)
    return z - np.outer(repeats.unpractised, trends.first_test)


def _in_time(records: Records, index: NDArray, shared: float, healthy: NDArray) -> Frame:
    """Progress starts as the `index` of severity, divided by how fast that rises among the sicker half.

    Only the `shared` part of its variance is taken for the disease. Along straight curves, a person's own
    level looks just like progress, so learning could not mend this.
    """
    middle, rise, followed = spans(records, index)
    sicker = middle >= np.median(middle)
    pace = max(rise[sicker].sum() / followed[sicker].sum(), TINY)

    follow_up = np.quantile(followed, LONG_FOLLOW_UP)
    disease_sd = np.sqrt(shared) * index.std()
    unit = float(np.clip(disease_sd / pace, *(FOLLOW_UPS_PER_SD * follow_up)))
    timescale = unit / 2
    progress = (index - np.median(index[records.first])) / (index.std() + TINY) * unit

    grid = Grid(
        first=-GRID_REACH * unit - follow_up,
        last=GRID_REACH * unit,
        centre=0.0,
        unit=GRID_CORE * unit,
        affine=True,
        spacing=START_SPACING if healthy.any() else NO_REFERENCE_SPACING,
    )
    layout = replace(grid.layout(timescale, onset=False), n_bumps=ENTRY_BUMPS)
    entries = progress[records.first] / timescale
    prior = Prior.around(layout, records.x[records.first], entries, ~healthy, healthy)
    return Frame(grid.states(blur=0.0), grid.spline(end=2 * grid.last), prior, progress, timescale)


def _in_ranks(records: Records, index: NDArray, healthy: NDArray) -> Frame:
    """With no clock, any rising function of progress would do as well. So patients are spread evenly."""
    patients = np.sort(index[~healthy])
    progress = (patients.searchsorted(index) + 0.5) / len(patients)
    stages = (np.arange(RANK_STAGES) + 0.5) / RANK_STAGES
    states = States(starts=np.append(0, stages), rates=np.ones(1), blur=0.0)

    # A standard normal gives each stage the same share, and none to the start of the healthy before them.
    edges = ndtri(np.arange(RANK_STAGES) / RANK_STAGES)
    edges[0] = -30  # as good as −∞, which has no derivative
    layout = Layout(edges, log_rates=np.zeros(1), past=np.zeros(RANK_STAGES + 1, dtype=bool), stable=False)
    prior = Prior.around(layout, records.x, np.zeros(len(healthy)), ~healthy, healthy)
    standard = prior.terms._replace(log_scale=np.zeros(1))
    prior = prior.at(np.concatenate(standard)).holding("centre", "log_scale")

    spline = Spline(np.linspace(0, 1, RANK_SEGMENTS + 1))
    return Frame(states, spline, prior, progress, RANK_TIMESCALE)
