"""Where learning starts in a cohort with no onsets: a course that fits a guess at each visit's progress."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.start import RATES, STARTS, flat_dynamics, pairwise_covariance
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline

STAGES, SEGMENTS = 16, 7
TIMESCALE = 0.18  # of a course with no clock, which runs from 0 to 1
SUPPLE = 0.3  # of its smoothness: with stiffer curves, a second subtype would pay merely by bending them
COMPONENTS = 10  # of many markers: more than one course needs, since subtypes lie along them
NO_WINDOW = np.zeros(2)  # of onsets


def start_without_onsets(records: Records, onsets: Onsets, markers: Markers, smoothness: float) -> Course:
    z, healthy = typical_scores(*markers.observe(records.values)).clip(-4, 4), onsets.healthy > 0
    reference, sizes = healthy[records.subject], (records.x.shape[1], len(healthy))
    severity = _severity(records, z, reference)
    if records.counts.max() > 1:
        progress, unit = _in_time(records, severity)
        states = States(unit * np.sinh(np.linspace(np.arcsinh(-2), np.arcsinh(1.5), STARTS)), RATES, 0.0)
        spline = Spline(unit * np.sinh(np.linspace(np.arcsinh(-2), np.arcsinh(4), SEGMENTS)))
        prior, timescale = replace(Prior.broad(states, NO_WINDOW, *sizes), steady=True), unit / 2
    else:
        # With no clock, any rising function of progress would do as well. So patients are spread evenly.
        n_patients = (~healthy).sum()
        progress = (np.sort(severity[~healthy]).searchsorted(severity) + 0.5) / n_patients
        states = States(np.append(0, (np.arange(STAGES) + 0.5) / STAGES), np.ones(1), 0.0)
        spline = Spline(np.linspace(0, 1, SEGMENTS + 1))
        base = np.log(np.append(healthy.sum(), np.full(STAGES, n_patients / STAGES)))
        prior = replace(Prior.broad(states, NO_WINDOW, *sizes), base=base[None])
        timescale, smoothness = TIMESCALE, SUPPLE * smoothness
    guide = np.where(healthy.any(), ~reference, np.nan)[:, None]
    factors, dynamics = flat_dynamics(records, markers, guide, spline, timescale, smoothness, COMPONENTS)
    course = Course(states, prior, markers, factors, dynamics, Events())
    return guessed(course, records, np.where(reference, states.starts[0], progress), np.ones((len(z), 1)))


def guessed(course: Course, records: Records, progress: NDArray, shares: NDArray) -> Course:
    """The course that fits if each row's progress, and its `shares` in the subtypes, are as guessed."""
    z, n_subtypes, dynamics = filter_scores(course, records), shares.shape[1], course.dynamics
    curves = shares[:, :, None] * dynamics.spline(progress)[:, None]
    design = np.hstack([curves.reshape(len(z), -1), records.x])
    n_free = 0 if course.factors is None or n_subtypes == 1 else course.factors.loadings.shape[1]
    zeros, matrices = np.zeros((design.shape[1], z.shape[1])), dynamics.covariances.matrices.copy()
    flat = replace(dynamics, coef=zeros, n_subtypes=n_subtypes, n_free=n_free)
    slope = flat.curve_slope(design.T @ np.nan_to_num(z), np.kron(design.T @ design, np.eye(z.shape[1])))
    step = np.pad(slope.forced + slope.solve(slope.gradient), (0, matrices.size))
    dynamics = flat.at(flat.parameters + step)

    left = pairwise_covariance(z - design @ dynamics.coef, 0.5)
    if records.counts.max() == 1:
        matrices[2] = left / 3
    matrices[0] = spectral(left - matrices[2], lambda values: np.maximum(values, 0.02))
    dynamics = replace(dynamics, covariances=replace(dynamics.covariances, matrices=matrices))

    states = replace(course.states, n_subtypes=n_subtypes)
    wider = Prior.broad(states, NO_WINDOW, records.x.shape[1], len(records.counts))
    prior = replace(course.prior, traits=wider.traits, tilt=wider.tilt)
    prior = prior.with_fixed_scale() if len(states.rates) == 1 else prior
    return replace(course, states=states, prior=prior, dynamics=dynamics)


def filter_scores(course: Course, records: Records) -> NDArray:
    """One number for each of the filter's scores, with NaN for gaps."""
    reduced = course.reduce(records)
    return typical_scores(reduced.lower, reduced.upper).clip(-5, 5)


def _severity(records: Records, z: NDArray, healthy: NDArray) -> NDArray:
    """The scores' mean, weighted by how far each moves within subjects and away from the reference."""
    time, change = (values - records.means(values)[records.subject] for values in (records.time, z))
    weights = np.zeros(z.shape[1])
    for guide, values in ((time, change), (healthy.mean() - healthy, z)):
        moves = guide @ np.nan_to_num(values) / (guide**2 @ (z == z) + 1e-100)
        weights += moves / (np.linalg.norm(moves) + 1e-100)
    return np.nan_to_num(z) @ weights / ((z == z) @ weights**2 + 0.1 * weights @ weights + 1e-100)


def _in_time(records: Records, severity: NDArray) -> tuple[NDArray, float]:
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
