"""What is believed of the curves before any data. Both penalties are log-determinants, which allow a
direction in full once the data have proved it, and hold the others back.

- Most combinations of many markers say nothing of progress, and their wiggles must not pass for evidence.
- Subtypes depart from the common curves in few ways, such as "earlier" and "later", whatever the marker.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.splines import Spline

CURVATURE, SLOPE = 10.0, 0.5  # weights of a curve's derivatives in its roughness, in timescales
CALM = 0.05  # the roughness that any combination of markers may have without evidence
APART, WIGGLE = 0.15, 0.3  # and the size of any way of departing, with its roughness's weight in that
TIED = 1e4  # the precision with which all subtypes start from the same scores
LEVEL, EFFECT = 0.01, 1.0  # prior precisions of a curve's coefficient, and of a covariate's effect
PRACTICE = 0.03  # the scale of Cauchy's prior on practice, which most markers lack and some have much of


@dataclass(frozen=True)
class CurvePrior:
    spline: Spline
    timescale: float
    smoothness: float
    n_subtypes: int

    @staticmethod
    @lru_cache(maxsize=8)
    def of(breaks: tuple[float, ...], timescale: float, smoothness: float, n_subtypes: int) -> "CurvePrior":
        """Every round of a fit gets the same one, whose matrices are then computed once."""
        return CurvePrior(Spline(np.array(breaks)), timescale, smoothness, n_subtypes)

    def value(self, coef: NDArray) -> float:
        """Minus the log-density of `coef` (subtypes × basis + covariates + 1, markers)."""
        between, shapes, freedoms = self._scatters(coef)
        logs = [np.linalg.slogdet(scatter).logabsdet for scatter in (between, shapes)]
        practice = np.log1p((coef[-1] / PRACTICE) ** 2).sum()
        return float((freedoms @ logs + (self._ridge(coef) @ coef * coef).sum()) / 2 + practice)

    def curvature(self, coef: NDArray) -> NDArray:
        """The quadratic in `coef.ravel()` that touches `value` from above; a mild one for flat curves."""
        between, shapes, freedoms = self._scatters(coef)
        mean, identity = np.full((self.n_subtypes,) * 2, 1 / self.n_subtypes), np.eye(coef.shape[1])
        between, shapes = freedoms[0] * np.linalg.inv(between), freedoms[1] * np.linalg.inv(shapes)
        if not coef.any():
            between, shapes = identity, self._departure
        rest = (0, len(coef) - self.n_subtypes * self.spline.size)
        common = np.pad(np.kron(mean / self.n_subtypes, self._roughness), rest)
        own = np.pad(np.kron(np.eye(self.n_subtypes) - mean, shapes), rest)
        practice = np.append(np.zeros(coef[:-1].size), 2 / (PRACTICE**2 + coef[-1] ** 2))
        return np.kron(common, between) + np.kron(own + self._ridge(coef), identity) + np.diag(practice)

    def _scatters(self, coef: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Of the common curves between markers, and of the departures along progress; then their weights."""
        size, m = self.spline.size, coef.shape[1]
        curves = coef[: self.n_subtypes * size].reshape(self.n_subtypes, size, m)
        common = curves.mean(axis=0)
        departures = np.hstack(curves - common)
        between = common.T @ self._roughness @ common + CALM * np.eye(m)
        shapes = departures @ departures.T + APART * np.linalg.inv(self._departure)
        return between, shapes, np.array([self.smoothness * (size - 1), (self.n_subtypes - 1) * m / 2])

    def _ridge(self, coef: NDArray) -> NDArray:
        n_curves = self.n_subtypes * self.spline.size
        return np.diag(np.where(np.arange(len(coef)) < n_curves, LEVEL, EFFECT))

    @cached_property
    def _roughness(self) -> NDArray:
        return CURVATURE * self.spline.penalty(2, self.timescale) + SLOPE * self.spline.penalty(
            1, self.timescale
        )

    @cached_property
    def _departure(self) -> NDArray:
        size = self.spline.penalty(0, self.timescale) + WIGGLE * self._roughness
        size[0, 0] += TIED
        return size
