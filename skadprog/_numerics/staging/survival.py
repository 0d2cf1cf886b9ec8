"""Outcomes at a horizon, where some subjects leave before it."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records
from skadprog._numerics.staging.onsets import Onsets


def outcomes_at(records: Records, onsets: Onsets, horizon: float) -> tuple[NDArray, NDArray]:
    """Per row: whether onset came within `horizon`, and the inverse probability of that being known.

    The weight is 0 for a row that is not before onset, or whose follow-up ends too soon.
    """
    bracketed = np.isfinite(onsets.after) & np.isfinite(onsets.by)
    end = np.where(
        onsets.seen, onsets.time, (onsets.after + np.where(bracketed, onsets.by, onsets.after)) / 2
    )
    left, event = end[records.subject] - records.time, (onsets.seen | bracketed)[records.subject]
    at_risk = left > 0
    # Kaplan-Meier for leaving the study; an onset at the same moment comes first.
    times, leavers = np.unique_counts(left[at_risk & ~event])
    present = at_risk.sum() - np.searchsorted(np.sort(left[at_risk]), times, side="right") + leavers
    stayed = np.append(1.0, np.cumprod(1 - leavers / present))[
        np.searchsorted(times, np.minimum(left, horizon))
    ]
    known = at_risk & (event | (left >= horizon))
    return event & (left <= horizon), np.where(known, 1 / np.maximum(stayed, 1e-12), 0.0)
