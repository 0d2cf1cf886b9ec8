"""The search for a good start of a course with subtypes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import Chunk, Fit, prepare, run_em, smooth
from skadprog._numerics.course.first_guess import filter_scores, guessed, pairwise_covariance
from skadprog._numerics.course.learning import ROUGH_TOL
from skadprog._numerics.course.model import Course
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers

SAMPLE = 1500  # subjects, at most
TRIAL_ROUNDS = 5  # a course that only starts another need not converge


def find_subtypes(
    course: Course, records: Records, onsets: Onsets, n_subtypes: int, seeds: NDArray, workers: Workers
) -> Course:
    """The best of a few rounds from each seed's clustering of what one course leaves unexplained."""
    n = len(records.counts)
    some = np.union1d(np.arange(0, n, n // SAMPLE + 1), onsets.healthy.argmin())  # with a patient among them
    records, onsets = records.take(some), onsets.take(some)
    chunks, healthy = prepare(course, records, onsets, 1), onsets.healthy > 0
    course = run_em(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, workers).course
    weights = np.concatenate([smooth(course, chunk).posterior for chunk in chunks])  # given the onsets too
    dynamics = course.dynamics
    progress = course.states.warp(weights[records.subject], course.clock(records).readings)[:, 0]
    progress[healthy[records.subject]] = course.states.starts[0]
    errors = records.means(
        filter_scores(course, records) - dynamics.mean(progress) - dynamics.effects(records.x)
    )
    if healthy.sum() > 2 * errors.shape[1]:
        # In units of the reference's spread: what varies in health too, like head size, counts little.
        errors = errors @ spectral(pairwise_covariance(errors[healthy], 1.0), lambda values: values**-0.5)
    found = (_clusters(errors, ~healthy, n_subtypes, np.random.default_rng(seed)) for seed in seeds)
    shares = [np.eye(n_subtypes)[list(labels)] for labels in dict.fromkeys(map(tuple, found))]
    tasks = ((guessed(course, records, progress, each[records.subject]), chunks) for each in shares)
    return max(workers.map(_try, tasks, len(shares), "Starts"), key=lambda fit: fit.objective).course


def _try(course: Course, chunks: list[Chunk]) -> Fit:
    return replace(run_em(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, Workers(1)), folds=[])


def _clusters(points: NDArray, rows: NDArray, k: int, rng: np.random.Generator) -> NDArray:
    """k-means of the directions of some `rows`, since subtypes part further as the disease goes on."""
    chosen = points[rows]
    sizes = np.square(chosen).sum(axis=1) + 1e-9
    centres = chosen[rng.choice(len(chosen), k, replace=len(chosen) < k, p=sizes / sizes.sum())]
    for _ in range(15):
        directions = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-100)
        labels = (chosen @ directions.T).argmax(axis=1)
        centres = np.eye(k)[labels].T @ chosen
    # Numbered by first appearance, so that two seeds with one result are tried once.
    first = [np.argmax(np.append(labels == each, True)) for each in range(k)]
    found = np.arange(len(points)) % k
    found[rows] = np.argsort(np.argsort(first))[labels]
    return found
