"""A course is learned roughly from a sample of the cohort, and then from all of it.

The sample also decides whether there is a group of stable people, who have entered the course and hardly move
on. Without it they would be taken to be far from onset. But where there is no such group, allowing for one puts
a few people in it by chance. So the course is learned both ways, and the group stays on clear evidence.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.em import Chunk, Fit, prepare, run_em
from skadprog._numerics.course.model import Course
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

SAMPLE, FEWEST_ILL = 400, 50  # subjects in the sample, and onsets among them: at least
ROUGH_TOL = 3e-3  # enough to tell a gain that matters
STABLE_TERMS = 3  # the group's share, and the mean and SD of its starts


@dataclass(frozen=True)
class Learned:
    fit: Fit
    shifted: Course  # without a stable group, so that its effects on onset hold for everyone
    chunks: list[Chunk]


def learn(
    course: Course, records: Records, onsets: Onsets, tol: float, max_iter: int, workers: Workers
) -> Learned:
    chunks = prepare(course, records, onsets)
    sample = _sample(onsets)
    few = (
        chunks
        if len(sample) == len(records.counts)
        else prepare(course, records.take(sample), onsets.take(sample), 1)
    )

    def roughly(start: Course) -> Fit:
        return run_em(start, few, max(tol, ROUGH_TOL), max_iter, workers)

    def fully(rough: Fit, tol: float) -> Fit:
        done = rough.n_iter - 1
        fit = run_em(rough.course, chunks, tol, max_iter - done, workers, rough.history)
        return replace(fit, n_iter=done + fit.n_iter)

    best = moving = roughly(course)
    if course.prior.layout.stable:
        moving = roughly(_without_stable(best.course))
        gain = (best.objective - moving.objective) * len(sample)
        best = best if gain > STABLE_TERMS * np.log(len(sample)) / 2 else moving  # Schwarz's criterion
    fit = fully(best, tol)
    apart = best is not moving and records.x.shape[1] > 0
    return Learned(fit, (fully(moving, 10 * tol) if apart else fit).course, chunks)


def _sample(onsets: Onsets) -> NDArray:
    """Every so many subjects, but not so few that onsets are rare among them."""
    ill = onsets.seen if onsets.seen.any() else onsets.healthy <= 0
    stride = max(min(len(ill) // SAMPLE, ill.sum() // FEWEST_ILL), 1)
    return np.sort(np.argsort(ill, kind="stable")[::stride])


def _without_stable(course: Course) -> Course:
    states = replace(course.states, rates=course.states.rates[1:])
    return replace(course, states=states, prior=course.prior.without_stable())
