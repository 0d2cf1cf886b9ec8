"""Which factors stand for many markers, and what they leave of each."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from skadprog._numerics.course.factors import Factors, products, project
from skadprog._numerics.course.markers import typical_scores
from skadprog._numerics.records import Records

MOST_MARKERS = 24  # up to this many go into the filter as they are
MOST_KEPT = 12  # of more, this many with bounds or grades still do
ROUNDS = 4  # of guessing where in its interval each score lies


def learn_factors(
    records: Records, lower: NDArray, upper: NDArray, guides: NDArray, n_components: int
) -> Factors | None:
    """The factors span the markers' main components, and the ways in which they move with time and with
    each of the `guides` (rows, guides), such as the known progress.
    """
    if lower.shape[1] <= MOST_MARKERS:
        return None
    inexact = (lower < upper).mean(axis=0)
    summarised = inexact <= np.sort(inexact)[-MOST_KEPT - 1]
    lower, upper = lower[:, summarised], upper[:, summarised]
    time = records.time - records.means(records.time)[records.subject]
    guides = np.column_stack([time, guides])

    z, hidden = typical_scores(lower, upper), np.zeros((summarised.sum(),) * 2)
    factors = Factors(summarised, *_parts(records, z, hidden, guides, n_components))
    for _ in range(ROUNDS if inexact[summarised].any() else 0):
        z, hidden = _completed(factors, lower, upper, records.x)
        factors = Factors(summarised, *_parts(records, z, hidden, guides, n_components))
    return factors


def _completed(factors: Factors, lower: NDArray, upper: NDArray, x: NDArray) -> tuple[NDArray, NDArray]:
    """EM's expectation: each score's mean given its visit, and the covariance that those means hide."""
    offset, loadings = factors.offset(x), factors.loadings
    own = np.tile(factors.variances[0] + factors.variances[2], (len(x), 1))
    z, extra, _ = factors.stand_ins(lower - offset, upper - offset, own)
    seen = ~np.isnan(z)
    u, covariance, _ = project(
        loadings, np.nan_to_num(z), seen / (own + extra), np.linalg.inv(factors.spread)
    )
    guessed = extra / (own + extra)  # the share of each score that is taken from the factors
    means = z + guessed * (u @ loadings.T - z)
    shared = (guessed.T @ guessed) * (loadings @ covariance.mean(axis=0) @ loadings.T)
    hidden = shared + np.diag((guessed * own).sum(axis=0))
    return means + offset, hidden / np.maximum(seen.T @ seen.astype(float), 1)


def _parts(
    records: Records, z: NDArray, hidden: NDArray, guides: NDArray, n_components: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The loadings, the covariates' effects and the own variances."""
    z, seen = z.clip(-5, 5), ~np.isnan(z)
    design = np.column_stack([np.ones(len(z)), records.x])
    ridge = np.diag(np.append(1e-6, np.ones(records.x.shape[1])))
    squares = (seen.T @ products(design)).reshape(-1, *ridge.shape)
    effects = np.linalg.solve(squares + ridge, (np.nan_to_num(z).T @ design)[..., None])[..., 0].T
    z -= design @ effects

    filled = np.nan_to_num(z)
    covariance = filled.T @ filled / np.maximum(seen.T @ seen.astype(float), 1) + hidden
    main = _components(covariance, n_components)
    rest = z - filled @ main @ main.T
    trends = [_trend(records, z, guide) for guide in guides.T if _moves_with(records, rest, guide)]
    loadings = _loadings(covariance, np.column_stack([main, *trends]))

    total = np.ones(z.shape[1])
    for _ in range(2):
        u, _, leverage = project(loadings, filled, seen / total)
        level, drift, noise = _own_variances(records, (z - u @ loadings.T) / np.sqrt(1.001 - leverage))
        total = level + noise
    # Means of intervals vary less than the scores within them, and covary between visits less still.
    unseen = _left(loadings, hidden, total)
    gain = (1 + unseen / total) ** 2
    lasting = np.minimum(level * gain, np.maximum(level, 0.9 * (total + unseen)))
    return loadings, effects, np.array([lasting, drift * lasting / level, total + unseen - lasting])


