"""A course learned with no onsets, and its split into subtypes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import SAMPLE, Chunk, Fit, prepare, run_em
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.start import RATES, flat_dynamics, pairwise_covariance
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.workers import Workers

STAGES, STARTS, SEGMENTS = 16, 20, 7
TIMESCALE = 0.18  # of a course with no clock, which runs from 0 to 1
SUPPLE = 0.3  # of its smoothness: with stiffer curves, a second subtype would pay merely by bending them
ROUGH_TOL, TRIAL_ROUNDS = 3e-3, 5  # a course that only starts another need not converge
COMPONENTS = 10  # of many markers: more than one course needs, since subtypes lie along them
UNLINKED = 1.0  # how firmly rates are held unrelated to starts, in units of the prior's stiffness


@dataclass(frozen=True)
class SteadyPrior(Prior):
    """Rates hardly depend on starts, except at the very beginning, where the healthy stay.

    With no onsets, nothing else pins the clock: flatter curves with faster rates would fit any stage as well.
    """

    @cached_property
    def _penalty(self) -> tuple[float, NDArray, NDArray]:
        value, gradient, matrix = Prior._penalty.func(self)  # type: ignore[attr-defined]
        n_rates, n_starts = self.base.shape
        rates, starts = (np.eye(n) - 1 / n for n in (n_rates, n_starts - 1))
        link = UNLINKED * np.kron(rates, np.pad(starts, (1, 0)))
        # Nor are the healthy smoothed into the next starts, whose people would then seem too slow.
        bend = np.pad([1, -2, 1], (0, n_starts - 3))
        link -= np.kron(np.diag(np.arange(n_rates) < n_rates - self.n_rare), np.outer(bend, bend))
        link = self.stiffness * np.pad(link, (0, self.tilt.size))
        pull = link @ self.parameters
        return value + pull @ self.parameters / 2, gradient + pull, matrix + link


def start_without_onsets(records: Records, onsets: Onsets, markers: Markers, smoothness: float) -> Course:
    """One course, from a guess at each visit's progress."""
    z, healthy = typical_scores(*markers.observe(records.values)).clip(-4, 4), onsets.healthy > 0
    repeated, n_covariates = records.counts.max() > 1, records.x.shape[1]
    severity = _severity(records, z, healthy[records.subject])
    if repeated:
        progress, unit = _in_time(records, severity, healthy)
        stages = unit * np.sinh(np.linspace(np.arcsinh(-2), np.arcsinh(1.5), STARTS))
        states, timescale = States(stages, RATES, 0.0), unit / 2
        spline = Spline(unit * np.sinh(np.linspace(np.arcsinh(-2), np.arcsinh(4), SEGMENTS)))
        prior = SteadyPrior.broad(states, np.zeros(2), n_covariates, len(healthy))
    else:
        # With no clock, any rising function of progress would do as well. So patients are spread evenly.
        progress = np.where(
            healthy, 0, (np.sort(severity[~healthy]).searchsorted(severity) + 0.5) / (~healthy).sum()
        )
        states, timescale = (
            States(np.append(0, (np.arange(STAGES) + 0.5) / STAGES), np.ones(1), 0.0),
            TIMESCALE,
        )
        spline, prior = (
            Spline(np.linspace(0, 1, SEGMENTS + 1)),
            Prior.broad(states, np.zeros(2), n_covariates, len(healthy)),
        )
        prior = replace(
            prior, base=np.log(np.append(healthy.sum(), np.full(STAGES, (~healthy).sum() / STAGES)))[None]
        )
        smoothness *= SUPPLE
    guide = np.where(healthy.any(), ~healthy[records.subject], np.nan)[:, None]
    factors, dynamics = flat_dynamics(records, markers, guide, spline, timescale, smoothness, COMPONENTS)
    course = Course(states, prior, markers, factors, dynamics, Events())
    return _guessed(
        course, records, np.where(healthy[records.subject], states.starts[0], progress), np.ones((len(z), 1))
    )


