"""Linear mixed models for many markers that share a design, each with gaps of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.ageing import reml
from skadprog._numerics.tolerances import SLACK

BATCH_CELLS = 2**20  # 8 MB at a time, which stays in the cache
NOISE_FLOOR = 1e-10  # share of a marker's variance; keeps the criterion finite where the fit is exact
SUM_ERROR = 1e-14  # per row, a little more than the rounding error of a sum of standardised squares
CONSTANT = 1e-13  # an SD below this share of the mean is rounding
SLOPE_ARRAYS = 8  # a random slope needs about so many times the memory


@dataclass(frozen=True)
class MixedModels:
    """One fit per marker (the first axis), in the units of the data. NaN is what the data cannot tell."""

    coef: NDArray  # (m, p), the intercept first
    se: NDArray  # (m, p)
    df: NDArray  # (m, p), Satterthwaite's degrees of freedom
    subject_cov: NDArray  # (m, 1, 1), or (m, 2, 2) with a random slope
    residual_var: NDArray
    mean: NDArray
    sd: NDArray
    n_iter: NDArray

    def residuals(self, x: NDArray, y: NDArray) -> NDArray:
        """`y` (m, rows) less the population's prediction from `x` (p − 1, rows)."""
        result = np.nan_to_num(self.coef[:, 1:]) @ x
        result += self.coef[:, :1]
        return np.subtract(y, result, out=result)


