"""Weights by which those who stayed in a cohort stand in for those who left it."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from skadprog._numerics.calibration.held_out import HeldOut

PENALTY = 10.0  # of a score's effect on the log odds of leaving
MOST_WEIGHT = 10.0  # no one visit may stand in for more


def staying_weights(held: HeldOut, final: bool) -> NDArray:
    """Per row: the chance of coming to it given the first visit, over that given all visits before it.

    An onset that is `final`, as death is, does not count as leaving: forecasts are for those who last.
    """
    records = held.records
    first = records.first[records.subject]
    stays = np.ones(len(first), dtype=bool)
    stays[records.last] = final & held.onsets.seen
    if stays.all():
        return np.ones(len(stays))

    scores = held.posterior.summary + held.posterior.noise
    scores = scores - scores.mean(axis=0)
    number = np.arange(len(first)) - first
    # Each visit has its own odds. A large term is hardly penalised, and a study ends at one of them.
    which_visit = PENALTY * np.eye(number.max() + 1)[number]
    at_entry = np.hstack([which_visit, scores[first]])
    by_now = np.hstack([at_entry, scores])
    log_ratios = _log_chances(at_entry, stays) - _log_chances(by_now, stays)
    summed = np.cumsum(log_ratios) - log_ratios
    log_weights = summed - summed[first]
    return np.exp(np.minimum(log_weights, np.log(MOST_WEIGHT)))


def _log_chances(terms: NDArray, stays: NDArray) -> NDArray:
    from sklearn.linear_model import LogisticRegression  # slow to import

    regression = LogisticRegression(C=1 / PENALTY, fit_intercept=False, solver="newton-cholesky")
    return log_expit(regression.fit(terms, stays).decision_function(terms))
