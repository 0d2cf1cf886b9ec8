"""LMS curves along progress: fitting, extrapolation, and the distribution of each marker."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import ndtr

from skadprog._numerics import lms
from skadprog._numerics.normal import expected_scores
from skadprog._numerics.scales import Scales, censoring
from skadprog._numerics.splines import Spline
from skadprog._numerics.tilt import tilt

SEGMENTS = 8
# Prior precisions of the level, slope and curvature of μ, log σ and the skew, for independent visits.
# Progress and markers are in units of their SD. Chosen on simulated cohorts.
STIFFNESS = np.array([[1e-3, 0.02, 4.0], [0.03, 10.0, 40.0], [0.3, 30.0, 100.0]])


@dataclass(frozen=True)
class Curves:
    """Markers lie along the last axis of every array. `x` holds standardised covariates."""

    scales: Scales
    bounds: NDArray  # (2, markers)
    spline: Spline
    coef: NDArray  # (basis, 3, markers)
    effects: NDArray  # (covariates, markers), added to μ

    @property
    def span(self) -> NDArray:
        """The range of progress in training."""
        return self.spline.breaks[[0, -1]]

    def eta(self, progress: NDArray, x: NDArray | None = None) -> list[NDArray]:
        """The three predictors, each (..., markers). Beyond the span they level off exponentially."""
        eta = self.spline(progress, self.coef)
        low, high = self.span
        for edge, outward in ((low, -1), (high, 1)):
            beyond = outward * (progress - edge) > 0
            if beyond.any():
                at_edge, at_onset = self.spline(
                    np.array([edge, 0 if low < 0 < high else (low + high) / 2]), self.coef
                )
                slope = outward * self.spline(edge, self.coef, 1)
                reach = np.abs(at_edge - at_onset) + 1e-100
                distance = np.abs(progress[beyond] - edge)[:, None, None]
                eta[beyond] -= np.sign(slope) * reach * np.expm1(-np.abs(slope) * distance / reach)
        mu, log_sigma, skew = np.moveaxis(eta, -2, 0)
        return [mu if x is None or not x.size else mu + x @ self.effects, log_sigma, skew]

    def zscore(self, y: NDArray, eta: lms.Eta) -> NDArray:
        return lms.zscore(self.scales.forward(y), eta) * self.scales.varies

    def value(self, z: NDArray, eta: lms.Eta) -> NDArray:
        return np.clip(self.scales.inverse(lms.value(z, eta)), *self.bounds)

    def cdf(self, y: NDArray, eta: lms.Eta) -> NDArray:
        return np.where(y >= self.bounds[1], 1.0, ndtr(self.zscore(y, eta)))

    def logpdf(self, y: NDArray, eta: lms.Eta) -> NDArray:
        side = censoring(y, self.bounds)
        result = lms.log_likelihood(self.scales.forward(y), side, eta)
        result += np.where(side == 0, self.scales.log_slope(y), 0.0)
        result *= self.scales.varies
        return result

    def discriminability(self) -> NDArray:
        """The mean share of values that lie between a marker's lowest and highest median."""
        eta = self.eta(np.linspace(self.span[0], self.span[1], 50))
        medians = self.value(np.zeros(1), eta)
        between = ndtr(self.zscore(medians.max(axis=0), eta)) - ndtr(self.zscore(medians.min(axis=0), eta))
        return np.nan_to_num(between.mean(axis=0))

    def pointed_progress(self, y: NDArray, x: NDArray) -> NDArray:
        """Where in the span the median passes through y, or else comes nearest to it."""
        nodes = np.linspace(self.span[0], self.span[1], 25)
        gap = self.scales.forward(y) - lms.value(
            np.zeros(1), self.eta(nodes[:, None], x)
        )  # (nodes, rows, markers)
        crosses = (gap[:-1] > 0) != (gap[1:] > 0)
        # Of several crossings, the one nearest the middle, where the curves are best known.
        off_centre = np.abs(np.arange(len(nodes) - 1) - len(nodes) / 2 + 0.9)
        rank = np.argsort(off_centre)
        k = rank[crosses[rank].argmax(axis=0)][None]
        left = np.take_along_axis(gap, k, 0)[0]
        right = np.take_along_axis(gap, k + 1, 0)[0]
        found = crosses.any(axis=0)
        crossing = nodes[k[0]] + (nodes[1] - nodes[0]) * left / np.where(found, left - right, 1.0)
        pointed = np.where(found, crossing, nodes[np.abs(gap).argmin(axis=0)])
        return np.where(np.isnan(y), np.nan, np.where(self.scales.varies, pointed, nodes.mean()))


def fit_curves(
    y: NDArray,
    progress: NDArray,
    x: NDArray,
    subject: NDArray,
    bounds: NDArray,
    smoothness: float,
    max_iter: int,
) -> tuple[Curves, lms.LMSFit]:
    """Fit markers `y` (rows, markers) along `progress`. `smoothness` scales the roughness penalties."""
    # Repeated visits are not independent witnesses, so they need more smoothing than their number says.
    stiffness = smoothness * len(subject) / len(np.unique(subject))
    scales = Scales.learn(y)
    spline = Spline.over(progress, SEGMENTS)
    unit = float(progress.std())
    basis = spline(progress)
    roughness = np.array([spline.penalty(k, unit) * (stiffness if k else 1) for k in range(3)])
    penalties = list(np.tensordot(STIFFNESS, roughness, 1))
    penalties[0] = block_diag(penalties[0], 0.1 * np.eye(x.shape[1]))
    designs = [np.hstack([basis, x]) if x.size else basis, basis, basis]
    u = scales.fenced(y)
    side = censoring(y, bounds)
    fit = lms.fit_lms(u, side, scales.jitter, designs, penalties, max_iter=max_iter)

    coef = np.stack([part[: spline.size] for part in fit.coef], axis=1)
    centred = (progress - progress.mean()) / unit
    to_coef = np.linalg.solve(basis.T @ basis + 1e-3 * roughness[2], basis.T)
    for markers in np.array_split(np.arange(u.shape[1]), min(u.size // 2**18 + 1, u.shape[1])):
        eta = [design @ part[:, markers] for design, part in zip(designs, fit.coef, strict=True)]
        z = expected_scores(lms.zscore(u[:, markers], eta), side[:, markers])
        coef[:, 0, markers] += to_coef @ (np.exp(eta[1]) * np.outer(centred, tilt(z, centred, subject)))
    return Curves(scales, bounds, spline, coef, fit.coef[0][spline.size :]), fit
