"""Learning when onset comes, from held-out answers. It needs none of the forecasts' calibration."""

from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import Exposure, Landmarks, feature_kinds
from skadprog._numerics.calibration.onset_times import OnsetTimes
from skadprog._numerics.calibration.own_onset import OwnOnset
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.model import Course


def learn_timing(course: Course, held: HeldOut) -> tuple[Hazards, OnsetTimes]:
    hazards = learn_hazards(course, held)
    return hazards, learn_onset_times(course, hazards, held)


def learn_hazards(course: Course, held: HeldOut, earlier: Hazards | None = None) -> Hazards:
    """Anew, or by adapting the `earlier` ones."""
    threshold = earlier.threshold if earlier else Threshold(course.states, course.dynamics.timescale)
    visits = Landmarks.of(course, threshold, held.records, held.posterior)
    exposure = Exposure.of(course, held)
    kinds = Landmarks.kinds(course)
    if earlier:
        return earlier.adapted(visits, exposure, kinds)
    return Hazards.usual(threshold, exposure, len(kinds)).learned(visits, exposure, kinds)


def learn_onset_times(course: Course, hazards: Hazards, held: HeldOut) -> OnsetTimes:
    """From the visits of those whose onset was seen."""
    records = held.records
    start = OnsetTimes.around(held.onsets, hazards.threshold.timescale)
    own = OwnOnset.of(course, hazards, records, held.posterior)
    outlook = own.outlook(start.edges, course.states.onset_between(start.edges))
    cohort = outlook.masses[records.first].mean(axis=0)
    rows = held.onsets.seen[records.subject]
    subject = records.subject[rows]
    onset = held.onsets.time[subject]
    return start.learn(cohort, outlook.take(rows), onset, subject, feature_kinds(course))
