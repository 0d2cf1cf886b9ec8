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
from skadprog._numerics.curves import Curves
from skadprog._numerics.normal import expected_scores
from skadprog._numerics.records import Records
from skadprog._numerics.scales import Scales, censoring, varies
from skadprog._numerics.splines import Spline
from skadprog._numerics.workers import Workers

SEGMENTS = 8
# Prior precisions of the level, slope and curvature of μ, log σ and the skew. Age and markers are in units
# of their SD. Chosen on simulated cohorts.
STIFFNESS = np.array([[1e-3, 0.02, 30.0], [0.03, 30.0, 100.0], [1.0, 100.0, 300.0]])
COVARIATE_PRECISION = 0.1
SITE_PRECISION = 4.0
LARGE_SITE = 1 / 40  # share of the subjects from which a site could bend the curves
FREE_PARAMETERS = 4  # what the penalised curves of a small cohort amount to, by simulation
MAX_ITER = 200
FEWEST_SUBJECTS = 3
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
            shifts = self.sites.of(site)
            mu = mu + shifts[0]
            log_sigma = log_sigma + shifts[1]
        return [np.where(self.fitted, mu, np.nan), log_sigma, skew]

    def zscore(self, cohort: Records) -> NDArray:
        return expected_scores(*self._scores_and_sides(cohort))

    def share_below(self, cohort: Records) -> NDArray:
        """Of the people at a bound, half count as below one another."""
        z, side = self._scores_and_sides(cohort)
        return np.where(side == 0, ndtr(z), (ndtr(z) + (side > 0)) / 2)

    def logpdf(self, cohort: Records) -> NDArray:
        return self.curves.logpdf(cohort.values, self.eta(cohort.x[:, 0], cohort.x[:, 1:], _site(cohort)))

    def adapt(self, cohort: Records, n_sites: int) -> "Norms":
        """With new sites, which `cohort` numbers from 0."""
        assert self.sites is not None
        controls = _controls(self.curves, replace(cohort, x=cohort.x - np.append(0, self.x_mean)))
        return replace(self, sites=self.sites.add(controls, n_sites))

    def _scores_and_sides(self, cohort: Records) -> tuple[NDArray, NDArray]:
        z = self.curves.zscore(cohort.values, self.eta(cohort.x[:, 0], cohort.x[:, 1:], _site(cohort)))
        return z, censoring(cohort.values, self.curves.bounds)


def fit_norms(cohort: Records, n_sites: int, bounds: NDArray, smoothness: float, workers: Workers) -> Norms:
    """Fit the markers in blocks that need about `workers.memory` bytes. With no sites, `n_sites` is 0."""
    age = cohort.x[:, 0]
    others = cohort.x[:, 1:]
    x_mean = others.mean(axis=0)
    x = np.column_stack([age, (others - x_mean) * varies(others.min(axis=0), others.max(axis=0))])
    size = int(np.clip(workers.memory / (BYTES_PER_CELL * len(x)), 1, lms.MARKERS_AT_ONCE))
    blocks = [slice(start, start + size) for start in range(0, cohort.values.shape[1], size)]
    tasks = (
        (replace(cohort, values=cohort.values[:, k], x=x), n_sites, bounds[:, k], smoothness) for k in blocks
    )
    return replace(_join(list(workers.map(_fit_block, tasks, len(blocks), "Norms"))), x_mean=x_mean)


def _fit_block(cohort: Records, n_sites: int, bounds: NDArray, smoothness: float) -> Norms:
    weights = person_weights(cohort)
    people = weights.sum(axis=0)
    curves, fit = _fit_curves(cohort, weights, bounds, smoothness)
    controls = _controls(curves, cohort)
    z = np.where(controls.weight > 0, controls.z, np.nan)
    sites = None
    if n_sites:
        sites = fit_sites(controls, n_sites)
        shifts = sites.of(_site(cohort))
        z = (z - shifts[0] / controls.sigma) * np.exp(-shifts[1])
    # New people lie further from the curves than those who drew them: σ² by (n + p) / (n − p).
    widening = np.minimum((FREE_PARAMETERS + cohort.x.shape[1] - 1) * reciprocal(people), 0.5)
    curves.coef[:, 1] += widening
    fitted = curves.scales.varies & (people > FEWEST_SUBJECTS - 0.5)
    change = fit_change(expected_scores(z * np.exp(-widening), controls.side), cohort.time, cohort.counts)
    n_iter = np.full(len(people), fit.n_iter)
    return Norms(curves, sites, change, fitted, fit.converged & change.converged, n_iter, np.empty(0))


def _fit_curves(
    cohort: Records, weights: NDArray, bounds: NDArray, smoothness: float
) -> tuple[Curves, lms.LMSFit]:
    age = cohort.x[:, 0]
    x = cohort.x[:, 1:]
    site = _site(cohort)
    ages = age if varies(age.min(), age.max()) else age[0] + np.array([-1.0, 1.0])
    scales = Scales.learn(cohort.values)
    spline = Spline.over(ages, SEGMENTS)
    per_sd = reciprocal(x.std(0))
    roughness = np.array([spline.penalty(k, ages.std()) * (smoothness if k else 1) for k in range(3)])
    penalties = list(np.tensordot(STIFFNESS, roughness, 1))
    # Large sites get a level of their own here, or one with older people would pass for an effect of age.
    share = np.bincount(site, np.repeat(1 / cohort.counts, cohort.counts)) / len(cohort.counts)
    large = np.flatnonzero((share > LARGE_SITE + 1e-9) & (share < 1 - 1e-9))
    precisions = np.repeat([COVARIATE_PRECISION, SITE_PRECISION], [len(per_sd), len(large)])
    penalties[0] = block_diag(penalties[0], np.diag(precisions))
    basis = spline(age)
    wide = np.hstack([basis, x * per_sd, site[:, None] == large]) if len(precisions) else basis
    # Likewise a spread of their own, or an older, noisier site would pass for spread that grows with age.
    penalties[1] = block_diag(penalties[1], SITE_PRECISION * np.eye(len(large)))
    by_site = np.hstack([basis, site[:, None] == large]) if len(large) else basis
    side = censoring(cohort.values, bounds)
    fit = lms.fit_lms(
        scales.fenced(cohort.values),
        side,
        scales.jitter,
        [wide, by_site, basis],
        penalties,
        weights,
        MAX_ITER,
    )
    coef = np.stack([part[: spline.size] for part in fit.coef], axis=1)
    effects = fit.coef[0][spline.size :][: len(per_sd)] * per_sd[:, None]
    return Curves(scales, bounds, spline, coef, effects), fit


def _controls(curves: Curves, cohort: Records) -> Controls:
    eta = curves.eta(cohort.x[:, 0], cohort.x[:, 1:])
    z = lms.zscore(curves.scales.fenced(cohort.values), eta)
    weights = person_weights(cohort) * curves.scales.varies
    return Controls(
        z, np.exp(eta[1]), censoring(cohort.values, curves.bounds) * (weights > 0), weights, _site(cohort)
    )


def _site(cohort: Records) -> NDArray:
    return np.zeros(len(cohort.time), dtype=int) if cohort.site is None else cohort.site


def _join(parts: list) -> Any:
    """Blocks of markers side by side. They share their spline."""
    first = parts[0]
    if len(parts) == 1 or first is None or isinstance(first, Spline):
        return first
    if is_dataclass(first):
        return type(parts[0])(*(_join([getattr(part, f.name) for part in parts]) for f in fields(first)))
    return np.concatenate(parts, axis=-1)
