"""Expectation and maximisation. Each round's step is lengthened by what earlier rounds showed."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    PARAMETER_DECIMALS,
    PLAIN_ROUNDS,
    REMEMBERED_STEPS,
    ROUNDS_PER_INFORMATION,
    SHORTEST_RETREAT,
    SMALL_GAINS_TO_STOP,
    SUBJECTS_PER_PARAMETER,
)
from skadprog._numerics.course.expectation import Chunk, Sums, expect, prepare
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.part import Part, Slope, joined
from skadprog._numerics.course.quasi_newton import History, Secant, direction
from skadprog._numerics.course.resolution import coarse
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

PARTS = ("prior", "dynamics", "events")  # the markers' maps are fixed beforehand


@dataclass(frozen=True)
class Fit:
    course: Course
    folds: list[Sums]  # at `course`
    n_subjects: int
    objective: float  # the penalised log-likelihood per subject
    n_iter: int
    converged: bool
    history: History = ()

    @property
    def sums(self) -> Sums:
        return reduce(Sums.plus, self.folds)

    def informed_by(self, earlier: "Fit") -> "Fit":
        """With its information on the curves, which changes slowly and only guides the steps."""
        folds = []
        for sums, before in zip(self.folds, earlier.folds, strict=True):
            gradient, _, moments = sums.dynamics
            _, information, _ = before.dynamics
            folds.append(replace(sums, dynamics=(gradient, information, moments)))
        return replace(self, folds=folds)

    def without(self, fold: int) -> tuple[Course, Course]:
        """The model one step away from a fold's subjects: by EM's step, and by the longer one of L-BFGS.

        The second forgets more of them, above all of a rare marker. The first keeps the scale of progress.
        """
        if len(self.folds) < 2:
            return self.course, self.course
        slope = _slope(self.course, self.sums.plus(self.folds[fold], -1))
        n_others = self.n_subjects * (1 - 1 / len(self.folds))
        near, _ = _moved(self.course, slope.step)
        far, _ = _moved(self.course, direction(slope, self.history, n_others))
        return near, far


def run_em(
    course: Course, chunks: list[Chunk], tol: float, max_iter: int, workers: Workers, history: History = ()
) -> Fit:
    """Climb until several rounds in a row gain less than `tol` per subject.

    The `history` of an earlier climb to this course spares the plain rounds.
    """
    n_plain = 0 if history else PLAIN_ROUNDS
    chunks = [chunk.on_grid_of(course) for chunk in chunks]
    fit = _evaluate(course, chunks, 1, workers)
    slope = _slope(course, fit.sums)
    small_gain = tol * fit.n_subjects
    if course.states.n_subtypes == 1:  # subtypes part along flat ridges, where small gains add up
        small_gain = max(small_gain, tol * SUBJECTS_PER_PARAMETER * len(slope.gradient))
    n_small_gains = 0
    n_iter = 1
    retreat = None
    while n_small_gains < SMALL_GAINS_TO_STOP and n_iter < max_iter:
        n_iter += 1
        planned = direction(slope, history, fit.n_subjects) if retreat is None else retreat
        retreat = None
        trial, step = _moved(fit.course, planned)
        informed = n_iter <= n_plain or n_iter % ROUNDS_PER_INFORMATION == 0
        tried = _evaluate(trial, chunks, n_iter, workers, informed)
        if not informed:
            tried = tried.informed_by(fit)
        reached = _slope(trial, tried.sums)
        if n_iter > n_plain:
            # The gain is read from the slopes at both ends of the step. They are smoother than the
            # objective, in which a dropped state or a clipped value makes small jumps.
            rise_before = slope.gradient @ step
            rise_after = reached.gradient @ step
            gain = (rise_before + rise_after) / 2
            n_small_gains = n_small_gains + 1 if abs(gain) < small_gain else 0
            if rise_before > 0 and gain < 0:  # the step went too far
                retreat = step * max(rise_before / (rise_before - rise_after), SHORTEST_RETREAT)
                continue
            if rise_before <= 0 and history:  # a constraint bent it downhill
                history = ()
                continue
            fall = (slope.gradient - reached.gradient) / fit.n_subjects
            history = (*history[-REMEMBERED_STEPS:], Secant(step, fall))
        fit = tried
        slope = reached
    return replace(fit, n_iter=n_iter, converged=n_small_gains == SMALL_GAINS_TO_STOP, history=history)


def sketch(
    course: Course, chunks: list[Chunk], tol: float, max_iter: int, workers: Workers, history: History = ()
) -> Fit:
    """As `run_em`, but subtypes with rates have so many states that they get a coarse grid, and its sums."""
    n_subtypes, n_rates, _ = course.states.shape
    if n_subtypes == 1 or n_rates == 1:
        return run_em(course, chunks, tol, max_iter, workers, history)
    fit = run_em(coarse(course), chunks, tol, max_iter, workers, history)
    prior = replace(fit.course.prior, layout=course.prior.layout)
    return replace(fit, course=replace(fit.course, states=course.states, prior=prior))


def refit(course: Course, records: Records, onsets: Onsets, workers: Workers) -> Fit:
    """Each fold's sums, for a course that is learned already."""
    return _evaluate(course, prepare(course, records, onsets), 1, workers)


def _evaluate(
    course: Course, chunks: list[Chunk], n_iter: int, workers: Workers, informed: bool = True
) -> Fit:
    tasks = ((course, chunk, informed) for chunk in chunks)
    folds: dict[int, Sums] = {}
    for chunk, sums in zip(chunks, workers.map(expect, tasks, len(chunks), f"Round {n_iter}"), strict=True):
        folds[chunk.fold] = folds[chunk.fold].plus(sums) if chunk.fold in folds else sums
    loglik = sum(sums.loglik for sums in folds.values())
    penalty = sum(part.penalty() for part in _parts(course))
    n_subjects = sum(len(chunk.records.counts) for chunk in chunks)
    return Fit(course, list(folds.values()), n_subjects, (loglik - penalty) / n_subjects, n_iter, False)


def _parts(course: Course) -> list[Part]:
    return [getattr(course, name) for name in PARTS]


def _slope(course: Course, sums: Sums) -> Slope:
    return joined([getattr(course, name).slope(*getattr(sums, name)) for name in PARTS])


def _moved(course: Course, step: NDArray) -> tuple[Course, NDArray]:
    """The model after as much of the step as is safe and allowed, and the step that it took."""
    parts = _parts(course)
    ends = np.cumsum([len(part.parameters) for part in parts])[:-1]
    steps = np.split(step, ends)
    excess = max(1, *(part.limit(own) for part, own in zip(parts, steps, strict=True)))
    moved = [
        part.at(np.round(part.parameters + own / excess, PARAMETER_DECIMALS))
        for part, own in zip(parts, steps, strict=True)
    ]
    taken = np.concatenate([new.parameters - old.parameters for new, old in zip(moved, parts, strict=True)])
    return replace(course, **dict(zip(PARTS, moved, strict=True))), taken  # type: ignore[arg-type]
