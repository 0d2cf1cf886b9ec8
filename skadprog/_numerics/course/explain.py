"""Which markers moved a visit's progress, and which would tell most about it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.course.constants import FARTHEST_SCORE
from skadprog._numerics.course.markers import typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import tail_moments
from skadprog._numerics.records import Queries, Records

NODES, NUDGE = 4, 1e-3
ROWS_AT_ONCE = 10_000


def contributions(course: Course, records: Records) -> NDArray:
    """(rows, markers), by integrated gradients: all scores move together from what the cohort would have to
    what was measured, and each marker gets the part of the change in progress that it made on the way.
    """
    lower, upper = course.markers.observe(records.values)
    usual = course.infer(replace(records, values=np.full_like(lower, np.nan))).scores
    away, (n, m) = np.nan_to_num(typical_scores(lower, upper) - usual), lower.shape
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    # For each node: the point itself, then one with each marker nudged on.
    shares = ((nodes[:, None, None] + 1) / 2 + NUDGE * np.eye(m + 1, m, -1)).reshape(-1, m)
    shares = np.vstack([np.zeros(m), np.ones(m), shares])  # and first, both ends of the way
    progress = []
    for some in np.array_split(shares, min(len(shares) * n // ROWS_AT_ONCE + 1, len(shares))):
        copies = records.take(np.tile(np.arange(len(records.counts)), len(some)))
        scores = [(end + (some[:, None] - 1) * away).reshape(-1, m) for end in (lower, upper)]
        found = course.filter(
            copies, course.reduce(copies, (scores[0], scores[1])), np.empty(0), np.empty(0)
        )[0]
        progress.append(course.warp(found, copies)[:, 0])
    start, end, nudged = np.split(np.concatenate(progress), [n, 2 * n])
    nudged = nudged.reshape(NODES, m + 1, n)
    parts = np.einsum("a,amn->nm", weights / 2 / NUDGE, nudged[:, 1:] - nudged[:, :1])
    # What so few nodes miss of the whole change is shared out by the size of the parts.
    missed = (end - start - parts.sum(axis=1)) / (np.abs(parts).sum(axis=1) + 1e-100)
    return parts + np.abs(parts) * missed[:, None]


def informativeness(course: Course, records: Records) -> NDArray:
    """(rows, markers): the share of the variance of progress that each unmeasured marker would remove."""
    rows, markers = np.arange(len(records.time)), course.markers
    prediction = course.predict(records, Queries(rows, np.zeros(len(rows)), records.x))[1]
    # A value at a bound hides where beyond the bound its score lies.
    bounded, shown = np.isfinite(markers.bounds), np.ones_like(prediction.mean)
    lower, upper = markers.observe(np.where(bounded, markers.bounds, np.nan))
    for edge, side in (
        (np.where(bounded[0], upper[0], -FARTHEST_SCORE), -1),
        (np.where(bounded[1], lower[1], FARTHEST_SCORE), 1),
    ):
        z = ((edge - prediction.mean) / prediction.spread).clip(-8, 8)
        shown -= ndtr(-side * z) * tail_moments(z, np.array(side))[1]
    return np.clip(prediction.link**2 * shown, 0, 1) * np.isnan(records.values)
