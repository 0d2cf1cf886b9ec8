"""A course is learned roughly from a sample of the cohort, and then from all of it.

The sample also decides whether there is a group of stable people, who have entered the course and hardly move
on. Without it they would be taken to be far from onset. But where there is no such group, allowing for one
puts a few people in it by chance. So the course is learned both ways, and the group stays on clear evidence.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    FEWEST_RATES,
    FEWEST_STABLE,
    ROUGH_SAMPLE,
    ROUGH_SAMPLE_ILL,
    ROUGH_TOL,
    SHARP_RATE_SHARE,
)
from skadprog._numerics.course.em import Fit, run_em, sketch
from skadprog._numerics.course.expectation import Chunk, prepare, smooth
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.resolution import with_more_rates
from skadprog._numerics.course.turns import with_turns
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

STABLE_TERMS = 3  # the group's share, and the mean and SD of its starts


@dataclass(frozen=True)
class Learning:
    """Rough fits, from which any is carried on to the whole cohort."""

    best: Fit
    moving: Fit  # without a stable group
    chunks: list[Chunk]
    max_iter: int
    workers: Workers

    @classmethod
    def begin(
        cls, course: Course, records: Records, onsets: Onsets, tol: float, max_iter: int, workers: Workers
    ) -> "Learning":
        chunks = prepare(course, records, onsets, 1)
        sample = _sample(onsets)
        few = chunks
        if len(sample) < len(records.counts):
            few = prepare(course, records.take(sample), onsets.take(sample), 1)
        roughly = partial(sketch, chunks=few, tol=max(tol, ROUGH_TOL), max_iter=max_iter, workers=workers)
        best = roughly(course)

        gradient, information, _ = best.sums.dynamics
        freed = replace(best.course, dynamics=with_turns(best.course.dynamics, gradient, information))
        if _rates_are_coarse(best.course, few[0]):
            best = roughly(with_more_rates(freed))
        elif freed.dynamics.turning != course.dynamics.turning:
            best = roughly(freed)

        if not course.prior.has_stable:
            return cls(best, best, chunks, max_iter, workers)
        moving = roughly(_without_stable(best.course))
        return cls(
            best if _stable_group_is_clear(best, moving) else moving, moving, chunks, max_iter, workers
        )

    def finish(self, rough: Fit, tol: float) -> Fit:
        done = rough.n_iter - 1
        fit = run_em(rough.course, self.chunks, tol, self.max_iter - done, self.workers, rough.history)
        return replace(fit, n_iter=done + fit.n_iter)


def _sample(onsets: Onsets) -> NDArray:
    """Every so many subjects, but not so few that onsets are rare among them."""
    ill = onsets.seen if onsets.seen.any() else onsets.healthy <= 0
    stride = max(min(len(ill) // ROUGH_SAMPLE, ill.sum() // ROUGH_SAMPLE_ILL), 1)
    return np.sort(np.argsort(ill, kind="stable")[::stride])


def _rates_are_coarse(course: Course, chunk: Chunk) -> bool:
    """Whether covariates change, in people whose rate is known more exactly than the grid can say.

    A change of rate would then be fitted to what the grid leaves over.
    """
    if course.clock(chunk.records).is_calendar:
        return False
    rates = smooth(course, chunk).posterior.reshape(-1, *course.states.shape).sum(axis=(1, 3))
    per_subject = 1 / np.vecdot(rates, rates).mean()  # the effective number of rates
    in_cohort = 1 / np.square(rates.mean(axis=0)).sum()
    return bool(per_subject < min(FEWEST_RATES, SHARP_RATE_SHARE * in_cohort))


def _stable_group_is_clear(stable: Fit, moving: Fit) -> bool:
    """Whether it is large, and passes Schwarz's criterion."""
    share = stable.sums.slowest / stable.sums.weights[0].sum()
    gain = (stable.objective - moving.objective) * stable.n_subjects
    return bool(share >= FEWEST_STABLE and gain > STABLE_TERMS * np.log(stable.n_subjects) / 2)


def _without_stable(course: Course) -> Course:
    states = replace(course.states, rates=course.states.rates[1:])
    return replace(course, states=states, prior=course.prior.without_stable())
