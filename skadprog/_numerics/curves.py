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
from skadprog._numerics.tolerances import TINY

SEGMENTS = 8  # of a spline; more than its penalty lets a curve use
# Prior precisions of the level, slope and curvature of μ, log σ and the skew, for independent visits.
# Progress and markers are in units of their SD. Chosen on simulated cohorts.
STIFFNESS = np.array([[1e-3, 0.02, 4.0], [0.03, 10.0, 40.0], [0.3, 30.0, 100.0]])
COVARIATE_PRECISION = 0.1  # of an effect in SDs per SD: enough to settle collinear covariates
RANKING_POINTS = 50  # of progress, over which a marker's discriminability is averaged
CROSSING_POINTS = 25  # of progress, between which a median is taken as straight
LIGHT_SMOOTHING = 1e-3  # keeps a projection on the splines regular where a segment has no visit
TILTED_CELLS = 2**18  # at a time, so that memory stays flat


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
        eta = np.tensordot(self.spline(progress), self.coef, 1)
        low, high = self.span
        for edge, outward in ((low, -1), (high, 1)):
            beyond = outward * (progress - edge) > 0
            if beyond.any():
                eta[beyond] += self._levelling_off(edge, outward, np.abs(progress[beyond] - edge))
        mu, log_sigma, skew = np.moveaxis(eta, -2, 0)
        if x is not None and x.size:
            mu = mu + x @ self.effects
        return [mu, log_sigma, skew]

    def _levelling_off(self, edge: float, outward: int, distance: NDArray) -> NDArray:
        """What the predictors add at each `distance` beyond an edge: at most what they moved since onset."""
        low, high = self.span
        onset = 0 if low < 0 < high else (low + high) / 2
        at_edge, at_onset = self.spline(np.array([edge, onset]), self.coef)
        slope = outward * self.spline(np.asarray(edge), self.coef, derivative=1)
        reach = np.abs(at_edge - at_onset) + TINY
        share = -np.expm1(-np.abs(slope) * distance[:, None, None] / reach)
        return np.sign(slope) * reach * share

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
        eta = self.eta(np.linspace(self.span[0], self.span[1], RANKING_POINTS))
        medians = self.value(np.zeros(1), eta)
        below_highest = ndtr(self.zscore(medians.max(axis=0), eta))
        below_lowest = ndtr(self.zscore(medians.min(axis=0), eta))
        return np.nan_to_num((below_highest - below_lowest).mean(axis=0))

    def pointed_progress(self, y: NDArray, x: NDArray) -> NDArray:
        """Where in the span the median passes through y, or else comes nearest to it."""
        nodes = np.linspace(self.span[0], self.span[1], CROSSING_POINTS)
        medians = lms.value(np.zeros(1), self.eta(nodes[:, None], x))
        gap = self.scales.forward(y) - medians  # (nodes, rows, markers)
        crosses = (gap[:-1] > 0) != (gap[1:] > 0)
        found = crosses.any(axis=0)

        # Of several crossings, the one nearest the middle, where the curves are best known.
        steps = np.arange(len(crosses))
        central_first = np.lexsort((-steps, np.abs(steps - steps.mean())))
        step = central_first[crosses[central_first].argmax(axis=0)]
        left = np.take_along_axis(gap, step[None], 0)[0]
        right = np.take_along_axis(gap, step[None] + 1, 0)[0]
        share_of_step = left / np.where(found, left - right, 1.0)
        crossing = nodes[step] + (nodes[1] - nodes[0]) * share_of_step

        nearest = nodes[np.abs(gap).argmin(axis=0)]
        pointed = np.where(found, crossing, nearest)
        pointed = np.where(self.scales.varies, pointed, nodes.mean())
        return np.where(np.isnan(y), np.nan, pointed)


def spline_penalties(spline: Spline, unit: float, stiffness: NDArray, smoothness: float) -> list[NDArray]:
    """For μ, log σ and the skew. `smoothness` scales the terms for slope and curvature."""
    level = spline.penalty(0, unit)
    slope = spline.penalty(1, unit) * smoothness
    curvature = spline.penalty(2, unit) * smoothness
    return list(np.tensordot(stiffness, np.array([level, slope, curvature]), 1))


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
    smoothness = smoothness * len(subject) / len(np.unique(subject))
    scales = Scales.learn(y)
    spline = Spline.over(progress, SEGMENTS)
    unit = float(progress.std())
    basis = spline(progress)
    penalties = spline_penalties(spline, unit, STIFFNESS, smoothness)
    penalties[0] = block_diag(penalties[0], COVARIATE_PRECISION * np.eye(x.shape[1]))
    designs = [np.hstack([basis, x]) if x.size else basis, basis, basis]
    u = scales.fenced(y)
    side = censoring(y, bounds)
    fit = lms.fit_lms(u, side, scales.jitter, designs, penalties, max_iter=max_iter)

    # Change within subjects corrects the slope of μ.
    coef = np.stack([part[: spline.size] for part in fit.coef], axis=1)
    centred = (progress - progress.mean()) / unit
    curvature = spline.penalty(2, unit) * smoothness
    to_coef = np.linalg.solve(basis.T @ basis + LIGHT_SMOOTHING * curvature, basis.T)
    n_markers = u.shape[1]
    n_batches = min(u.size // TILTED_CELLS + 1, n_markers)
    for markers in np.array_split(np.arange(n_markers), n_batches):
        eta = [design @ part[:, markers] for design, part in zip(designs, fit.coef, strict=True)]
        z = expected_scores(lms.zscore(u[:, markers], eta), side[:, markers])
        shift = np.exp(eta[1]) * np.outer(centred, tilt(z, centred, subject))
        coef[:, 0, markers] += to_coef @ shift
    effects = fit.coef[0][spline.size :]
    return Curves(scales, bounds, spline, coef, effects), fit
