"""The Yeo-Johnson LMS family, and its penalised regression for many markers at once.

    z = (ψ(u; λ) − μ) / σ ~ N(0, 1),    η = (μ, log σ, s),    λ = 1 + 0.999 · tanh(s)

Each of the three predictors in η is linear in a design of its own. λ stays between 0 and 2, so the
density is proper and every quantile is finite.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import log_ndtr

from skadprog._numerics import yeo_johnson
from skadprog._numerics.normal import LOG_ROOT_2PI, tail_moments

Eta = Sequence[NDArray] | NDArray
LAMBDA_REACH = 0.999
# a block of cells stays in the processor's cache
MARKERS_AT_ONCE = 128
CELLS_AT_ONCE = 2**15
PAIRS = list(combinations_with_replacement(range(3), 2))


def to_lambda(s: NDArray) -> NDArray:
    return 1 + LAMBDA_REACH * np.tanh(s)


def zscore(u: NDArray, eta: Eta) -> NDArray:
    return (yeo_johnson.forward(yeo_johnson.signed_log(u), to_lambda(eta[2])) - eta[0]) * np.exp(-eta[1])


def value(z: NDArray, eta: Eta) -> NDArray:
    """The u whose score is z."""
    return yeo_johnson.inverse(eta[0] + np.exp(eta[1]) * z, to_lambda(eta[2]))


def log_likelihood(u: NDArray, side: NDArray, eta: Eta) -> NDArray:
    """Log-density of u, or log-probability of its tail where `side` marks it as censored."""
    return _log_likelihood(zscore(u, eta), yeo_johnson.signed_log(u), side, eta[1], to_lambda(eta[2]))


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
    return LMSFit(np.split(np.vstack(coef).T, ends[:-1]), max(n_iter), np.concatenate(converged))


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
        self.blocks = [slice(ends[k], ends[k + 1]) for k in range(3)]

    def evaluate(self, coef: NDArray, markers: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Objective (markers,), gradient (markers, k) and information (markers, k, k) at `coef`."""
        gradient = -coef @ self.penalty
        objective = 0.5 * (gradient * coef).sum(axis=1)
        information = np.tile(self.penalty, (len(markers), 1, 1))
        size = max(CELLS_AT_ONCE // max(len(markers), 16), 1)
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
            products: dict[tuple[int, int], NDArray] = {}  # predictors often share a design
            for (a, b), curvature in zip(PAIRS, curvatures, strict=True):
                key = (id(self.designs[a]), id(self.designs[b]))
                if key not in products:
                    products[key] = np.einsum("ni,nj->nij", X[a], X[b]).reshape(len(X[a]), -1)
                part = (curvature @ products[key]).reshape(len(markers), X[a].shape[1], -1)
                information[:, self.blocks[a], self.blocks[b]] += part
                if a != b:
                    information[:, self.blocks[b], self.blocks[a]] += part.mT
        return objective, gradient, information


def _cell_terms(
    L: NDArray, side: NDArray, weight: NDArray, jitter: NDArray, eta: Eta
) -> tuple[NDArray, list[NDArray], list[NDArray]]:
    """The log-likelihood per marker, and per cell its derivatives in η and their information.

    With J = −∂z/∂η and v = ∂(log σ − log ψ′)/∂η the score is z·J − v. JJᵀ + vvᵀ is positive
    semi-definite in every cell, and its mean is the Fisher information.
    """
    log_sigma = np.clip(eta[1], -30, 30)
    lam = to_lambda(eta[2])
    lam_by_s = LAMBDA_REACH - (lam - 1) ** 2 / LAMBDA_REACH
    psi = yeo_johnson.forward(L, lam)
    precision = np.exp(-log_sigma)
    z = (psi - eta[0]) * precision
    blur = (jitter * precision) ** 2
    total = np.einsum("mn,mn->m", weight, _log_likelihood(z, L, side, log_sigma, lam) - 0.5 * blur)

    J = (precision, z, -yeo_johnson.by_lambda(L, lam, psi) * precision * lam_by_s)
    pull = weight * z
    firmness = weight
    exact = weight
    if side.any():
        censored = side != 0
        mean, variance = tail_moments(z[censored], side[censored])
        firmness = weight.copy()
        exact = np.where(censored, 0.0, weight)
        pull[censored] = weight[censored] * mean
        firmness[censored] *= 1 - variance
    v = -L * lam_by_s
    exact_v = exact * v
    blur = weight * blur
    scores = [pull * J[0], pull * J[1] - exact + blur, pull * J[2] - exact_v]
    firm = [firmness * column for column in J]
    curvatures = [firm[a] * J[b] for a, b in PAIRS]
    curvatures[3] += exact + 2 * blur
    curvatures[4] += exact_v
    curvatures[5] += exact_v * v
    return total, scores, curvatures


def _maximise(problem: _Problem, max_iter: int, tol: float) -> tuple[NDArray, int, NDArray]:
    active = np.arange(len(problem.L))
    coef = np.zeros((len(active), len(problem.penalty)))
    objective, gradient, information = problem.evaluate(coef, active)
    # The first step moves μ alone: until the median is in place, spread and skew would chase it.
    mu = problem.blocks[0]
    step = np.zeros_like(coef)
    step[:, mu] = np.linalg.solve(information[:, mu, mu], gradient[:, mu, None])[..., 0]
    gain = np.full(len(active), np.inf)
    length = np.ones(len(active))
    n_iter = 0
    while len(active) and n_iter < max_iter:
        n_iter += 1
        trial = coef[active] + length[active, None] * step[active]
        reached, gradient, information = problem.evaluate(trial, active)
        better = reached >= objective[active] - 1e-9
        moved = active[better]
        coef[moved] = trial[better]
        objective[moved] = reached[better]
        step[moved] = np.linalg.solve(information[better], gradient[better, :, None])[..., 0]
        gain[moved] = (step[moved] * gradient[better]).sum(axis=1)
        length[active] = np.where(better, np.minimum(2 * length[active], 1), length[active] / 3)
        active = active[gain[active] > tol]
    return coef, n_iter, gain <= tol
