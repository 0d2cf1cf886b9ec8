"""A course is learned roughly from a sample of the cohort, and then from all of it.

The sample also decides whether there is a group of stable people, who have entered the course and hardly move
on. Without it they would be taken to be far from onset. But where there is no such group, allowing for one
puts a few people in it by chance. So the course is learned both ways, and the group stays on clear evidence.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.em import Chunk, Fit, prepare, run_em, smooth
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.turns import with_turns
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

SAMPLE, FEWEST_ILL = 400, 50  # subjects in the sample, and onsets among them: at least
ROUGH_TOL = 3e-3  # enough to tell a gain that matters
FEWEST_STABLE = 0.25  # a smaller share may be no more than the tail of skewed onsets
FEWEST_RATES = 2.5  # that a subject's posterior must be spread over, for the grid not to show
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
        few = chunks = prepare(course, records, onsets, 1)
        sample = _sample(onsets)
        if len(sample) < len(records.counts):
            few = prepare(course, records.take(sample), onsets.take(sample), 1)
        roughly = partial(run_em, chunks=few, tol=max(tol, ROUGH_TOL), max_iter=max_iter, workers=workers)
        best = roughly(course)
        freed = replace(best.course, dynamics=with_turns(best.course.dynamics, *best.sums.dynamics[:2]))
        coarse = _rates_are_coarse(best.course, few[0])
        if coarse or freed.dynamics.turning != course.dynamics.turning:
            best = roughly(_with_more_rates(freed) if coarse else freed)
        moving = best
        if course.prior.has_stable:
            moving = roughly(_without_stable(best.course))
            gain = (best.objective - moving.objective) * len(sample)
            clear = gain > STABLE_TERMS * np.log(len(sample)) / 2  # Schwarz's criterion
            best = best if clear and _stable_share(best) >= FEWEST_STABLE else moving
        return cls(best, moving, chunks, max_iter, workers)

    def finish(self, rough: Fit, tol: float) -> Fit:
        done = rough.n_iter - 1
        fit = run_em(rough.course, self.chunks, tol, self.max_iter - done, self.workers, rough.history)
        return replace(fit, n_iter=done + fit.n_iter)


def _sample(onsets: Onsets) -> NDArray:
    """Every so many subjects, but not so few that onsets are rare among them."""
    ill = onsets.seen if onsets.seen.any() else onsets.healthy <= 0
    stride = max(min(len(ill) // SAMPLE, ill.sum() // FEWEST_ILL), 1)
    return np.sort(np.argsort(ill, kind="stable")[::stride])


def _rates_are_coarse(course: Course, chunk: Chunk) -> bool:
    """Whether covariates change, in people whose rate is known more exactly than the grid can say.

    A change of rate would then be fitted to what the grid leaves over.
    """
    if course.clock(chunk.records).is_calendar:
        return False
    rates = smooth(course, chunk).posterior.reshape(-1, *course.states.shape).sum(axis=(1, 3))
    each, cohort = 1 / np.vecdot(rates, rates).mean(), 1 / np.square(rates.mean(axis=0)).sum()
    return bool(each < min(FEWEST_RATES, 2 / 3 * cohort))  # so many rates hold a subject, and the cohort


def _with_more_rates(course: Course) -> Course:
    """With another between each two."""
    layout, old = course.prior.layout, course.prior.layout.log_rates
    log_rates = np.sort(np.append(old, layout.rate_edges))
    rates = np.append(course.states.rates[: -len(old)], np.exp(log_rates))
    prior = replace(course.prior, layout=replace(layout, log_rates=log_rates))
    return replace(course, states=replace(course.states, rates=rates), prior=prior)


def _stable_share(fit: Fit) -> float:
    by_rate = fit.sums.weights[0].reshape(fit.course.states.shape).sum(axis=(0, 2))
    return float(by_rate[0] / by_rate.sum())


def _without_stable(course: Course) -> Course:
    states = replace(course.states, rates=course.states.rates[1:])
    return replace(course, states=states, prior=course.prior.without_stable())
