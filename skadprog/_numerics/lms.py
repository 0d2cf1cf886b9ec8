"""The Yeo-Johnson LMS family, and its penalised regression for many markers at once.

    z = (ψ(u; λ) − μ) / σ ~ N(0, 1),    η = (μ, log σ, s),    λ = 1 + 0.999 · tanh(s)

Each of the three predictors in η is linear in a design of its own. λ stays between 0 and 2, so the
density is proper and every quantile is finite.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import log_ndtr

from skadprog._numerics import yeo_johnson
from skadprog._numerics.normal import LOG_ROOT_2PI, tail_moments
from skadprog._numerics.tolerances import SLACK

Eta = Sequence[NDArray] | NDArray
LAMBDA_REACH = 0.999
# A block of so many cells stays in the processor's cache.
CELLS_AT_ONCE = 2**15
MARKERS_AT_ONCE = 128
MOST_ROWS_AT_ONCE = 2**11  # so that the products of the designs' columns fit in there too
MOST_LOG_SIGMA = 30  # keeps a wild trial step from overflowing
BACK_OFF = 3  # a step that failed is shortened so many times
MU, LOG_SIGMA, SKEW = range(3)  # the places of the predictors in η
PAIRS = list(combinations_with_replacement((MU, LOG_SIGMA, SKEW), 2))


def to_lambda(s: NDArray) -> NDArray:
    return 1 + LAMBDA_REACH * np.tanh(s)


def zscore(u: NDArray, eta: Eta) -> NDArray:
    mu, log_sigma, skew = eta
    psi = yeo_johnson.forward(yeo_johnson.signed_log(u), to_lambda(skew))
    return (psi - mu) * np.exp(-log_sigma)


def value(z: NDArray, eta: Eta) -> NDArray:
    """The u whose score is z."""
    mu, log_sigma, skew = eta
    return yeo_johnson.inverse(mu + np.exp(log_sigma) * z, to_lambda(skew))


def log_likelihood(u: NDArray, side: NDArray, eta: Eta) -> NDArray:
    """Log-density of u, or log-probability of its tail where `side` marks it as censored."""
    _, log_sigma, skew = eta
    return _log_likelihood(zscore(u, eta), yeo_johnson.signed_log(u), side, log_sigma, to_lambda(skew))


def _log_likelihood(z: NDArray, L: NDArray, side: NDArray, log_sigma: NDArray, lam: NDArray) -> NDArray:
    result = (lam - 1) * L - (log_sigma + LOG_ROOT_2PI) - 0.5 * z * z
    if side.any():
        side = np.broadcast_to(side, z.shape)
        censored = side != 0
        result[censored] = log_ndtr(-z[censored] * side[censored])
    return result


@dataclass(frozen=True)
class LMSFit:
    coef: list[NDArray]  # for each predictor, (columns of its design, markers)
    n_iter: int
    converged: NDArray  # per marker


def fit_lms(
    u: NDArray,
    side: NDArray,
    jitter: NDArray,
    designs: Sequence[NDArray],
    penalties: Sequence[NDArray],
    weights: NDArray | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
) -> LMSFit:
    """Maximise Σ weights · log-likelihood − ½ coefᵀ · penalty · coef by Fisher scoring with step control.

    `u`, `side` and `weights` have shape (rows, markers), with NaN in `u` for gaps. `jitter` is each marker's
    rounding error, which keeps σ from collapsing onto tied values. The penalties must be positive definite.
    """
    weights = np.broadcast_to(1.0, u.shape) if weights is None else weights
    penalty = block_diag(*penalties)
    parts = []
    for start in range(0, u.shape[1], MARKERS_AT_ONCE):
        markers = slice(start, start + MARKERS_AT_ONCE)
        problem = _Problem(
            u[:, markers], side[:, markers], jitter[markers], designs, penalty, weights[:, markers]
        )
        parts.append(_maximise(problem, max_iter, tol))
    coef, n_iter, converged = zip(*parts, strict=True)
    ends = np.cumsum([design.shape[1] for design in designs])
    by_predictor = np.split(np.vstack(coef).T, ends[:-1])
    return LMSFit(by_predictor, max(n_iter), np.concatenate(converged))


class _Products:
    """The products of two designs' columns. Most are 0 throughout, as a B-spline overlaps few others."""

    def __init__(self, left: NDArray, right: NDArray) -> None:
        """Both are (columns, rows)."""
        self.left = left
        self.right = right
        self.symmetric = left is right
        overlap = np.abs(left) @ np.abs(right).T
        self.i, self.j = np.nonzero(np.triu(overlap) if self.symmetric else overlap)

    def at(self, rows: slice) -> NDArray:
        """(rows, pairs of columns)."""
        return (self.left[self.i, rows] * self.right[self.j, rows]).T

    def as_matrices(self, sums: NDArray) -> NDArray:
        """From a sum for each pair (markers, pairs), to (markers, left columns, right columns)."""
        matrices = np.zeros((len(sums), len(self.left), len(self.right)))
        matrices[:, self.i, self.j] = sums
        if self.symmetric:
            matrices[:, self.j, self.i] = sums
        return matrices


