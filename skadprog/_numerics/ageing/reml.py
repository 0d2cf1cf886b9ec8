"""The profiled REML criterion of a linear mixed model, and its minimum, for a batch of markers.

With z = [x, y] and a subject's covariance σ²V, everything follows from G = Σ zᵀV⁻¹z:

    criterion = dof · log RSS + log det G_xx + Σ log det V,      RSS = G_yy − G_yx G_xx⁻¹ G_xy

V = I + Z D Zᵀ, where D = L Lᵀ and the entries of L are sinh φ. That is like log far from zero, and makes
a variance of zero an ordinary minimum. Shapes: m markers, p columns of x, k entries of φ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_ITER = 100
STEP = 1e-5  # of the finite differences of the gradient
GRID = np.array([0.15, 0.5, 1.0, 1.6, 2.3, 3.2, 4.5, 7.0])  # starts: the criterion can have two minima
ALL = slice(None)
LOWER_TRIANGLE = ([0, 1, 1], [0, 0, 1])  # the rows and columns of L that φ gives, with a random slope
LEAST_VARIANCE = 1e-30  # keeps its logarithm finite where the fit is exact
LEAST_CURVATURE = 1e-4  # keeps a Newton step finite where the criterion is flat
LEAST_GAIN = 1e-8  # in the criterion; a step that promises less ends the search
TIE = 1e-6  # criteria this close are equally good
BACK_OFF = 4  # a step that failed is shortened so many times


@dataclass(frozen=True)
class Point:
    """The criterion at φ of shape (..., m, k), and the generalised least squares that goes with it."""

    value: NDArray  # (..., m)
    gradient: NDArray  # (..., m, k)
    weights: NDArray  # (..., m, p + 1): (−β, 1), so that weights · z is the residual
    inverse: NDArray  # (..., m, p, p): G_xx⁻¹
    variance: NDArray  # (..., m): σ²


def _profile(gram: NDArray, log_det: NDArray, dof: NDArray, chain: Callable[[NDArray], NDArray]) -> Point:
    """`chain` turns the criterion's derivative in G into its gradient in φ."""
    inverse = np.linalg.inv(gram[..., :-1, :-1])
    weights = np.ones(gram.shape[:-1])
    weights[..., :-1] = -(inverse @ gram[..., :-1, -1:])[..., 0]
    residual_squares = (gram[..., -1] * weights).sum(axis=-1)
    variance = np.maximum(residual_squares / dof, LEAST_VARIANCE)
    by_gram = weights[..., None] * (weights / variance[..., None])[..., None, :]
    by_gram[..., :-1, :-1] += inverse
    log_det_xx = np.linalg.slogdet(gram[..., :-1, :-1]).logabsdet
    value = dof * np.log(variance) + log_det_xx + log_det
    return Point(value, chain(by_gram), weights, inverse, variance)


class RandomIntercept:
    """G = within + Σₙ betweenₙ / (1 + nθ), with subjects pooled by their number n of measurements."""

    starts = GRID[:, None]
    limit = np.arcsinh(1e5)  # subjects differ by so many SDs of the noise that there is no noise

    def __init__(self, total: NDArray, sums: NDArray, dof: NDArray) -> None:
        """`total` (m, p + 1, p + 1) is Σ zᵀz. `sums` (m, 1, p + 1, subjects) is each subject's Σ z."""
        self.sums = sums[:, 0]
        self.dof = dof
        counts = self.sums[:, 0].astype(int)
        self.n = np.flatnonzero(np.bincount(counts.ravel())[1:]) + 1
        self.subjects = np.empty((len(total), len(self.n)))
        self.between = np.empty((len(total), len(self.n), *total.shape[1:]))
        for j, n in enumerate(self.n):
            has = counts == n
            anywhere = has.any(axis=0)  # subjects come in order of visit count, so the span is short
            span = slice(np.argmax(anywhere), len(anywhere) - np.argmax(anywhere[::-1]))
            part = self.sums[..., span]
            self.between[:, j] = (part * has[:, None, span]) @ part.mT / n
            self.subjects[:, j] = np.count_nonzero(has, axis=1)
        self.within = total - self.between.sum(axis=1)

    def __call__(self, phi: NDArray, markers: NDArray | slice = ALL) -> Point:
        between = self.between[markers]
        subjects = self.subjects[markers]
        shrink = 1 / (1 + self.n * np.sinh(phi) ** 2)

        def chain(by_gram: NDArray) -> NDArray:
            by_shrink = np.einsum("mnij,...mij->...mn", between, by_gram)
            by_theta = (self.n * shrink * (subjects - shrink * by_shrink)).sum(axis=-1, keepdims=True)
            return by_theta * np.sinh(2 * phi)

        gram = self.within[markers] + np.einsum("mnij,...mn->...mij", between, shrink)
        log_det = -(subjects * np.log(shrink)).sum(axis=-1)
        return _profile(gram, log_det, self.dof[markers], chain)

    def factor(self, phi: NDArray) -> NDArray:
        return np.sinh(phi)[..., None]

    def levels(self, phi: NDArray, weights: NDArray) -> NDArray:
        """The best linear unbiased prediction of each subject's intercept: (m, subjects)."""
        theta = np.sinh(phi) ** 2
        n_values = self.sums[:, 0]
        residual_sums = (weights[:, None] @ self.sums)[:, 0]
        return theta / (1 + n_values * theta) * residual_sums


