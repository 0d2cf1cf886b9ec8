"""Which factors stand for many markers, and what they leave of each."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from skadprog._numerics.course.constants import (
    CLEAR_TREND,
    COMPLETION_ROUNDS,
    EFFECT_PRECISION,
    LEAST_FIRST_VARIANCE,
    MOST_KEPT,
    MOST_MARKERS,
    NEARLY_ZERO,
    ROUNDING,
    SMALL_SAMPLE_INFLATION,
    WIDE_SCORE_LIMIT,
)
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.markers import typical_scores
from skadprog._numerics.course.own_variances import own_variances
from skadprog._numerics.course.projection import products, project
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY


def learn_factors(
    records: Records, lower: NDArray, upper: NDArray, guides: NDArray, n_components: int
) -> Factors | None:
    """None if the markers are few.

    The factors span the markers' main components, and the ways in which they move with time and with each of
    the `guides` (rows, guides), such as the known progress.
    """
    if lower.shape[1] <= MOST_MARKERS:
        return None
    # The markers that most often give only an interval stay as they are.
    inexact = (lower < upper).mean(axis=0)
    summarised = inexact <= np.sort(inexact)[-MOST_KEPT - 1]
    lower, upper = lower[:, summarised], upper[:, summarised]
    time = records.time - records.means(records.time)[records.subject]
    guides = np.column_stack([time, guides])

    def fitted(z: NDArray, hidden: NDArray) -> Factors:
        z = z.clip(-WIDE_SCORE_LIMIT, WIDE_SCORE_LIMIT)
        effects, residuals = _without_covariates(z, records.x)
        loadings = _loadings(records, residuals, hidden, guides, n_components)
        return Factors(summarised, loadings, effects, own_variances(records, residuals, hidden, loadings))

    n_summarised = lower.shape[1]
    factors = fitted(typical_scores(lower, upper), np.zeros((n_summarised, n_summarised)))
    if inexact[summarised].any():
        for _ in range(COMPLETION_ROUNDS):
            factors = fitted(*_completed(factors, lower, upper, records.x))
    return factors


def _completed(factors: Factors, lower: NDArray, upper: NDArray, x: NDArray) -> tuple[NDArray, NDArray]:
    """EM's expectation: each score's mean given its visit, and the covariance that those means hide."""
    loadings = factors.loadings
    offset = factors.offset(x)
    own = np.tile(factors.own_among_people, (len(x), 1))
    z, extra, _ = factors.stand_ins(lower - offset, upper - offset, own)
    weights = ~np.isnan(z) / (own + extra)
    u, covariance, _ = project(loadings, np.nan_to_num(z), weights, np.linalg.inv(factors.spread))

    guessed = extra / (own + extra)  # the share of each score that is taken from the factors
    means = z + guessed * (u @ loadings.T - z)
    through_factors = (guessed.T @ guessed) * (loadings @ covariance.mean(axis=0) @ loadings.T)
    hidden = through_factors + np.diag((guessed * own).sum(axis=0))
    return means + offset, hidden / _n_pairs(z)


def _without_covariates(z: NDArray, x: NDArray) -> tuple[NDArray, NDArray]:
    """Each marker's mean and the covariates' effects on it, and the residuals."""
    # scikit-learn's `Ridge` takes no gaps, so it would need a fit for each of hundreds of markers.
    design = np.column_stack([np.ones(len(z)), x])
    penalty = np.diag([NEARLY_ZERO] + [EFFECT_PRECISION] * x.shape[1])
    squares = (~np.isnan(z).T @ products(design)).reshape(-1, *penalty.shape)
    sums = np.nan_to_num(z).T @ design
    effects = np.linalg.solve(squares + penalty, sums[..., None])[..., 0].T
    return effects, z - design @ effects


def _loadings(records: Records, z: NDArray, hidden: NDArray, guides: NDArray, n_components: int) -> NDArray:
    filled = np.nan_to_num(z)
    covariance = filled.T @ filled / _n_pairs(z) + hidden
    main = _main_components(covariance, n_components)
    rest = z - filled @ main @ main.T
    trends = [_trend(records, z, guide) for guide in guides.T if _moves_with(records, rest, guide)]
    span = orth(np.column_stack([main, *trends]), rcond=NEARLY_ZERO)

    # Any basis of that span would do. In this one the factors are uncorrelated, with variance about 1.
    variances, axes = np.linalg.eigh(span.T @ covariance @ span)
    loadings = span @ axes * np.sqrt(np.maximum(variances, LEAST_FIRST_VARIANCE))
    # An eigenvector's sign is arbitrary. This fixes it, whatever the order of the markers.
    return np.where((loadings**3).sum(axis=0) < 0, -loadings, loadings)


def _n_pairs(z: NDArray) -> NDArray:
    """For each two markers, the number of rows that have both; at least 1."""
    seen = (~np.isnan(z)).astype(float)
    return np.maximum(seen.T @ seen, 1)


def _main_components(covariance: NDArray, n_components: int) -> NDArray:
    """An orthonormal basis of the main components of the correlations."""
    sd = np.sqrt(np.diag(covariance) + NEARLY_ZERO)
    _, axes = np.linalg.eigh(covariance / np.outer(sd, sd))
    return orth(axes[:, -n_components:] * sd[:, None])


def _moves_with(records: Records, z: NDArray, guide: NDArray) -> bool:
    """Whether the markers together do, beyond chance. A factor of chance would seem to tell the stage."""
    slopes, variances = _slopes(records, z, guide)
    mean_square = np.mean(slopes**2 / (variances + TINY))  # of the t-statistics

    n_subjects = len(np.unique(records.subject[~np.isnan(guide)]))
    expected = 1 + SMALL_SAMPLE_INFLATION / max(n_subjects, 1)
    sd = np.sqrt(2 / len(slopes))
    return bool(mean_square > expected + CLEAR_TREND * sd)


def _trend(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """The direction in which the markers move with `guide`, without those that do so by chance alone."""
    slopes, variances = _slopes(records, z, guide)
    # As by Akaike's criterion, a slope whose squared t-statistic is under 2 is dropped.
    slopes *= np.maximum(1 - 2 * variances / (slopes**2 + TINY), 0)
    return slopes / (np.linalg.norm(slopes) + TINY)


def _slopes(records: Records, z: NDArray, guide: NDArray) -> tuple[NDArray, NDArray]:
    """Each marker's slope on `guide`, and that slope's variance by the scatter between subjects."""
    rows = np.flatnonzero(~np.isnan(guide))
    known = ~np.isnan(z[rows])

    def centred(values: NDArray) -> NDArray:
        values = np.where(known, values, 0.0)
        means = values.sum(axis=0) / (known.sum(axis=0) + ROUNDING)
        return (values - means) * known

    guide = centred(guide[rows, None])
    z = centred(z[rows])
    squares = (guide**2).sum(axis=0) + TINY
    slopes = (guide * z).sum(axis=0) / squares

    _, first_rows = np.unique(records.subject[rows], return_index=True)
    influence = np.add.reduceat(guide * (z - slopes * guide), first_rows)
    return slopes, (influence**2).sum(axis=0) / squares**2
