"""Weights by which those who stayed in a cohort stand in for those who left it."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from skadprog._numerics.calibration.held_out import HeldOut

PENALTY = 10.0  # of a score's effect on the log odds of leaving
HEAVIEST = 10.0  # no one visit may stand in for more
ROUNDS = 6


def staying_weights(held: HeldOut, final: bool) -> NDArray:
    """Per row: the chance of coming to it given the first visit, over that given all visits before it.

    An onset that is `final`, as death is, does not count as leaving: forecasts are for those who last.
    """
    records = held.records
    first = records.first[records.subject]
    stays = np.ones(len(first), dtype=bool)
    stays[records.last] = final & held.onsets.seen
    scores = held.posterior.summary + held.posterior.noise
    scores = scores - scores.mean(axis=0)
    number = np.arange(len(first)) - first
    # Each visit has its own odds, which are hardly held, since a study ends at one of them.
    at_entry = np.hstack([PENALTY * np.eye(number.max() + 1)[number], scores[first]])
    steps = _log_chances(at_entry, stays) - _log_chances(np.hstack([at_entry, scores]), stays)
    before = np.cumsum(steps) - steps
    return np.exp(np.minimum(before - before[first], np.log(HEAVIEST)))


def _log_chances(terms: NDArray, outcome: NDArray) -> NDArray:
    """Of a yes, by ridge logistic regression."""
    coef = np.zeros(terms.shape[1])
    for _ in range(ROUNDS):
        chance = expit(terms @ coef)
        information = (terms.T * (chance * (1 - chance))) @ terms + PENALTY * np.eye(len(coef))
        coef += np.linalg.solve(information, terms.T @ (outcome - chance) - PENALTY * coef)
    return log_expit(terms @ coef)