def _left(loadings: NDArray, covariance: NDArray, own: NDArray) -> NDArray:
    """The own variances that this covariance between markers amounts to."""
    _, (least,), (leverage,) = project(loadings, 0 * own[None], 1 / own[None])
    weights = least @ (loadings / own[:, None]).T
    across = weights @ covariance
    taken = np.vecdot(loadings, 2 * across.T - loadings @ (across @ weights.T))
    return (np.diag(covariance) - taken).clip(0) / (1.001 - leverage)


def _components(covariance: NDArray, n_components: int) -> NDArray:
    scale = np.sqrt(np.diag(covariance) + 1e-6)
    main = np.linalg.eigh(covariance / np.outer(scale, scale)).eigenvectors[:, -n_components:]
    return orth(main * scale[:, None])


def _loadings(covariance: NDArray, directions: NDArray) -> NDArray:
    span = orth(directions, 1e-6)
    # Any basis of that span would do. In this one the factors are uncorrelated, with variance about 1.
    variances, axes = np.linalg.eigh(span.T @ covariance @ span)
    loadings = span @ axes * np.sqrt(np.maximum(variances, 1e-3))
    return loadings * np.where((loadings**3).sum(axis=0) < 0, -1, 1)


def _moves_with(records: Records, z: NDArray, guide: NDArray) -> bool:
    """Whether the markers together do, beyond chance. A factor of chance would seem to tell the stage."""
    slope, chance = _slopes(records, z, guide)
    n_subjects = len(np.unique(records.subject[~np.isnan(guide)]))
    # The mean of squared t-statistics, and three of its SDs.
    usual = 1 + 4 / max(n_subjects, 1) + 3 * np.sqrt(2 / len(slope))
    return bool(np.mean(slope**2 / (chance + 1e-100)) > usual)


def _trend(records: Records, z: NDArray, guide: NDArray) -> NDArray:
    """The direction in which the markers move with `guide`, without those that do so by chance alone."""
    slope, chance = _slopes(records, z, guide)
    slope *= np.maximum(1 - 2 * chance / (slope**2 + 1e-100), 0)
    return slope / (np.linalg.norm(slope) + 1e-100)


def _slopes(records: Records, z: NDArray, guide: NDArray) -> tuple[NDArray, NDArray]:
    """Each marker's slope on `guide`, and its variance over subjects."""
    rows = np.flatnonzero(~np.isnan(guide))
    known, first = ~np.isnan(z[rows]), np.unique(records.subject[rows], return_index=True)[1]
    guide, z = (np.where(known, v, 0.0) for v in (guide[rows, None], z[rows]))
    guide, z = ((v - v.sum(axis=0) / (known.sum(axis=0) + 1e-9)) * known for v in (guide, z))
    spread = (guide**2).sum(axis=0) + 1e-100
    slope = (guide * z).sum(axis=0) / spread
    chance = (np.add.reduceat(guide * (z - slope * guide), first) ** 2).sum(axis=0) / spread**2
    return slope, chance


def _own_variances(records: Records, errors: NDArray) -> NDArray:
    """By moments: half the squared change between two visits is noise + drift · gap / 2."""
    origin, target = records.pairs(2)
    total = np.nansum(errors**2, axis=0) / np.maximum((errors == errors).sum(axis=0), 1) + 1e-4
    halves = np.minimum((errors[target] - errors[origin]) ** 2 / 2, 4 * total)
    known, gaps = ~np.isnan(halves), records.time[target] - records.time[origin]
    halves, (n, span, squares) = np.fmax(halves, 0), gaps ** np.arange(3)[:, None] @ known
    change = (halves.sum(axis=0) + total / 2) / (n + 1)
    gap = (span + 1e-100) / np.maximum(n, 1e-100)
    # The share of drift in that change is too noisy to tell marker by marker. It is the slope of
    # halves / change on gaps / gap.
    along = (gaps @ halves / gap - halves.sum(axis=0)) / change
    share = np.clip(along.sum() / ((squares / gap**2 - n).sum() + 1), 0, 0.8)
    noise = np.maximum(change * (1 - share), 1e-4)
    return np.array([np.maximum(total - change, 0.01 * total), 2 * change * share / gap * (n > 0), noise])
