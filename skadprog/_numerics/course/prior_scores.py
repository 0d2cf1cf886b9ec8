"""Each subject's derivatives of their log-likelihood by the prior's parameters.

The derivative by a state's share is its posterior over its prior. The chain rule takes that back to the
parameters. Throughout, `by_...` is the derivative by what follows.
"""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import LEAST_RATE_SD
from skadprog._numerics.course.prior_shares import Shares
from skadprog._numerics.course.prior_terms import Terms

Scores = dict[str, NDArray]  # for some of the `Terms`, with a row per subject


def prior_scores(shares: Shares, posterior: NDArray) -> NDArray:
    """(subjects, parameters), from the `posterior` (subjects, states). One row of `shares` may serve all."""
    n_subtypes = shares.subtypes.shape[1]
    posterior = posterior.reshape(len(posterior), n_subtypes, -1, len(shares.layout.past))
    of_warps = posterior.sum(axis=1)
    by_rate = (1 - shares.floor) * of_warps.sum(axis=2) / shares.rates
    by_start = (1 - shares.floor) * of_warps / shares.starts
    n_stable_rates = 1 if shares.layout.stable else 0

    scores = _of_rates(shares, by_rate[:, :n_stable_rates], by_rate[:, n_stable_rates:])
    scores |= _of_stable_starts(shares, by_start[:, :n_stable_rates])
    scores |= _of_moving_starts(shares, by_start[:, n_stable_rates:], scores["stable"])
    scores |= _of_subtypes(shares, posterior.sum(axis=(2, 3)))
    return np.column_stack(Terms(**scores))


def _of_rates(shares: Shares, by_stable: NDArray, by_moving: NDArray) -> Scores:
    normal = shares.moving_rates
    stable = shares.stable
    by_mean, by_log_sd = normal.scores(normal.pulls((1 - stable[:, None]) * by_moving))
    by_log_rate = by_mean / shares.rate_sd
    learned_share = 1 - (LEAST_RATE_SD / shares.rate_sd) ** 2  # of the log rate's variance

    by_stable_share = by_stable.sum(axis=1) - np.vecdot(by_moving, normal.shares)
    by_log_odds = by_stable_share * stable * (1 - stable)
    return {
        "log_rate": by_log_rate,
        "faster": by_log_rate[:, None] * (shares.x - shares.pinned_x),
        "log_spread": by_log_sd * learned_share,
        "stable": by_log_odds,
        "steadier": by_log_odds[:, None] * shares.x,
    }


def _of_stable_starts(shares: Shares, by_share: NDArray) -> Scores:
    normal = shares.stable_starts
    by_share = normal.relative(by_share.sum(axis=1))
    by_mean, by_log_sd = normal.scores(normal.pulls(by_share))
    return {"stable_centre": by_mean / np.exp(shares.terms.stable_log_scale), "stable_log_scale": by_log_sd}


def _of_moving_starts(shares: Shares, by_share: NDArray, by_stable_log_odds: NDArray) -> Scores:
    normal = shares.moving_starts
    layout = shares.layout
    n_subjects, n_rates, _ = by_share.shape
    by_share = normal.relative(by_share) * (1 - shares.healthy[:, None, None])
    by_healthy_log_odds = shares.healthy * by_share[..., 0].sum(axis=1)
    # The more of the moving are enrolled, the smaller the share of the stable.
    by_share -= by_stable_log_odds[:, None, None] / n_rates

    pulls = normal.pulls(by_share)
    by_mean, by_log_sd = normal.scores(pulls)
    sd = np.exp(shares.terms.log_scale)
    by_centre = by_mean / sd
    by_log_enrolment = (by_share * normal.shares).sum(axis=1)  # of each start

    return {
        "centre": by_centre,
        "sooner": by_centre[:, None] * shares.x,
        "log_scale": by_log_sd,
        "untied": np.zeros((n_subjects, len(shares.terms.untied))),  # it is never learned
        "log_enrolment": by_log_enrolment @ layout.past,
        "bumps": by_log_enrolment @ layout.bumps,
        "healthy": by_healthy_log_odds[:, None] * shares.design,
    }


def _of_subtypes(shares: Shares, posterior: NDArray) -> Scores:
    residuals = posterior - shares.subtypes
    by_coef = shares.design[:, :, None] * residuals[:, None]
    return {"subtypes": by_coef.reshape(len(posterior), -1)}