class _Problem:
    """The penalised likelihood of a batch of markers."""

    def __init__(
        self,
        u: NDArray,
        side: NDArray,
        jitter: NDArray,
        designs: Sequence[NDArray],
        penalty: NDArray,
        weights: NDArray,
    ) -> None:
        seen = ~np.isnan(u.T)
        self.weight = np.ascontiguousarray(seen * weights.T)  # (markers, rows)
        self.L = np.ascontiguousarray(yeo_johnson.signed_log(np.where(seen, u.T, 0.0)))
        self.side = np.ascontiguousarray(side.T)
        self.jitter = jitter
        self.designs = designs
        self.penalty = penalty
        ends = np.cumsum([0, *(design.shape[1] for design in designs)])
        self.blocks = [slice(start, end) for start, end in pairwise(ends)]

        # Predictors often share a design, and then its products too.
        columns = {id(design): np.ascontiguousarray(design.T) for design in designs}
        keys = {(a, b): (id(designs[a]), id(designs[b])) for a, b in PAIRS}
        distinct = {key: _Products(columns[key[0]], columns[key[1]]) for key in set(keys.values())}
        self.products = {pair: distinct[key] for pair, key in keys.items()}

    def evaluate(self, coef: NDArray, markers: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Objective (markers,), gradient (markers, k) and information (markers, k, k) at `coef`."""
        gradient = -coef @ self.penalty
        objective = 0.5 * (gradient * coef).sum(axis=1)
        sums = {pair: np.zeros((len(markers), len(products.i))) for pair, products in self.products.items()}
        size = min(CELLS_AT_ONCE // len(markers), MOST_ROWS_AT_ONCE)
        for start in range(0, self.L.shape[1], size):
            rows = slice(start, start + size)
            X = [design[rows] for design in self.designs]
            eta = [coef[:, block] @ x.T for block, x in zip(self.blocks, X, strict=True)]
            cells = (markers, rows)
            total, scores, curvatures = _cell_terms(
                self.L[cells], self.side[cells], self.weight[cells], self.jitter[markers, None], eta
            )
            objective += total
            for block, x, score in zip(self.blocks, X, scores, strict=True):
                gradient[:, block] += score @ x
            at_rows = {products: products.at(rows) for products in set(self.products.values())}
            for pair, products in self.products.items():
                sums[pair] += curvatures[pair] @ at_rows[products]

        information = np.tile(self.penalty, (len(markers), 1, 1))
        for (a, b), products in self.products.items():
            part = products.as_matrices(sums[a, b])
            information[:, self.blocks[a], self.blocks[b]] += part
            if a != b:
                information[:, self.blocks[b], self.blocks[a]] += part.mT
        return objective, gradient, information


def _cell_terms(
    L: NDArray, side: NDArray, weight: NDArray, jitter: NDArray, eta: Eta
) -> tuple[NDArray, list[NDArray], dict[tuple[int, ...], NDArray]]:
    """The log-likelihood per marker, and per cell its derivatives in η and their information.

    With J = −∂z/∂η and v = ∂(log σ − log ψ′)/∂η the score is z·J − v. JJᵀ + vvᵀ is positive
    semi-definite in every cell, and its mean is the Fisher information.
    """
    log_sigma = np.clip(eta[LOG_SIGMA], -MOST_LOG_SIGMA, MOST_LOG_SIGMA)
    lam = to_lambda(eta[SKEW])
    lam_by_s = LAMBDA_REACH - (lam - 1) ** 2 / LAMBDA_REACH
    psi = yeo_johnson.forward(L, lam)
    precision = np.exp(-log_sigma)
    z = (psi - eta[MU]) * precision
    blur = (jitter * precision) ** 2  # what rounding adds to z², on average
    total = np.einsum("mn,mn->m", weight, _log_likelihood(z, L, side, log_sigma, lam) - 0.5 * blur)

    J = (precision, z, -yeo_johnson.by_lambda(L, lam, psi) * precision * lam_by_s)
    # A censored cell counts with the mean of its tail, and with the information that the tail has lost.
    weighted_z = weight * z
    informative = weight
    exact = weight
    if side.any():
        censored = side != 0
        mean, variance = tail_moments(z[censored], side[censored])
        weighted_z[censored] = weight[censored] * mean
        informative = weight.copy()
        informative[censored] *= 1 - variance
        exact = np.where(censored, 0.0, weight)

    v = -L * lam_by_s
    exact_v = exact * v
    weighted_blur = weight * blur
    scores = [
        weighted_z * J[MU],
        weighted_z * J[LOG_SIGMA] - exact + weighted_blur,
        weighted_z * J[SKEW] - exact_v,
    ]
    weighted_J = [informative * column for column in J]
    curvatures: dict[tuple[int, ...], NDArray] = {(a, b): weighted_J[a] * J[b] for a, b in PAIRS}
    curvatures[LOG_SIGMA, LOG_SIGMA] += exact + 2 * weighted_blur
    curvatures[LOG_SIGMA, SKEW] += exact_v
    curvatures[SKEW, SKEW] += exact_v * v
    return total, scores, curvatures


def _maximise(problem: _Problem, max_iter: int, tol: float) -> tuple[NDArray, int, NDArray]:
    active = np.arange(len(problem.L))
    coef = np.zeros((len(active), len(problem.penalty)))
    objective, gradient, information = problem.evaluate(coef, active)
    # The first step moves μ alone: until the median is in place, spread and skew would chase it.
    mu = problem.blocks[MU]
    step = np.zeros_like(coef)
    step[:, mu] = np.linalg.solve(information[:, mu, mu], gradient[:, mu, None])[..., 0]
    gain = np.full(len(active), np.inf)
    length = np.ones(len(active))
    n_iter = 0
    while len(active) and n_iter < max_iter:
        n_iter += 1
        trial = coef[active] + length[active, None] * step[active]
        reached, gradient, information = problem.evaluate(trial, active)
        better = reached >= objective[active] - SLACK
        moved = active[better]
        coef[moved] = trial[better]
        objective[moved] = reached[better]
        step[moved] = np.linalg.solve(information[better], gradient[better, :, None])[..., 0]
        gain[moved] = (step[moved] * gradient[better]).sum(axis=1)
        length[active] = np.where(better, np.minimum(2 * length[active], 1), length[active] / BACK_OFF)
        active = active[gain[active] > tol]
    return coef, n_iter, gain <= tol