def find_subtypes(
    course: Course, records: Records, onsets: Onsets, n_subtypes: int, seeds: NDArray, workers: Workers
) -> Course:
    """The best of a few rounds from each seed's clustering of what one course leaves unexplained."""
    some = np.union1d(
        np.arange(0, len(records.counts), len(records.counts) // SAMPLE + 1), onsets.healthy.argmin()
    )
    records, onsets = records.take(some), onsets.take(some)
    chunks = prepare(course, records, onsets, 1)
    course = run_em(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, workers).course
    weights = course.infer(records).weights[records.last]
    progress = course.states.warp(weights[records.subject], records.time)[:, 0]
    progress[onsets.healthy[records.subject] > 0] = course.states.starts[0]
    errors = (
        _filter_scores(course, records) - course.dynamics.mean(progress) - course.dynamics.effects(records.x)
    )
    seen = np.add.reduceat(errors == errors, records.first, dtype=float)
    errors = np.add.reduceat(np.nan_to_num(errors), records.first) / np.maximum(seen, 1)
    # In units of the reference's spread, so that what varies in health too, such as head size, counts little.
    healthy = onsets.healthy > 0
    usual = pairwise_covariance(
        errors[healthy] if healthy.sum() > 2 * errors.shape[1] else errors * 0 + np.nan, 1.0
    )
    errors = errors @ spectral(usual, lambda values: values**-0.5)
    labels = {
        tuple(_clusters(errors, ~healthy, n_subtypes, np.random.default_rng(seed))): None for seed in seeds
    }
    starts = (
        _guessed(course, records, progress, np.eye(n_subtypes)[list(each)][records.subject])
        for each in labels
    )
    fits = workers.map(_try, ((start, chunks) for start in starts), len(labels), "Starts")
    return max(fits, key=lambda fit: fit.objective).course


def with_fixed_scale(prior: Prior) -> Prior:
    """The mix of starts and rates is held, and with it what progress means."""
    return replace(prior, held=np.arange(len(prior.parameters)) < prior.base.size + 3)


def _try(course: Course, chunks: list[Chunk]) -> Fit:
    return replace(run_em(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, Workers(1)), folds=[])


def _severity(records: Records, z: NDArray, healthy: NDArray) -> NDArray:
    """The scores' mean, weighted by how far each moves within subjects and away from the reference."""
    time = records.time - (np.add.reduceat(records.time, records.first) / records.counts)[records.subject]
    own = np.add.reduceat(np.nan_to_num(z), records.first) / np.maximum(
        np.add.reduceat(z == z, records.first, dtype=float), 1
    )
    weights = np.zeros(z.shape[1])
    for guide, values in ((time, z - own[records.subject]), (healthy.mean() - healthy, z)):
        moves = guide @ np.nan_to_num(values) / (guide**2 @ (z == z) + 1e-100)
        weights += moves / (np.linalg.norm(moves) + 1e-100)
    return np.nan_to_num(z) @ weights / ((z == z) @ weights**2 + 0.1 * weights @ weights + 1e-100)


def _in_time(records: Records, severity: NDArray, healthy: NDArray) -> tuple[NDArray, float]:
    """Severity divided by how fast it rises among the sicker half, and the spread of that."""
    again = np.flatnonzero(records.counts > 1)
    first, last = records.first[again], records.last[again]
    middle, followed = severity[first] + severity[last], records.time[last]
    sicker = middle >= np.median(middle)
    slope = max((severity[last] - severity[first])[sicker].sum() / followed[sicker].sum(), 1e-100)
    # Much of the spread between people is their level, and no cohort tells of far more time than it spans.
    longest = np.quantile(followed, 0.9)
    unit = float(np.clip(severity.std() / slope, longest / 3, 3 * longest))
    return (severity - np.median(severity[records.first])) / (severity.std() + 1e-100) * unit, unit


def _filter_scores(course: Course, records: Records) -> NDArray:
    reduced = course.reduce(records)
    return typical_scores(reduced.lower, reduced.upper).clip(-5, 5)


def _guessed(course: Course, records: Records, progress: NDArray, shares: NDArray) -> Course:
    """The course that fits if each row's progress, and its `shares` in the subtypes, are as guessed."""
    z, n_subtypes, dynamics = _filter_scores(course, records), shares.shape[1], course.dynamics
    design = np.hstack(
        [(shares[:, :, None] * dynamics.spline(progress)[:, None]).reshape(len(z), -1), records.x]
    )
    n_free = 0 if course.factors is None or n_subtypes == 1 else course.factors.loadings.shape[1]
    flat = replace(
        dynamics, coef=np.zeros((design.shape[1], z.shape[1])), n_subtypes=n_subtypes, n_free=n_free
    )
    gradient, information = design.T @ np.nan_to_num(z), np.kron(design.T @ design, np.eye(z.shape[1]))
    slope = flat.curve_slope(gradient, information)
    dynamics = flat.at(
        flat.parameters
        + np.pad(slope.forced + slope.solve(slope.gradient), (0, flat.covariances.matrices.size))
    )
    left, matrices = pairwise_covariance(z - design @ dynamics.coef, 0.5), flat.covariances.matrices.copy()
    if records.counts.max() == 1:
        matrices[2] = left / 3
    matrices[0] = spectral(left - matrices[2], lambda values: np.maximum(values, 0.02))
    dynamics = replace(dynamics, covariances=replace(dynamics.covariances, matrices=matrices))

    states = replace(course.states, n_subtypes=n_subtypes)
    prior = course.prior.broad(states, np.zeros(2), records.x.shape[1], len(records.counts))
    prior = replace(prior, base=course.prior.base, stiffness=course.prior.stiffness)
    if len(states.rates) == 1:
        prior = with_fixed_scale(prior)
    return replace(course, states=states, prior=prior, dynamics=dynamics)


def _clusters(points: NDArray, rows: NDArray, k: int, rng: np.random.Generator) -> NDArray:
    """k-means of the directions of some `rows`, since subtypes part further as the disease goes on."""
    chosen = points[rows]
    sizes = np.square(chosen).sum(axis=1) + 1e-9
    centres = chosen[rng.choice(len(chosen), k, replace=len(chosen) < k, p=sizes / sizes.sum())]
    for _ in range(15):
        labels = (chosen @ (centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-100)).T).argmax(
            axis=1
        )
        centres = np.eye(k)[labels].T @ chosen
    found = np.arange(len(points)) % k
    found[rows] = np.argsort(np.argsort([np.argmax(np.append(labels == each, True)) for each in range(k)]))[
        labels
    ]
    return found
