"""What the regressions on a visit see of it, and what became of the visits before an event."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import (
    BEND_WIDTH,
    EARLIEST_MISSED_ONSET,
    LONGEST_FOLLOW_UP,
    NOISE_WEIGHT,
)
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.constants import LEAST_SHARE, ROUNDING, SCORE_LIMIT
from skadprog._numerics.course.events import within_follow_up
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior
from skadprog._numerics.records import Records, newness

CORE, COVARIATE, MARKER, BENT = range(4)  # the kinds of features, each with a penalty of its own
N_CORE = 4  # progress, rate, and two features of the time since the first visit
N_RISING = 2  # the first features, progress and rate, which never lower the risk of onset


def visit_features(course: Course, records: Records, posterior: Posterior) -> NDArray:
    """(rows, features), each bounded and of about unit size."""
    timescale = course.dynamics.timescale
    progress, rate = course.warp(posterior.weights, records).T
    time = records.time / timescale
    return np.column_stack(
        [
            np.arcsinh(progress / timescale),
            np.log(rate),
            np.exp(-2 * time),
            np.log1p(np.minimum(time, LONGEST_FOLLOW_UP)),
            records.x.clip(-SCORE_LIMIT, SCORE_LIMIT),
            course.states.subtypes(posterior.weights)[:, 1:],
            posterior.summary.clip(-SCORE_LIMIT, SCORE_LIMIT),
            # A bad day can be the start of the end, which the filter takes for noise.
            NOISE_WEIGHT * posterior.noise,
        ]
    )


def feature_kinds(course: Course) -> NDArray:
    """The kind of each of the `visit_features`. Subtypes count as covariates."""
    n_covariates = course.dynamics.n_covariates + course.states.n_subtypes - 1
    return np.repeat([CORE, COVARIATE, MARKER], [N_CORE, n_covariates, 2 * course.dynamics.n_scores])


def score_columns(kinds: NDArray) -> NDArray:
    """Where the filtered scores lie among features of these `kinds`. The scores' noise follows them."""
    scores, _noise = np.split(np.flatnonzero(kinds == MARKER), 2)
    return scores


@dataclass(frozen=True)
class Landmarks:
    """What the hazards see of each visit."""

    free: NDArray  # from `Threshold.free`
    clock: Clock
    features: NDArray
    grades: NDArray  # (rows, rated markers): the last that is known, or NaN
    newness: NDArray
    n_bends: int  # the last of the features

    @classmethod
    def of(cls, course: Course, threshold: Threshold, records: Records, posterior: Posterior) -> "Landmarks":
        # A marker often matters more at its bad end: a kidney that is fair does as well as one that is good.
        bends = np.hypot(posterior.summary.clip(-SCORE_LIMIT, SCORE_LIMIT), BEND_WIDTH)
        return cls(
            free=threshold.free(posterior.weights),
            clock=course.clock(records),
            features=np.hstack([visit_features(course, records, posterior), bends]),
            grades=posterior.grades[..., 0],
            newness=newness(records.time, course.dynamics.timescale),
            n_bends=bends.shape[1],
        )

    @property
    def unbent(self) -> NDArray:
        """The `visit_features`."""
        return self.features[:, : -self.n_bends]

    def readings(self, ahead: NDArray) -> NDArray:
        """(rows, ahead): of the disease's clock, if the covariates stay as they are."""
        return self.clock.readings[:, None] + np.outer(self.clock.speeds, ahead)

    @staticmethod
    def kinds(course: Course) -> NDArray:
        return np.append(feature_kinds(course), [BENT] * course.dynamics.n_scores)


@dataclass(frozen=True)
class Exposure:
    """One entry for each visit before an event, and each fate that its subject may have had."""

    rows: NDArray
    duration: NDArray
    event: NDArray
    weight: NDArray  # the chance of that fate
    subject: NDArray
    longest: float  # the longest horizon that the cohort supports

    @classmethod
    def of(cls, course: Course, held: HeldOut) -> "Exposure":
        records = held.records
        onsets = held.onsets
        known_end, known_event = onsets.ends()
        n_subjects = len(known_end)

        # Someone whose onset was not seen has two more fates: it is still to come, or it was missed.
        unseen = np.flatnonzero(onsets.unseen)
        followed = onsets.followed[unseen]
        weights = held.posterior.weights[records.last[unseen]]
        to_come, missed, missed_at = _unseen_onsets(course, weights, followed)

        subject = np.concatenate([np.arange(n_subjects), unseen, unseen])
        end = np.concatenate([known_end, followed, missed_at])
        event = np.concatenate([known_event, np.zeros_like(unseen), np.ones_like(unseen)])
        weight = np.concatenate([np.ones(n_subjects), to_come, missed])

        rows = records.rows_of(subject)
        fate = np.arange(len(subject)).repeat(records.counts[subject])
        duration = end[fate] - records.time[rows]
        at_risk = duration > ROUNDING * course.dynamics.timescale
        fate = fate[at_risk]
        return cls(
            rows=rows[at_risk],
            duration=duration[at_risk],
            event=event[fate],
            weight=weight[fate],
            subject=subject[fate],
            longest=onsets.longest_horizon,
        )


def _unseen_onsets(course: Course, weights: NDArray, followed: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The chance that each such onset is still to come; the chance that it was missed; and when, if so.

    The remaining chance is that it lay before the first visit.
    """
    states = course.states
    noticed = course.events.noticed
    during = np.vecdot(weights, within_follow_up(states, followed))
    later = np.vecdot(weights, states.free_until(followed))
    not_seen = 1 - noticed * during + LEAST_SHARE

    onset_in_state = np.clip(-states.p0 / states.r, 0, followed.max(initial=0))
    when = np.clip(weights @ onset_in_state, EARLIEST_MISSED_ONSET * followed, followed)
    return later / not_seen, (1 - noticed) * during / not_seen, when