class RandomSlope:
    """Z is the first two columns of x. With C = Zᵀz and U = ZᵀV⁻¹z = (I + ZᵀZ D)⁻¹C, G = Σ zᵀz − Cᵀ D U."""

    starts = GRID[:, None] * [1, 0, 0.5]
    limit = np.arcsinh(1e3)  # lower than for an intercept alone, since det V is a difference of products

    def __init__(self, total: NDArray, sums: NDArray, dof: NDArray) -> None:
        """`sums` (m, 2, p + 1, subjects) is each subject's C."""
        self.total = total
        self.sums = sums
        self.dof = dof

    def __call__(self, phi: NDArray, markers: NDArray | slice = ALL) -> Point:
        sums = self.sums[markers]
        factor = self.factor(phi)
        solved, det = self._solve(factor, sums)

        def products(a: NDArray) -> NDArray:
            """Σ over subjects of a ⊗ U: (..., 2, p + 1, 2, p + 1)."""
            left = a.reshape(*a.shape[:-3], -1, a.shape[-1])
            right = solved.reshape(*solved.shape[:-3], -1, solved.shape[-1])
            return (left @ right.mT).reshape(*solved.shape[:-1], *solved.shape[-3:-1])

        def chain(by_gram: NDArray) -> NDArray:
            through_det = solved[..., :2, :].sum(axis=-1)
            through_gram = np.einsum("...aibj,...ij->...ab", products(solved), by_gram)
            by_factor = 2 * ((through_det - through_gram) @ factor)
            return by_factor[..., *LOWER_TRIANGLE] * np.cosh(phi)

        shared = np.einsum("...ab,...aibj->...ij", factor @ factor.mT, products(sums))
        gram = self.total[markers] - shared
        return _profile(gram, np.log(det).sum(axis=-1), self.dof[markers], chain)

    def factor(self, phi: NDArray) -> NDArray:
        factor = np.zeros((*phi.shape[:-1], 2, 2))
        factor[..., *LOWER_TRIANGLE] = np.sinh(phi)
        return factor

    def levels(self, phi: NDArray, weights: NDArray) -> NDArray:
        factor = self.factor(phi)
        solved, _ = self._solve(factor, self.sums)
        return np.einsum("ma,mj,majs->ms", (factor @ factor.mT)[:, 0], weights, solved)

    @staticmethod
    def _solve(factor: NDArray, sums: NDArray) -> tuple[NDArray, NDArray]:
        """U and det V. A 2 × 2 inverse is written out, as LAPACK would take a call per subject."""
        product = (factor @ factor.mT)[..., None, :, :] @ sums[:, :, :2]
        (a, b), (c, d) = np.moveaxis(product + np.eye(2)[..., None], (-3, -2), (0, 1))
        det = a * d - b * c
        inverse = np.stack([d, -b, -c, a], axis=-2).reshape(product.shape) / det[..., None, None, :]
        return np.einsum("...mabs,mbjs->...majs", inverse, sums), det


Criterion = RandomIntercept | RandomSlope


def around(criterion: Criterion, phi: NDArray, markers: NDArray | slice = ALL) -> tuple[Point, NDArray]:
    """The criterion at φ and one `STEP` along each axis, and its inverse Hessian, made positive definite."""
    k = phi.shape[1]
    steps = STEP * np.eye(k + 1, k, -1)  # the first is none
    points = criterion(phi + steps[:, None], markers)
    hessian = (points.gradient[1:] - points.gradient[0]).swapaxes(0, 1) / STEP
    curvature, axes = np.linalg.eigh(hessian)
    curvature = np.maximum(np.abs(curvature), LEAST_CURVATURE)
    return points, axes / curvature[:, None] @ axes.mT


def minimise(criterion: Criterion) -> tuple[NDArray, NDArray]:
    """φ (m, k) by Newton's method with step control, and each marker's number of iterations."""
    m = len(criterion.dof)
    k = criterion.starts.shape[1]
    starts = np.vstack([np.zeros(k), criterion.starts])
    values = criterion(np.broadcast_to(starts[:, None], (len(starts), m, k))).value
    phi = criterion.starts[values[1:].argmin(axis=0)]
    best = np.full(m, np.inf)
    step = np.zeros((m, k))
    gradient = np.zeros((m, k))
    n_iter = np.zeros(m, dtype=int)
    active = np.arange(m)
    for _ in range(MAX_ITER):
        points, inverse = around(criterion, phi[active] + step[active], active)
        better = points.value[0] < best[active]
        moved = active[better]
        phi[moved] += step[moved]
        best[moved] = points.value[0, better]
        gradient[moved] = points.gradient[0, better]
        newton = -(inverse[better] @ gradient[moved, :, None])[..., 0]
        newton /= np.maximum(np.abs(newton).max(axis=1, keepdims=True), 1)
        step[active] /= BACK_OFF
        step[moved] = np.clip(phi[moved] + newton, -criterion.limit, criterion.limit) - phi[moved]
        n_iter[active] += 1
        gain = np.abs((gradient * step).sum(axis=1))
        noiseless = np.abs(phi).max(axis=1) > criterion.limit - STEP
        active = np.flatnonzero((gain > LEAST_GAIN) & ~noiseless)
        if not len(active):
            break
    # The last step gains less than rounding can show, so it is taken on trust. Zero wins ties: the
    # criterion is flat where the data cannot tell subjects from noise.
    zero_is_best = values[0] < best + TIE
    return np.where(zero_is_best[:, None], 0, phi + step), n_iter
