"""The E-step: what a chunk of subjects says of the parameters, as sums that chunks can add up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.constants import CLOCK_NUDGE, N_FOLDS, SUBJECTS_PER_CHUNK
from skadprog._numerics.course.events import Evidence
from skadprog._numerics.course.factors import Reduced
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import FENCE
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

Arrays = tuple[NDArray, ...]


@dataclass(frozen=True)
class Chunk:
    """Some subjects of one fold, ready for the E-step."""

    fold: int
    records: Records
    onsets: Onsets
    reduced: Reduced
    evidence: Evidence | None = None  # if it is the same in every round

    @classmethod
    def of(cls, course: Course, fold: int, records: Records, onsets: Onsets) -> "Chunk":
        lower, upper = course.markers.observe(records.values)
        reduced = course.reduce(records, (_fenced(lower), _fenced(upper)))
        # Every round reads the chunk, so it keeps nothing whose size grows with the markers.
        reduced = replace(reduced, level=np.empty(0), variance=np.empty(0))
        records = replace(records, values=records.values[:, :0].copy())
        return cls(fold, records, onsets, reduced)

    def on_grid_of(self, course: Course) -> "Chunk":
        """Ready for many rounds with these states. A clock that is learned moves the onsets in each."""
        if course.changed(self.records).any() or not self.onsets.ill.any():
            return self
        return replace(self, evidence=Evidence.of(course.states, self.onsets))


@dataclass(frozen=True)
class Sums:
    """Over subjects: the log-likelihood, and the arguments of each part's `slope`."""

    loglik: float
    prior: Arrays
    dynamics: Arrays
    events: Arrays
    weights: Arrays  # of those who are not the reference, and of those whose onset was seen
    slowest: float  # how many of the former have the first rate

    def plus(self, other: "Sums", times: float = 1.0) -> "Sums":
        def added(mine: Arrays, theirs: Arrays) -> Arrays:
            return tuple(a + times * b for a, b in zip(mine, theirs, strict=True))

        return Sums(
            loglik=self.loglik + times * other.loglik,
            prior=added(self.prior, other.prior),
            dynamics=added(self.dynamics, other.dynamics),
            events=added(self.events, other.events),
            weights=added(self.weights, other.weights),
            slowest=self.slowest + times * other.slowest,
        )


class Smoothed(NamedTuple):
    """What `run_smoother` gives, and each subject's derivatives by the prior's parameters."""

    loglik: NDArray
    posterior: NDArray
    gradient: NDArray
    precision: NDArray
    design: NDArray
    moments: NDArray
    prior_scores: NDArray
    evidence: Evidence  # on the disease's clock


def folds_of(n_subjects: int, n_folds: int = N_FOLDS) -> list[NDArray]:
    return [np.arange(fold, n_subjects, n_folds) for fold in range(min(n_folds, n_subjects))]


def prepare(course: Course, records: Records, onsets: Onsets, n_folds: int = N_FOLDS) -> list[Chunk]:
    chunks = []
    for fold, members in enumerate(folds_of(len(records.counts), n_folds)):
        n_chunks = int(np.ceil(len(members) / SUBJECTS_PER_CHUNK))
        for subjects in np.array_split(members, n_chunks):
            chunks.append(Chunk.of(course, fold, records.take(subjects).thinned(), onsets.take(subjects)))
    return chunks


def expect(course: Course, chunk: Chunk, informed: bool = True) -> Sums:
    """Unless `informed`, the information on the curves is left at 0."""
    found = smooth(course, chunk, informed)
    scores = found.prior_scores
    information = course.dynamics.information(found.precision, found.design) if informed else np.zeros(())
    patients = (chunk.onsets.healthy <= 0) @ found.posterior
    return Sums(
        loglik=found.loglik.sum(),
        prior=(scores.sum(axis=0), scores.T @ scores),
        dynamics=(found.gradient.sum(axis=0), information, found.moments),
        events=(course.events.sums(found.evidence, found.posterior),),
        weights=(patients, chunk.onsets.seen @ found.posterior),
        slowest=patients.reshape(course.states.shape)[:, 0].sum(),
    )


def smooth(course: Course, chunk: Chunk, informed: bool = False) -> Smoothed:
    """Unless `informed`, the `design` is empty."""
    from skadprog._numerics.course.smoother import run_smoother  # numba is slow to import

    records = chunk.records
    clock = course.clock(records)
    onsets, speeds = clock.of_onsets(chunk.onsets)
    prior = course.prior.given(records.x[records.first])
    evidence = chunk.evidence or Evidence.of(course.states, onsets)
    given_onsets = course.events.likelihood(evidence)
    given_onsets *= prior.weights
    chance_of_onsets = given_onsets.sum(axis=1)
    given_onsets /= chance_of_onsets[:, None]

    cells = course.cells(records, chunk.reduced, clock)
    effects = np.ascontiguousarray(np.column_stack([records.x, chunk.reduced.repeats.unpractised]))
    changed = course.changed(records)
    by_reading = np.zeros(len(effects) if changed.any() else 0)
    loglik, posterior, gradient, precision, design, moments = run_smoother(
        course.tables, cells, given_onsets, effects, by_reading, informed
    )
    loglik += np.log(chance_of_onsets * speeds)

    scores = prior.scores(posterior)
    for k in np.flatnonzero(changed).tolist():
        place = course.prior.named(np.arange(scores.shape[1])).faster[k]
        scores[:, place] += _clock_scores(course, clock, chunk, k, posterior, by_reading)
    return Smoothed(loglik, posterior, gradient, precision, design, moments, scores, evidence)


def _clock_scores(
    course: Course, clock: Clock, chunk: Chunk, k: int, posterior: NDArray, by_reading: NDArray
) -> NDArray:
    """Each subject's derivative by covariate k's effect on the clock: through the visits, and the onset."""
    effects = clock.effects.copy()
    effects[k] += CLOCK_NUDGE
    nudged = replace(clock, effects=effects)
    first = chunk.records.first
    gains = np.add.reduceat(by_reading * (nudged.readings - clock.readings), first)

    onsets, speeds = clock.of_onsets(chunk.onsets)
    nudged_onsets, nudged_speeds = nudged.of_onsets(chunk.onsets)
    affected = np.flatnonzero(np.logical_or.reduceat(nudged.speeds != clock.speeds, first))
    chances = course.events.chances(Evidence.of(course.states, onsets.take(affected)))
    nudged_chances = course.events.chances(Evidence.of(course.states, nudged_onsets.take(affected)))
    gains[affected] += np.vecdot(posterior[affected], nudged_chances / chances - 1)
    gains += np.log(nudged_speeds / speeds)
    return gains / CLOCK_NUDGE


def _fenced(scores: NDArray) -> NDArray:
    """An interval's open end stays open."""
    return np.where(np.isinf(scores), scores, scores.clip(-FENCE, FENCE))