def fit_mixed(x: NDArray, y: NDArray, counts: NDArray, slope: bool = False) -> tuple[MixedModels, NDArray]:
    """Fit y = β₀ + β·x + subject's intercept (+ subject's slope · x[0]) + noise, by REML.

    `x` is (p − 1, rows) and `y` is (m, rows), with NaN for gaps. Each subject's rows are adjacent, and
    `counts` says how many they are. Also returns the subjects' intercepts (m, subjects) at the mean `x[0]`.
    """
    order, blocks = _by_visit_count(counts)
    x, mean, sd = _standardise(x.take(order, axis=1))
    x = np.vstack([np.ones(len(order)), x])
    to_raw = np.diag(np.append(1, reciprocal(sd)))
    to_raw[0, 1:] = -mean * reciprocal(sd)
    cells_per_marker = x.size * (SLOPE_ARRAYS if slope else 1)
    size = max(1, BATCH_CELLS // cells_per_marker)
    batches = []
    for start in range(0, len(y), size):
        markers = y[start : start + size].take(order, axis=1)
        batches.append(_fit_batch(x, markers, blocks, to_raw, slope))
    *parts, levels = map(np.concatenate, zip(*batches, strict=True))
    place_by_count = np.argsort(np.argsort(counts, kind="stable"))
    return MixedModels(*parts), levels.take(place_by_count, axis=1)


def reciprocal(values: NDArray) -> NDArray:
    """1 / values, and 0 where they are 0 or NaN."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)


def _fit_batch(x: NDArray, y: NDArray, blocks: NDArray, to_raw: NDArray, slope: bool) -> tuple[NDArray, ...]:
    """The fields of `MixedModels`, then the subjects' levels. `to_raw` undoes the standardising of `x`."""
    z = np.empty((len(y), len(x) + 1, y.shape[1]))  # per marker, [x, y] with 0 in its gaps
    np.multiply(x, ~np.isnan(y)[:, None], out=z[:, :-1])
    z[:, -1], mean, sd = _standardise(y)
    total = z @ z.mT
    by_random_effect = np.stack([z, z * x[1]], axis=1) if slope else z[:, None]
    sums = _per_subject(by_random_effect, blocks)
    n = total[:, 0, 0].copy()
    repeated = sums[:, 0, 0].max(axis=1) > 1

    # A column that the others explain is set to zero, with a 1 on the diagonal to keep G invertible.
    known = _independent(total[:, :-1, :-1])
    dof = n - known.sum(axis=1)
    keep = np.column_stack([known, np.ones(len(y))])
    # Every term gets a little more than its rounding error, which without noise could leave this singular.
    for_terms = np.where(known, 0.0, 1.0) + SUM_ERROR * n[:, None]
    diagonal = np.column_stack([for_terms, NOISE_FLOOR * (n + 1)])
    total *= keep[:, None] * keep[..., None]
    total += diagonal[..., None] * np.eye(len(x) + 1)
    sums *= keep[:, None, :, None]

    kind = reml.RandomSlope if slope else reml.RandomIntercept
    criterion = kind(total, sums, np.maximum(dof, 1))
    phi, n_iter = reml.minimise(criterion)
    phi[~repeated] = 0
    points, inverse_hessian = reml.around(criterion, phi)
    weights = points.weights[0]
    levels = criterion.levels(phi, weights)
    levels[~repeated] = np.einsum("mj,mjs->ms", weights[~repeated], sums[~repeated, 0])

    to_known = to_raw * known[:, None]
    # Of each coefficient, at φ and at a step along each of its axes.
    variances = points.variance[..., None] * (to_known @ points.inverse * to_known).sum(axis=-1)
    unit = np.where(dof > 0, sd, np.nan)
    units = np.where(known, unit[:, None], np.nan)
    coef = -weights[:, :-1] @ to_raw.T * units
    coef[:, 0] += mean
    residual_var = points.variance[0] * unit**2
    n_random = 2 if slope else 1
    factor = to_raw[:n_random, :n_random] @ criterion.factor(phi)
    subject_cov = factor @ factor.mT * residual_var[:, None, None]
    se = np.sqrt(np.abs(variances[0])) * units
    df = _satterthwaite(variances, inverse_hessian, criterion.dof)
    n_iter[~repeated] = 0
    return coef, se, df, subject_cov, residual_var, mean, sd, n_iter, levels * sd[:, None]


def _satterthwaite(variances: NDArray, inverse_hessian: NDArray, dof: NDArray) -> NDArray:
    """df = 2 / Var(log v), where Var(log v) = 2 / dof + 2 gᵀH⁻¹g and g is the gradient of log v in φ."""
    gradient = (variances[1:] - variances[0]) * reciprocal(variances[0]) / reml.STEP
    from_phi = np.einsum("amp,mab,bmp->mp", gradient, inverse_hessian, gradient)
    return 1 / (1 / dof[:, None] + from_phi)


def _standardise(values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Scale each row in place, with 0 for gaps and throughout a constant. Also gives its mean and SD."""
    seen = ~np.isnan(values)
    n = np.count_nonzero(seen, axis=1)
    np.putmask(values, ~seen, 0)
    mean = values.sum(axis=1) / np.maximum(n, 1)
    values -= mean[:, None]
    values *= seen
    sd = np.sqrt(np.vecdot(values, values) / np.maximum(n - 1, 1))
    sd[sd < CONSTANT * np.abs(mean)] = 0
    values *= reciprocal(sd)[:, None]
    return values, mean, sd


def _independent(gram: NDArray) -> NDArray:
    """Which columns the earlier ones do not explain, by Gaussian elimination: (m, p)."""
    threshold = SLACK * gram[:, 0, 0]
    independent = np.empty(gram.shape[:2], dtype=bool)
    for j in range(gram.shape[1]):
        independent[:, j] = gram[:, j, j] > threshold
        pivot = reciprocal(gram[:, j, j] * independent[:, j])
        gram = gram - gram[:, j, :, None] * gram[:, j, None] * pivot[:, None, None]
    return independent


def _by_visit_count(counts: NDArray) -> tuple[NDArray, NDArray]:
    """An order of the rows as blocks of shape (visits, subjects), and those shapes.

    A sum per subject is then a few additions of long contiguous vectors.
    """
    starts = np.cumsum(counts) - counts
    blocks = np.column_stack(np.unique(counts, return_counts=True))
    rows = [starts[counts == n_visits] + np.arange(n_visits)[:, None] for n_visits, _ in blocks]
    return np.concatenate([block.ravel() for block in rows]), blocks


def _per_subject(z: NDArray, blocks: NDArray) -> NDArray:
    """Sums over each subject's rows, which lie along the last axis in the order of `_by_visit_count`."""
    ends = np.cumsum(blocks.prod(axis=1))
    parts = np.split(z, ends[:-1], axis=-1)
    sums = [
        part.reshape(*z.shape[:-1], *shape).sum(axis=-2) for part, shape in zip(parts, blocks, strict=True)
    ]
    return np.concatenate(sums, axis=-1)
