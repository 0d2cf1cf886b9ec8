"""How and when each visit's follow-up ended, from any kind of `y`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    if horizon > (longest := longest_horizon(event, duration)):
        # Rounded down, so that the horizon on offer is accepted.
        unit = 10 ** (np.floor(np.log10(longest or 1)) - 3)
        offer = longest if float(f"{longest:g}") == longest else np.floor(longest / unit) * unit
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
    states = known_conversion(visits, visits.look_up(converted, "converted"), progress)
    nothing = np.empty((len(visits), 0))
    rows = visits.order
    records = Records(nothing, nothing, visits.elapsed[rows], visits.counts)
    onsets = Onsets.of(records, progress[rows], states[rows])
    # An onset between two visits is dated midway. Without one, follow-up ends at the last visit free of it.
    midway = (onsets.after + np.where(np.isinf(onsets.by), onsets.after, onsets.by)) / 2
    end = np.where(onsets.seen, onsets.time, np.where(np.isinf(midway), np.nan, midway))
    event = 1.0 * (onsets.seen | np.isfinite(onsets.by))[visits.subject]
    duration = end[visits.subject] - visits.elapsed
    if outcome is None:
        return event, duration
    given = np.isin(visits.subject, visits.subject[~np.isnan(outcome[1])])
    return np.where(given, outcome[0], event), np.where(given, outcome[1], duration)
