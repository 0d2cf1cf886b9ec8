"""How and when each visit's follow-up ended, from any kind of `y`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._arguments import rounded_down
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.survival import longest_horizon
from skadprog._table.outcomes import read_outcome, time_from_onset
from skadprog._table.visits import Visits
from skadprog.progression._inputs import conversion_of, known_conversion


def check_follow_up(event: NDArray, duration: NDArray, horizon: float, since: str = "") -> None:
    if not len(event):
        raise ValueError(
            "No visit is known to be followed for some time before an event, so there is no risk to check. "
            "Give an outcome, or `converted` at repeated visits."
        )
    longest = longest_horizon(event, duration)
    if horizon > longest:
        prints_exactly = float(f"{longest:g}") == longest
        offer = longest if prints_exactly else rounded_down(longest, digits=4)
        raise ValueError(
            f"`horizon` is {horizon:g}, but the longest that this follow-up can show{since} is {offer:g}. "
            "Use a shorter horizon."
        )


def read_follow_up(visits: Visits, y: Any, converted: Any) -> tuple[NDArray, NDArray]:
    """The event and the duration of each row. The duration is NaN where they are unknown."""
    outcome = read_outcome(visits, y, "y")
    converted = conversion_of(y, converted)
    if converted is None:
        if outcome is None:
            raise ValueError(
                "A time from onset does not say for how long the others were free of it. Pass `converted`, "
                "or give `y` as the table of skadprog.cohort.label_onset or label_outcome."
            )
        return outcome
    progress = np.full(len(visits), np.nan) if outcome or y is None else time_from_onset(visits, y, "y")
    event, duration = _from_conversion(visits, converted, progress)
    if outcome is None:
        return event, duration
    given_event, given_duration = outcome
    has_outcome = np.isin(visits.subject, visits.subject[~np.isnan(given_duration)])
    return np.where(has_outcome, given_event, event), np.where(has_outcome, given_duration, duration)


def _from_conversion(visits: Visits, converted: Any, progress: NDArray) -> tuple[NDArray, NDArray]:
    states = known_conversion(visits, visits.look_up(converted, "converted"), progress)
    nothing = np.empty((len(visits), 0))
    rows = visits.order
    records = Records(nothing, nothing, visits.elapsed[rows], visits.counts)
    onsets = Onsets.of(records, progress[rows], states[rows])
    # An onset between two visits is dated midway. Without one, follow-up ends at the last visit free of it.
    latest = np.where(np.isinf(onsets.by), onsets.after, onsets.by)
    undated_end = (onsets.after + latest) / 2
    undated_end[np.isinf(undated_end)] = np.nan
    end = np.where(onsets.seen, onsets.time, undated_end)
    event = onsets.ill.astype(float)
    return event[visits.subject], end[visits.subject] - visits.elapsed
