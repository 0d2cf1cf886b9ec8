"""Norms of healthy ageing: LMS curves along age, the shifts of sites, and the course of a z-score.

In the records, the first covariate is age.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import ndtr

from skadprog._numerics import lms
from skadprog._numerics.ageing.change import Change, fit_change
from skadprog._numerics.ageing.mixed import reciprocal
from skadprog._numerics.ageing.sites import Controls, Sites, fit_sites
from skadprog._numerics.curves import COVARIATE_PRECISION, SEGMENTS, Curves, spline_penalties
from skadprog._numerics.normal import expected_scores
from skadprog._numerics.records import Records
from skadprog._numerics.scales import Scales, censoring, varies
from skadprog._numerics.splines import Spline
from skadprog._numerics.tolerances import SLACK
from skadprog._numerics.workers import Workers

# Prior precisions of the level, slope and curvature of μ, log σ and the skew. Age and markers are in units
# of their SD. Chosen on simulated cohorts.
STIFFNESS = np.array([[1e-3, 0.02, 30.0], [0.03, 30.0, 100.0], [1.0, 100.0, 300.0]])
SITE_PRECISION = 4.0  # a site's level and log σ lie about half an SD from the others'
LARGE_SITE = 1 / 40  # share of the subjects from which a site could bend the curves
FREE_PARAMETERS = 4  # what the penalised curves of a small cohort amount to, by simulation
MOST_WIDENING = 0.5  # of log σ; with fewer people than twice the parameters, the formula no longer holds
MAX_ITER = 200
FEWEST_SUBJECTS = 3  # to tell a level and a spread
BYTES_PER_CELL = 200  # while fitting


def person_weights(cohort: Records) -> NDArray:
    """Per value, so that every person counts once for each marker, however often they came."""
    seen = ~np.isnan(cohort.values)
    measured = np.add.reduceat(seen, cohort.first, dtype=float)
    return seen * np.repeat(reciprocal(measured), cohort.counts, axis=0)


@dataclass(frozen=True)
class Norms:
    """Markers lie along the last axis of every array but `x_mean`."""

    curves: Curves
    sites: Sites | None
    change: Change
    fitted: NDArray
    converged: NDArray
    n_iter: NDArray
    x_mean: NDArray

    def eta(self, age: NDArray, x: NDArray, site: NDArray) -> list[NDArray]:
        """The predictors (rows, markers). A missing covariate is at its mean; site −1 is the typical one."""
        mu, log_sigma, skew = self.curves.eta(age, np.nan_to_num(x - self.x_mean))
        if self.sites is not None:
            level_shift, spread_shift = self.sites.of(site)
            mu = mu + level_shift
            log_sigma = log_sigma + spread_shift
        return [np.where(self.fitted, mu, np.nan), log_sigma, skew]

    def zscore(self, cohort: Records) -> NDArray:
        return expected_scores(*self._scores_and_sides(cohort))

    def share_below(self, cohort: Records) -> NDArray:
        """Of the people at a bound, half count as below one another."""
        z, side = self._scores_and_sides(cohort)
        below = ndtr(z)
        at_bound = np.where(side > 0, (below + 1) / 2, below / 2)
        return np.where(side == 0, below, at_bound)

    def logpdf(self, cohort: Records) -> NDArray:
        return self.curves.logpdf(cohort.values, self._eta_of(cohort))

    def adapt(self, cohort: Records, n_sites: int) -> "Norms":
        """With new sites, which `cohort` numbers from 0."""
        assert self.sites is not None
        centred = replace(cohort, x=cohort.x - np.append(0, self.x_mean))
        controls = _controls(self.curves, centred)
        return replace(self, sites=self.sites.add(controls, n_sites))

    def _eta_of(self, cohort: Records) -> list[NDArray]:
        return self.eta(cohort.x[:, 0], cohort.x[:, 1:], _site(cohort))

    def _scores_and_sides(self, cohort: Records) -> tuple[NDArray, NDArray]:
        z = self.curves.zscore(cohort.values, self._eta_of(cohort))
        return z, censoring(cohort.values, self.curves.bounds)


def fit_norms(cohort: Records, n_sites: int, bounds: NDArray, smoothness: float, workers: Workers) -> Norms:
    """Fit the markers in blocks that need about `workers.memory` bytes. With no sites, `n_sites` is 0."""
    age = cohort.x[:, 0]
    others = cohort.x[:, 1:]
    x_mean = others.mean(axis=0)
    varying = varies(others.min(axis=0), others.max(axis=0))
    x = np.column_stack([age, (others - x_mean) * varying])
    size = int(np.clip(workers.memory / (BYTES_PER_CELL * len(x)), 1, lms.MARKERS_AT_ONCE))
    blocks = [slice(start, start + size) for start in range(0, cohort.values.shape[1], size)]
    tasks = (
        (replace(cohort, values=cohort.values[:, k], x=x), n_sites, bounds[:, k], smoothness) for k in blocks
    )
    parts = list(workers.map(_fit_block, tasks, len(blocks), "Norms"))
    return replace(_join(parts), x_mean=x_mean)


def _fit_block(cohort: Records, n_sites: int, bounds: NDArray, smoothness: float) -> Norms:
    weights = person_weights(cohort)
    people = weights.sum(axis=0)
    curves, fit = _fit_curves(cohort, weights, bounds, smoothness)
    controls = _controls(curves, cohort)
    z = np.where(controls.weight > 0, controls.z, np.nan)
    sites = None
    if n_sites:
        sites = fit_sites(controls, n_sites)
        level_shift, spread_shift = sites.of(_site(cohort))
        z = (z - level_shift / controls.sigma) * np.exp(-spread_shift)

    # New people lie further from the curves than those who drew them: σ² by (n + p) / (n − p).
    n_parameters = FREE_PARAMETERS + cohort.x.shape[1] - 1
    widening = np.minimum(n_parameters * reciprocal(people), MOST_WIDENING)
    curves.coef[:, 1] += widening
    fitted = curves.scales.varies & (np.rint(people) >= FEWEST_SUBJECTS)

    scores = expected_scores(z * np.exp(-widening), controls.side)
    change = fit_change(scores, cohort.time, cohort.counts)
    converged = fit.converged & change.converged
    n_iter = np.full(len(people), fit.n_iter)
    return Norms(curves, sites, change, fitted, converged, n_iter, np.empty(0))


def _fit_curves(
    cohort: Records, weights: NDArray, bounds: NDArray, smoothness: float
) -> tuple[Curves, lms.LMSFit]:
    age = cohort.x[:, 0]
    x = cohort.x[:, 1:]
    ages = age if varies(age.min(), age.max()) else age[0] + np.array([-1.0, 1.0])
    scales = Scales.learn(cohort.values)
    spline = Spline.over(ages, SEGMENTS)
    basis = spline(age)
    per_sd = reciprocal(x.std(0))
    # Large sites get a level of their own here, or one with older people would pass for an effect of age.
    # Likewise a spread of their own, or an older, noisier site would pass for spread that grows with age.
    at_site = _site(cohort)[:, None] == _large_sites(cohort)
    n_covariates = x.shape[1]
    n_large = at_site.shape[1]

    mu_design = np.hstack([basis, x * per_sd, at_site]) if n_covariates or n_large else basis
    sigma_design = np.hstack([basis, at_site]) if n_large else basis
    designs = [mu_design, sigma_design, basis]

    mu_penalty, sigma_penalty, skew_penalty = spline_penalties(spline, ages.std(), STIFFNESS, smoothness)
    site_penalty = SITE_PRECISION * np.eye(n_large)
    penalties = [
        block_diag(mu_penalty, COVARIATE_PRECISION * np.eye(n_covariates), site_penalty),
        block_diag(sigma_penalty, site_penalty),
        skew_penalty,
    ]

    u = scales.fenced(cohort.values)
    side = censoring(cohort.values, bounds)
    fit = lms.fit_lms(u, side, scales.jitter, designs, penalties, weights, MAX_ITER)
    coef = np.stack([part[: spline.size] for part in fit.coef], axis=1)
    effects = fit.coef[0][spline.size : spline.size + n_covariates] * per_sd[:, None]
    return Curves(scales, bounds, spline, coef, effects), fit


def _large_sites(cohort: Records) -> NDArray:
    """Those that could bend the curves. An only site cannot."""
    row_weights = np.repeat(1 / cohort.counts, cohort.counts)
    share = np.bincount(_site(cohort), row_weights) / len(cohort.counts)
    return np.flatnonzero((share > LARGE_SITE + SLACK) & (share < 1 - SLACK))


def _controls(curves: Curves, cohort: Records) -> Controls:
    eta = curves.eta(cohort.x[:, 0], cohort.x[:, 1:])
    z = lms.zscore(curves.scales.fenced(cohort.values), eta)
    weights = person_weights(cohort) * curves.scales.varies
    side = censoring(cohort.values, curves.bounds) * (weights > 0)
    return Controls(z, np.exp(eta[1]), side, weights, _site(cohort))


def _site(cohort: Records) -> NDArray:
    return np.zeros(len(cohort.time), dtype=int) if cohort.site is None else cohort.site


def _join(parts: list) -> Any:
    """Blocks of markers side by side. They share their spline."""
    first = parts[0]
    if len(parts) == 1 or first is None or isinstance(first, Spline):
        return first
    if is_dataclass(first):
        joined = [_join([getattr(part, field.name) for part in parts]) for field in fields(first)]
        return type(parts[0])(*joined)
    return np.concatenate(parts, axis=-1)
