"""Expectation and maximisation. Each round's step is lengthened by what earlier rounds showed (L-BFGS)."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.factors import Reduced
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.part import Part, Slope, joined
from skadprog._numerics.normal import FENCE
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

PARTS = ("prior", "dynamics", "events")  # the markers' maps are fixed beforehand
N_FOLDS = 8  # with fewer, who shares a fold with whom would show in the risks
CHUNK = 350  # subjects in one task, at most
# Of the parameters, which have no unit. A long climb would otherwise blow up the rounding errors by which
# another order of rows, or another unit, differs.
DECIMALS = 4
NUDGE = 1e-5  # of a parameter, for a derivative
PLAIN_ROUNDS, MEMORY = 3, 30  # the first steps are too long to tell the curvature; then this many are kept

# Earlier steps, each with the change that it made to the gradient per subject.
History = tuple[tuple[NDArray, NDArray], ...]


@dataclass(frozen=True)
class Chunk:
    """Some subjects of one fold, ready for the E-step."""

    fold: int
    records: Records
    onsets: Onsets
    reduced: Reduced


@dataclass(frozen=True)
class Sums:
    """Over subjects: the log-likelihood, and the arguments of each part's `slope`."""

    loglik: float
    prior: tuple[NDArray, ...]
    dynamics: tuple[NDArray, ...]
    events: tuple[NDArray, ...]
    weights: tuple[NDArray, ...]  # of those who are not the reference, and of those whose onset was seen

    def plus(self, other: "Sums", times: float = 1.0) -> "Sums":
        mine, theirs = ([*vars(sums).values()][1:] for sums in (self, other))
        pairs = (zip(a, b, strict=True) for a, b in zip(mine, theirs, strict=True))
        return Sums(self.loglik + times * other.loglik, *(tuple(a + times * b for a, b in p) for p in pairs))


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

    def without(self, fold: int) -> tuple[Course, Course]:
        """The model one step away from a fold's subjects: by EM's step, and by the longer one of L-BFGS.

        The second forgets more of them, above all of a rare marker. The first keeps the scale of progress.
        """
        if len(self.folds) < 2:
            return self.course, self.course
        slope = _slope(self.course, self.sums.plus(self.folds[fold], -1))
        n_others = self.n_subjects * (1 - 1 / len(self.folds))
        near, far = (_moved(self.course, _direction(slope, each, n_others))[0] for each in ((), self.history))
        return near, far


def folds_of(n_subjects: int, n_folds: int = N_FOLDS) -> list[NDArray]:
    return [np.arange(fold, n_subjects, n_folds) for fold in range(min(n_folds, n_subjects))]


