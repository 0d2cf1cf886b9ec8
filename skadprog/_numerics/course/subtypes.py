"""The search for a good start of a course with subtypes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from skadprog._numerics.course.constants import (
    GUESSED_VARIANCE,
    MOST_SEARCH_VISITS,
    MOST_SUBTYPE_SUBJECTS,
    ROUGH_TOL,
    TRIAL_ROUNDS,
)
from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.em import Fit, run_em, sketch
from skadprog._numerics.course.expectation import Chunk, prepare, smooth
from skadprog._numerics.course.first_guess import filter_scores, guessed, pairwise_covariance
from skadprog._numerics.course.model import Course
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY
from skadprog._numerics.workers import Workers


def find_subtypes(
    course: Course, records: Records, onsets: Onsets, n_subtypes: int, seeds: NDArray, workers: Workers
) -> Course:
    """Each seed clusters what one course leaves unexplained. The best start after a few rounds wins."""
    sample = _sample(records, onsets)
    records = records.take(sample)
    onsets = onsets.take(sample)
    chunks = prepare(course, records, onsets, 1)
    course = run_em(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, workers).course

    healthy = onsets.healthy > 0
    weights = np.concatenate([smooth(course, chunk).posterior for chunk in chunks])  # given the onsets too
    progress = course.states.warp(weights[records.subject], course.clock(records).readings)[:, 0]
    progress[healthy[records.subject]] = course.states.starts[0]
    errors = _unexplained(course, records, progress, healthy)
    clusterings = np.unique([_clusters(errors, ~healthy, n_subtypes, seed) for seed in seeds], axis=0)
    shares = np.eye(n_subtypes)
    starts = [guessed(course, records, progress, shares[labels[records.subject]]) for labels in clusterings]
    fits = workers.map(_try, ((start, chunks) for start in starts), len(starts), "Starts")
    return max(fits, key=lambda fit: fit.objective).course


def _sample(records: Records, onsets: Onsets) -> NDArray:
    """Every so many subjects, with a patient among them."""
    n_subjects = len(records.counts)
    stride = max(n_subjects // MOST_SUBTYPE_SUBJECTS, len(records.time) // MOST_SEARCH_VISITS) + 1
    return np.union1d(np.arange(0, n_subjects, stride), onsets.healthy.argmin())


def _unexplained(course: Course, records: Records, progress: NDArray, healthy: NDArray) -> NDArray:
    """(subjects, scores): each one's mean distance from the curves."""
    expected = course.dynamics.mean(progress) + course.dynamics.effects(records.x)
    errors = records.means(filter_scores(course, records) - expected)
    if healthy.sum() <= 2 * errors.shape[1]:
        return errors
    # In units of the reference's spread: what varies in health too, like head size, counts little.
    in_health = pairwise_covariance(errors[healthy], GUESSED_VARIANCE)
    return errors @ spectral(in_health, lambda values: values**-0.5)


def _clusters(errors: NDArray, patients: NDArray, n_subtypes: int, seed: int) -> NDArray:
    """k-means of the errors' directions, since subtypes part further as the disease goes on."""
    sizes = np.linalg.norm(errors[patients], axis=1) + TINY
    directions = errors[patients] / sizes[:, None]
    n_clusters = min(n_subtypes, len(np.unique(directions.round(6), axis=0)))
    clusters = KMeans(n_clusters, init="random", n_init=1, random_state=seed)
    labels = clusters.fit_predict(directions, sample_weight=sizes)
    # Numbered by first appearance, so that two seeds with one result are tried once.
    _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
    found = np.arange(len(errors)) % n_subtypes
    found[patients] = np.argsort(np.argsort(first))[labels]
    return found


def _try(course: Course, chunks: list[Chunk]) -> Fit:
    return replace(sketch(course, chunks, ROUGH_TOL, TRIAL_ROUNDS, Workers(1)), folds=[])
