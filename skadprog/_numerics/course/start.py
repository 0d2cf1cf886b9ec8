"""Where learning starts in a cohort with onsets: the grid and the curves, from the cohort's own time."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    COMPONENTS_WITH_ONSETS,
    CURVE_OVERHANG,
    FOLLOW_UPS_PER_SD,
    GRID_LEAD,
    GRID_OVERHANG,
    GUESS_IN_ERRORS,
    GUESS_MARGIN,
    LEAST_TIMESCALE_SHARE,
    LONG_FOLLOW_UP,
    LONGEST_LEAD,
    OUTLYING_SHARE,
    STRAIGHTENING_SEGMENTS,
    THRESHOLD_SD,
    TIMESCALE_IN_ONSET_SDS,
    WAITS_ON_GRID,
)
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.first_guess import flat_dynamics, guessed, limited_scores
from skadprog._numerics.course.grid import Grid
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.severity import severity, spans, travel_times
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.tolerances import TINY


def start_from_onsets(
    records: Records, onsets: Onsets, markers: Markers, affine: bool, smoothness: float
) -> Course:
    """Curves on which everyone has rate 1, and a grid from health to beyond the cohort's sickest."""
    progress = onsets.progress(records)
    markers = _straightened(markers, records, progress)

    # Someone whose onset is not dated still tells early from late.
    past_onset = np.where(records.time >= onsets.by[records.subject], 1.0, np.nan)
    past_onset[records.time <= onsets.after[records.subject]] = 0
    index = severity(records, limited_scores(*markers.observe(records.values)), past_onset)

    # The onsets of a short study all lie close together, however slow the disease is.
    span, by_onsets = _seen_around_onset(records, onsets)
    timescale = max(by_onsets, _timescale_of_markers(records, onsets, index))
    entry = _guessed_entry(records, onsets, index, timescale)

    seen_twice = bool(records.counts.max() > 1)  # rates cannot be learned otherwise
    undated_entries = entry[~onsets.seen & (onsets.after < 0)]
    grid = _grid(span, undated_entries, onsets.mean_wait, timescale, affine and seen_twice)
    states = grid.states(THRESHOLD_SD * timescale)
    spline = grid.spline(grid.last + CURVE_OVERHANG * timescale)
    prior = Prior.around(
        layout=grid.layout(timescale, onset=True),
        x=records.x[records.first],
        entries=entry.clip(grid.first, grid.last) / timescale,
        ill=onsets.ill,
        healthy=onsets.healthy > 0,
    )

    guides = np.column_stack([progress / timescale, past_onset])
    factors, dynamics = flat_dynamics(
        records, markers, guides, spline, timescale, smoothness, COMPONENTS_WITH_ONSETS
    )
    course = Course(states, prior, markers, factors, dynamics, Events(final=onsets.final))
    # From flat curves, people would at first seem fast, and learning could settle on that scale.
    one_subtype = np.ones((len(progress), 1))
    return guessed(course, records, entry[records.subject] + records.time, one_subtype)


def _straightened(markers: Markers, records: Records, progress: NDArray) -> Markers:
    """With the maps that suit the visits of known `progress` best."""
    dated = ~np.isnan(progress)
    spline = Spline.over(progress[dated], STRAIGHTENING_SEGMENTS)
    design = np.hstack([spline(progress[dated]), records.x[dated]])
    return markers.straightened(records.values, records.values[dated], design)


def _seen_around_onset(records: Records, onsets: Onsets) -> tuple[NDArray, float]:
    """The span of the converters' progress, and the timescale on which things happen around onset."""
    progress = onsets.progress(records)[onsets.seen[records.subject]]
    span = np.quantile(progress, [OUTLYING_SHARE, 1 - OUTLYING_SHARE])
    if span[1] > span[0]:
        progress = progress.clip(*span)
    spread = progress.std()
    # A long follow-up after onset widens the span, but does not slow the approach to it.
    timescale = TIMESCALE_IN_ONSET_SDS * onsets.time[onsets.seen].std()
    return span, float(np.clip(timescale, LEAST_TIMESCALE_SHARE * spread, spread))


def _timescale_of_markers(records: Records, onsets: Onsets, index: NDArray) -> float:
    """Half the time in which the `index` of severity rises by one SD among the ill, at the fastest."""
    ill = onsets.ill[records.counts > 1]
    if ill.sum() < 2:
        return 0.0
    _, rise, followed = (each[ill] for each in spans(records, index))
    pace = rise.sum() / followed.sum()
    error = np.linalg.norm(rise - pace * followed) / followed.sum()
    fastest = abs(pace) + GUESS_IN_ERRORS * error
    longest = FOLLOW_UPS_PER_SD.max() * np.quantile(followed, LONG_FOLLOW_UP)
    return float(min(index.std() / (fastest + TINY), longest) / 2)


def _guessed_entry(records: Records, onsets: Onsets, index: NDArray, timescale: float) -> NDArray:
    """Each subject's time since onset at their first visit: as dated, or else as their `index` suggests."""
    guess = travel_times(records, index)
    guess += np.nanmedian(onsets.progress(records) - guess)
    entry = guess[records.first]

    # Someone who was free of onset when last seen is taken to be a timescale from it at least.
    was_free = onsets.after >= 0
    entry = np.where(was_free, np.minimum(entry, -onsets.after - timescale), entry)
    return np.where(onsets.seen, -onsets.time, entry)


def _grid(span: NDArray, undated_entries: NDArray, wait: float, timescale: float, affine: bool) -> Grid:
    """Around the `span` of the converters' progress, and out to those whose onset lies beyond the study."""
    low, high = span
    lead = min(WAITS_ON_GRID * wait, LONGEST_LEAD * timescale)
    first = min(low - GRID_LEAD * timescale, -timescale, -lead)

    latest_dated = max(high, 0)
    latest_guessed = 0.0
    if len(undated_entries):
        latest_guessed = GUESS_MARGIN * np.quantile(undated_entries, 1 - OUTLYING_SHARE)
    least, most = GRID_OVERHANG
    last = latest_dated + np.clip(latest_guessed - latest_dated, least * timescale, most * timescale)
    return Grid(first, last, centre=np.clip(0, low, high), unit=timescale, affine=affine)