def prepare(course: Course, records: Records, onsets: Onsets, n_folds: int = N_FOLDS) -> list[Chunk]:
    chunks = []
    for fold, members in enumerate(folds_of(len(records.counts), n_folds)):
        for subjects in np.array_split(members, -(-len(members) // CHUNK)):
            some = records.take(subjects).thinned()
            lower, upper = (
                np.where(np.isinf(z), z, z.clip(-FENCE, FENCE)) for z in course.markers.observe(some.values)
            )
            reduced = replace(course.reduce(some, (lower, upper)), level=np.empty(0), variance=np.empty(0))
            chunks.append(
                Chunk(fold, replace(some, values=some.values[:, :0].copy()), onsets.take(subjects), reduced)
            )
    return chunks


class Smoothed(NamedTuple):
    """What `run_smoother` gives, and each subject's derivatives by the prior's parameters."""

    loglik: NDArray
    posterior: NDArray
    gradient: NDArray
    precision: NDArray
    design: NDArray
    moments: NDArray
    prior_scores: NDArray
    onsets: Onsets  # on the disease's clock


def smooth(course: Course, chunk: Chunk) -> Smoothed:
    from skadprog._numerics.course.smoother import run_smoother  # numba is slow to import

    records = chunk.records
    clock = course.clock(records)
    onsets, speeds = clock.of_onsets(chunk.onsets)
    prior = course.prior.given(records.x[records.first])
    labelled = prior.weights * course.events.likelihood(course.states, onsets)
    chance = labelled.sum(axis=1)
    cells = course.cells(records, chunk.reduced, clock)
    design = np.ascontiguousarray(np.column_stack([records.x, chunk.reduced.repeats.unpractised]))
    changed = course.changed(records)
    lags = np.zeros(len(design) if changed.any() else 0)
    loglik, posterior, *sums = run_smoother(course.tables, cells, labelled / chance[:, None], design, lags)

    scores = prior.scores(posterior)
    for k in np.flatnonzero(changed).tolist():
        place = course.prior.named(np.arange(scores.shape[1])).faster[k]
        scores[:, place] += _clock_scores(course, clock, chunk, k, posterior, lags)
    gradient, precision, design, moments = sums
    loglik += np.log(chance * speeds)
    return Smoothed(loglik, posterior, gradient, precision, design, moments, scores, onsets)


def _clock_scores(
    course: Course, clock: Clock, chunk: Chunk, k: int, posterior: NDArray, lags: NDArray
) -> NDArray:
    """Each subject's derivative by covariate k's effect on the clock: through the visits, and the onset."""
    nudged = replace(clock, effects=clock.effects + NUDGE * (np.arange(len(clock.effects)) == k))
    moved = nudged.readings - clock.readings
    scores = np.add.reduceat(lags * moved, chunk.records.first)
    (before, slower), (after, faster) = (each.of_onsets(chunk.onsets) for each in (clock, nudged))
    who = np.flatnonzero(np.logical_or.reduceat(nudged.speeds != clock.speeds, chunk.records.first))
    old, new = (course.events.chances(course.states, each.take(who)) for each in (before, after))
    scores[who] += np.vecdot(posterior[who], new / old - 1)
    return (scores + np.log(faster / slower)) / NUDGE


def expect(course: Course, chunk: Chunk) -> Sums:
    found = smooth(course, chunk)
    posterior, scores = found.posterior, found.prior_scores
    information = course.dynamics.information(found.precision, found.design)
    return Sums(
        found.loglik.sum(),
        (scores.sum(axis=0), scores.T @ scores),
        (found.gradient.sum(axis=0), information, found.moments),
        (course.events.sums(course.states, found.onsets, posterior),),
        ((chunk.onsets.healthy <= 0) @ posterior, chunk.onsets.seen @ posterior),
    )


def run_em(
    course: Course, chunks: list[Chunk], tol: float, max_iter: int, workers: Workers, history: History = ()
) -> Fit:
    """Climb until a round gains less than `tol` per subject, three times running.

    The `history` of an earlier climb to this course spares the plain rounds.
    """
    n_subjects = sum(len(chunk.records.counts) for chunk in chunks)
    n_plain = 0 if history else PLAIN_ROUNDS
    fit = _evaluate(course, chunks, 1, workers)
    slope, calm, step, n_iter = _slope(course, fit.sums), 0, None, 1
    while calm < 3 and n_iter < max_iter:
        n_iter += 1
        trial, step = _moved(fit.course, _direction(slope, history, n_subjects) if step is None else step)
        tried = _evaluate(trial, chunks, n_iter, workers)
        reached = _slope(trial, tried.sums)
        # The gain is read from the slopes at both ends of the step. They are smoother than the objective,
        # in which a dropped state or a clipped value makes small jumps.
        before, after = slope.gradient @ step, reached.gradient @ step
        if n_iter > n_plain:
            calm = calm + 1 if abs(before + after) / 2 < tol * n_subjects else 0
            if before > 0 > before + after:  # too far
                step = step * max(before / (before - after), 0.1)
                continue
            if before <= 0 and history:  # a constraint bent the step downhill
                step, history = None, ()
                continue
            history = (*history[-MEMORY:], (step, (slope.gradient - reached.gradient) / n_subjects))
        fit, slope, step = tried, reached, None
    return replace(fit, n_iter=n_iter, converged=calm == 3, history=history)


def refit(course: Course, records: Records, onsets: Onsets, workers: Workers) -> Fit:
    """Each fold's sums, for a course that is learned already."""
    return _evaluate(course, prepare(course, records, onsets), 1, workers)


def _evaluate(course: Course, chunks: list[Chunk], n_iter: int, workers: Workers) -> Fit:
    totals: dict[int, Sums] = {}
    parts = workers.map(expect, ((course, chunk) for chunk in chunks), len(chunks), f"Round {n_iter}")
    for chunk, part in zip(chunks, parts, strict=True):
        totals[chunk.fold] = totals[chunk.fold].plus(part) if chunk.fold in totals else part
    objective = sum(sums.loglik for sums in totals.values()) - sum(part.penalty() for part in _parts(course))
    n_subjects = sum(len(chunk.records.counts) for chunk in chunks)
    return Fit(course, list(totals.values()), n_subjects, objective / n_subjects, n_iter, False)


def _parts(course: Course) -> list[Part]:
    return [getattr(course, name) for name in PARTS]


def _slope(course: Course, sums: Sums) -> Slope:
    return joined([getattr(course, name).slope(*getattr(sums, name)) for name in PARTS])


def _moved(course: Course, step: NDArray) -> tuple[Course, NDArray]:
    """The model after as much of the step as is safe and allowed, and the step that it took."""
    parts = _parts(course)
    here = [part.parameters for part in parts]
    steps = np.split(step, np.cumsum([len(each) for each in here])[:-1])
    share = 1 / max(1, *(part.limit(own) for part, own in zip(parts, steps, strict=True)))
    there = [np.round(old + share * own, DECIMALS) for old, own in zip(here, steps, strict=True)]
    parts = [part.at(new) for part, new in zip(parts, there, strict=True)]
    taken = np.concatenate([part.parameters for part in parts]) - np.concatenate(here)
    return replace(course, **dict(zip(PARTS, parts, strict=True))), taken  # type: ignore[arg-type]


def _direction(slope: Slope, history: History, n_subjects: float) -> NDArray:
    """EM's step, corrected by how the gradient changed over earlier steps: the two loops of L-BFGS."""
    pairs = [(step * slope.free, n_subjects * change * slope.free) for step, change in history]
    pairs = [
        (step, change) for step, change in pairs if step @ change > 0.05 * np.linalg.norm(step * change, 1)
    ]
    vector, shares = slope.gradient, []
    for step, change in reversed(pairs):
        shares.append(step @ vector / (step @ change))
        vector = vector - shares[-1] * change
    vector = slope.solve(vector)
    if pairs:
        step, change = pairs[-1]
        vector *= np.clip(step @ change / (change @ slope.solve(change)), 0.5, 4)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        vector += (share - change @ vector / (step @ change)) * step
    return slope.forced + vector
