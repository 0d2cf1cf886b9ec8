"""The one routine that fits a course, with onsets or without."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.backtest import Backtest
from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.calibration.timing import learn_timing
from skadprog._numerics.course.constants import EFFECTS_TOL, MOST_SUBTYPES, NOISE_MEMORY, SEEN_PROGRESS
from skadprog._numerics.course.counting import Candidate, most_subtypes
from skadprog._numerics.course.effects import Estimates, course_effects, decide_who_progresses, marker_effects
from skadprog._numerics.course.em import Fit, refit
from skadprog._numerics.course.information import Information
from skadprog._numerics.course.learning import Learning
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.other_curves import rough_curves, smooth_curves
from skadprog._numerics.course.start import start_from_onsets
from skadprog._numerics.course.subtypes import find_subtypes
from skadprog._numerics.course.unlabelled import start_without_onsets
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers


@dataclass(frozen=True)
class Settings:
    n_subtypes: int | None  # None to count them
    affine: bool
    smoothness: float
    tol: float
    max_iter: int
    seeds: NDArray  # of the curves' draws, then of each start of the subtypes


@dataclass(frozen=True)
class Findings:
    """What the course says of the disease. Models saved by earlier releases lack the parts that are None."""

    shares: NDArray  # of the subtypes among the patients, falling
    progress_range: tuple[float, float]  # where nearly all visits lay
    draws: NDArray | None  # of the curves' coefficients
    effects: Estimates | None
    shifts: Estimates | None
    blurred: list[list[int]] = field(default_factory=list)  # the pairs of subtypes that are not distinct
    rough_draws: NDArray | None = None  # as `draws`, with twice the knots
    backtest: Backtest | None = None


def fit_course(
    records: Records, onsets: Onsets, markers: Markers, settings: Settings, workers: Workers
) -> tuple[Calibrated, Findings, Fit]:
    """With onsets, the calibrated course is a `Stager`."""
    dated = bool(onsets.seen.any())
    chosen, blurred = _learned(records, onsets, markers, settings, workers)
    course = replace(_on_users_scale(chosen.fit, dated), memory=NOISE_MEMORY * records.spacing)
    fit = replace(chosen.fit, course=course)
    held = HeldOut.of(fit, records, onsets, workers)

    low, high = 0.0, 1.0  # of ranks
    if dated or records.time.any():
        progress = course.warp(held.posterior.weights, held.records)[:, 0]
        low, high = np.quantile(progress, SEEN_PROGRESS).tolist()
        if not dated and not (onsets.healthy > 0).any():
            course = replace(course, health=course.origin + low * course.pace)

    rng = np.random.default_rng(settings.seeds[0])
    draws = smooth_curves(chosen.information, rng)
    timing, (calibrated, backtest), rough_draws = workers.together(
        lambda: learn_timing(course, held) if dated else None,
        lambda: _calibrated(course, held),
        lambda: rough_curves(course, chosen.learning.chunks, rng),
    )
    engine = calibrated
    if timing:
        hazards, onset_times = timing
        engine = Stager(**vars(calibrated), onset_times=onset_times, hazards=hazards)

    patients, _ = fit.sums.weights
    findings = Findings(
        shares=course.states.subtypes(patients) / patients.sum(),
        progress_range=(low, high),
        draws=draws,
        rough_draws=rough_draws,
        effects=course_effects(_information_on_effects(chosen, settings.tol), records, onsets),
        shifts=marker_effects(chosen.information, records.thinned()),
        blurred=blurred,
        backtest=backtest,
    )
    return engine, findings, fit


def _learned(
    records: Records, onsets: Onsets, markers: Markers, settings: Settings, workers: Workers
) -> tuple[Candidate, list[list[int]]]:
    """The course, with its commonest subtype first; and the pairs of subtypes that are not distinct."""
    start = _start(records.thinned(), onsets, markers, settings)
    learn = cache(partial(_candidate, start, records, onsets, settings, workers))
    if settings.n_subtypes is None:
        n_patients = (onsets.healthy <= 0).sum()
        chosen = most_subtypes(learn, min(MOST_SUBTYPES, n_patients))
    else:
        chosen = learn(settings.n_subtypes)

    patients, _ = chosen.fit.sums.weights
    order = np.argsort(-chosen.fit.course.states.subtypes(patients), kind="stable")
    new_number = np.argsort(order)
    blurred = [sorted(new_number[list(pair)].tolist()) for pair in chosen.blurred_pairs(learn)]
    return _reordered(chosen, order, workers), sorted(blurred)


def _start(records: Records, onsets: Onsets, markers: Markers, settings: Settings) -> Course:
    if onsets.seen.any():
        course = start_from_onsets(records, onsets, markers, settings.affine, settings.smoothness)
    else:
        course = start_without_onsets(records, onsets, markers, settings.smoothness)
    return _driven(course, records, onsets) if len(course.states.rates) > 1 else course


def _calibrated(course: Course, held: HeldOut) -> tuple[Calibrated, Backtest | None]:
    calibrated = Calibrated.learn(course, held)
    return calibrated, Backtest.learn(calibrated, held)


def _information_on_effects(chosen: Candidate, tol: float) -> Information:
    """If the covariates decide who is stable, no shift among the others is true of everyone.

    The effects then come from a second course, in which the stable count as far from onset.
    """
    if not decide_who_progresses(chosen.information):
        return chosen.information
    learning = chosen.learning
    moving = learning.finish(learning.moving, max(tol, EFFECTS_TOL))
    return Information.of(moving.course, learning.chunks, learning.workers)


def _driven(course: Course, records: Records, onsets: Onsets) -> Course:
    """With a clock that every covariate drives, but those that move with the calendar.

    The scale of progress is then pinned at the covariates that the ill had over their follow-up. Learning
    could otherwise stretch it, and so get a finer grid, through a faster clock.
    """
    drives = records.covariate_pace() == 0
    ill = onsets.ill if onsets.seen.any() else onsets.healthy <= 0
    change = records.x - records.x[records.first[records.subject]]
    pinned = course.prior.pinned_x + drives * change[ill[records.subject]].mean(axis=0)
    driving = tuple(np.flatnonzero(drives).tolist())
    return replace(course, prior=replace(course.prior, pinned_x=pinned), driving=driving)


def _candidate(
    course: Course, records: Records, onsets: Onsets, settings: Settings, workers: Workers, n_subtypes: int
) -> Candidate:
    if n_subtypes > 1:
        course = find_subtypes(course, records.thinned(), onsets, n_subtypes, settings.seeds[1:], workers)
    learning = Learning.begin(course, records, onsets, settings.tol, settings.max_iter, workers)
    fit = learning.finish(learning.best, settings.tol)
    folds = refit(fit.course, records, onsets, workers).folds
    return Candidate(learning, replace(fit, folds=folds), records, onsets)


def _reordered(candidate: Candidate, order: NDArray, workers: Workers) -> Candidate:
    """With the subtypes in this order."""
    if (np.diff(order) > 0).all():
        return candidate
    course = candidate.fit.course
    coef = course.prior.terms.subtypes.reshape(-1, len(order))[:, order]
    dynamics = course.dynamics.with_curves(course.dynamics.curve_coef[order])
    course = replace(course, prior=course.prior.with_subtypes(coef), dynamics=dynamics)
    folds = refit(course, candidate.records, candidate.onsets, workers).folds
    return replace(candidate, fit=replace(candidate.fit, course=course, folds=folds, history=()))


def _on_users_scale(fit: Fit, dated: bool) -> Course:
    """Converters average rate 1. Without onsets, patients do, and the median one entered at progress 0."""
    course = fit.course
    patients, converters = fit.sums.weights
    if dated:
        return replace(course, pace=float(np.average(course.states.r, weights=converters)))
    if len(course.states.rates) == 1:
        return course
    pace = np.average(course.states.r, weights=patients * course.shows_rate)
    return replace(course, origin=course.states.median_start(patients), pace=float(pace))
