"""What the regressions on a visit see of it, and what became of the visits before an event."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.events import within_follow_up
from skadprog._numerics.course.model import Course, Posterior
from skadprog._numerics.records import Records, newness

CORE, COVARIATE, MARKER, BENT = range(4)
N_RISING = 2  # the first features, progress and rate, which never lower the risk of onset
BEND = 0.5  # a score's slope may change within about so many SDs of the cohort's median


def visit_features(course: Course, records: Records, posterior: Posterior) -> NDArray:
    """(rows, features), each bounded and of about unit size."""
    timescale = course.dynamics.timescale
    progress, rate = course.warp(posterior.weights, records).T
    time = records.time / timescale
    core = [np.arcsinh(progress / timescale), np.log(rate), np.exp(-2 * time), np.log1p(np.minimum(time, 10))]
    subtypes = course.states.subtypes(posterior.weights)[:, 1:]
    noise = 2 * posterior.noise  # a bad day can be the start of the end, which the filter takes for noise
    return np.column_stack([*core, records.x.clip(-4, 4), subtypes, posterior.summary.clip(-4, 4), noise])


def feature_kinds(course: Course) -> NDArray:
    n_covariates = course.dynamics.n_covariates + course.states.n_subtypes - 1
    return np.repeat([CORE, COVARIATE, MARKER], [4, n_covariates, 2 * course.dynamics.coef.shape[1]])


@dataclass(frozen=True)
class Landmarks:
    """What the hazards see of each visit."""

    free: NDArray  # from `Threshold.free`
    clock: Clock
    features: NDArray
    grades: NDArray  # (rows, rated markers): the last that is known, or NaN
    newness: NDArray

    @classmethod
    def of(cls, course: Course, threshold: Threshold, records: Records, posterior: Posterior) -> "Landmarks":
        # A marker often matters more at its bad end: a kidney that is fair does as well as one that is good.
        bends = np.hypot(posterior.summary.clip(-4, 4), BEND)
        features = np.hstack([visit_features(course, records, posterior), bends])
        new = newness(records.time, course.dynamics.timescale)
        free = threshold.free(posterior.weights)
        return cls(free, course.clock(records), features, posterior.grades[..., 0], new)

    def readings(self, ahead: NDArray) -> NDArray:
        """(rows, ahead): of the disease's clock, if the covariates stay as they are."""
        return self.clock.readings[:, None] + np.outer(self.clock.speeds, ahead)

    @staticmethod
    def kinds(course: Course) -> NDArray:
        return np.append(feature_kinds(course), [BENT] * course.dynamics.coef.shape[1])


@dataclass(frozen=True)
class Exposure:
    """One entry for each visit before an event, and each fate that it may have had."""

    rows: NDArray
    duration: NDArray
    event: NDArray
    weight: NDArray
    subject: NDArray
    longest: float

    @classmethod
    def of(cls, course: Course, held: HeldOut) -> "Exposure":
        records, onsets, states = held.records, held.onsets, course.states
        end, event = onsets.ends()
        # Onset that was not seen lay before the visits, was missed during them, or is still to come.
        weights, followed = (
            held.posterior.weights[records.last[onsets.unseen]],
            onsets.followed[onsets.unseen],
        )
        during, later = (
            np.vecdot(weights, within_follow_up(states, followed)),
            np.vecdot(weights, states.free_until(followed)),
        )
        total, unseen = 1 - course.events.noticed * during + 1e-12, np.flatnonzero(onsets.unseen)
        when = np.clip(
            weights @ np.clip(-states.p0 / states.r, 0, followed.max(initial=0)), followed / 4, followed
        )
        subject = np.concatenate([np.arange(len(end)), unseen, unseen])
        end, event = (
            np.concatenate([end, followed, when]),
            np.concatenate([event, 0 * unseen, 0 * unseen + 1]),
        )
        weight = np.concatenate(
            [np.ones(len(onsets.time)), later / total, (1 - course.events.noticed) * during / total]
        )

        rows, fate = records.rows_of(subject), np.arange(len(subject)).repeat(records.counts[subject])
        duration = end[fate] - records.time[rows]
        at_risk = duration > 1e-9 * course.dynamics.timescale
        rows, fate = rows[at_risk], fate[at_risk]
        return cls(rows, duration[at_risk], event[fate], weight[fate], subject[fate], onsets.longest_horizon)
