"""The steps of `fit` and `adapt` that the stager and the mixture share."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skadprog._arguments import MOST_SHOWN, seeds_from
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.adapt import adapt_course
from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.fitting import MOST_SUBTYPES, Settings, fit_course
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.runner import Runner
from skadprog._numerics.scales import varies
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.columns import Columns
from skadprog._table.visits import Visits
from skadprog.progression._fitted import FittedCourse, FollowUp

MOST_MARKERS = 2000  # the course holds matrices of markers by markers


class Learner(Protocol):
    """The arguments that both estimators have."""

    n_subtypes: int | str
    n_init: int
    max_iter: int
    tol: float
    random_state: Any


def fixed_subtypes(learner: Learner) -> int | None:
    """Their number, or None if `fit` is to count them."""
    if not isinstance(learner.n_subtypes, str):
        return check_scalar(learner.n_subtypes, "n_subtypes", Integral, min_val=1, max_val=MOST_SUBTYPES)
    if learner.n_subtypes != "auto":
        raise ValueError(f'`n_subtypes` must be a whole number or "auto"; got {learner.n_subtypes!r}.')
    return None


def check_learning(learner: Learner, visits: Visits) -> None:
    fixed_subtypes(learner)
    check_scalar(learner.n_init, "n_init", Integral, min_val=1)
    check_scalar(learner.max_iter, "max_iter", Integral, min_val=1)
    check_scalar(learner.tol, "tol", Real, min_val=0)
    if len(visits.columns) > MOST_MARKERS:
        raise ValueError(
            f"X has {len(visits.columns)} columns, and staging takes at most {MOST_MARKERS}. Keep the "
            "best by QuantileProgressionModel.discriminability_, or average them into regions."
        )


def learn_course(
    learner: Learner,
    columns: Columns,
    records: Records,
    onsets: Onsets,
    workers: Workers,
    smoothness: float,
    affine: bool = True,
) -> tuple[FittedCourse, Fit]:
    least, most = records.extremes()
    runner = Runner(varies(least, most), least)
    if not runner.modelled.any():
        raise ValueError(
            f"None of the markers {columns.markers[:MOST_SHOWN]} varies. Add a marker that does."
        )
    records = runner.narrow(records).spaced()
    graded = np.array([name in columns.grades for name in columns.markers])
    modelled = runner.modelled
    markers = Markers.learn(records.thinned().values, columns.bounds[:, modelled], graded[modelled])
    seeds = seeds_from(learner.random_state, learner.n_init + 1)
    settings = Settings(fixed_subtypes(learner), affine, smoothness, learner.tol, learner.max_iter, seeds)
    engine, findings, fit = fit_course(records, onsets, markers, settings, workers)
    _warn_unless_converged(fit)
    _warn_unless_distinct(findings.blurred)
    follow_up = FollowUp.of(records, onsets)
    return FittedCourse(columns, runner, records.covariate_pace(), engine, findings, follow_up), fit


@one_thread()
def adapt_to(
    learner: Learner, fitted: FittedCourse, records: Records, onsets: Onsets, labelled: bool, workers: Workers
) -> FittedCourse:
    """If the records are `labelled`, even those with no event tell of the hazards."""
    records = fitted.runner.narrow(records).spaced()
    onsets = replace(onsets, unseen=onsets.unseen & labelled)
    fit = adapt_course(fitted.joint.course, records, onsets, learner.tol, learner.max_iter, workers)
    _warn_unless_converged(fit)
    engine = replace(fitted.joint, course=fit.course)
    mix = fit.course.prior.weights(records.x[records.first]).mean(axis=0)
    findings = replace(fitted.found, shares=fit.course.states.subtypes(mix))

    old = fitted.follow_up
    new = FollowUp.of(records, onsets)
    _, events = onsets.ends()
    tells_of_hazards = (events > 0).any() or (labelled and new.longest > 0)
    if not (isinstance(engine, Stager) and tells_of_hazards):
        return replace(fitted, engine=engine, findings=findings)
    trusted = old.gives_risks and old.longest > 0
    stager = engine.adapted(HeldOut.of(fit, records, onsets, workers), trusted)
    if trusted:
        new = replace(new, longest=max(old.longest, float(stager.hazards.edges[-1])))
    if stager.onset_times is engine.onset_times:
        new = replace(new, midway=old.midway)
    return replace(fitted, engine=stager, findings=findings, follow_up=new)


def _warn_unless_converged(fit: Fit) -> None:
    if not fit.converged:
        message = (
            f"The course of the disease did not converge in {fit.n_iter} rounds. Raise `max_iter` or `tol`."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _warn_unless_distinct(blurred: list[list[int]]) -> None:
    if blurred:
        pairs = "; ".join(f"{first} and {second}" for first, second in blurred)
        message = (
            f"These subtypes are not distinct: {pairs}. The cohort shows no gap between them, so they may be "
            'parts of one continuum, and not kinds of the disease. Use n_subtypes="auto".'
        )
        warnings.warn(message, UserWarning, stacklevel=2)
