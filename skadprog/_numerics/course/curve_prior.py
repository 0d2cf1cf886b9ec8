"""What is believed of the curves before any data.

- Most combinations of many markers say nothing of progress, and their wiggles must not pass for evidence.
- Subtypes depart from the common curves in few ways, such as "earlier" and "later", whatever the marker.

Both penalties are log-determinants. Those allow a direction in full once the data have proved it, and hold
the others back.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    COEFFICIENT_PRECISION,
    COMMON_START_PRECISION,
    CURVATURE_WEIGHT,
    DEPARTURE_ROUGHNESS_WEIGHT,
    EFFECT_PRECISION,
    FREE_DEPARTURE,
    FREE_ROUGHNESS,
    PRACTICE_SCALE,
    SLOPE_WEIGHT,
)
from skadprog._numerics.splines import Spline


@dataclass(frozen=True)
class CurvePrior:
    """`coef` is that of `Dynamics`: (subtypes × basis + covariates + 1, markers)."""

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
        """Minus the log-density."""
        roughness, departures = self._scatters(coef)
        of_roughness = self._roughness_weight * np.linalg.slogdet(roughness).logabsdet
        of_departures = self._departure_weight(coef) * np.linalg.slogdet(departures).logabsdet
        of_sizes = (self._ridge(coef) @ coef**2).sum()
        of_practice = cauchy_penalty(coef[-1], PRACTICE_SCALE)
        return float((of_roughness + of_departures + of_sizes) / 2 + of_practice)

    def curvature(self, coef: NDArray) -> NDArray:
        """The quadratic in `coef.ravel()` that touches `value` from above; a mild one for flat curves."""
        n_terms, n_markers = coef.shape
        if coef.any():
            roughness, departures = self._scatters(coef)
            between_markers = self._roughness_weight * np.linalg.inv(roughness)
            along_progress = self._departure_weight(coef) * np.linalg.inv(departures)
        else:
            between_markers = np.eye(n_markers)
            along_progress = self._departure_size

        # These two are over the terms, and have zeros for those that are not the curves'.
        curves = slice(self.n_subtypes * self.spline.size)
        averaging = np.full((self.n_subtypes, self.n_subtypes), 1 / self.n_subtypes)
        common, own = np.zeros((2, n_terms, n_terms))
        common[curves, curves] = np.kron(averaging / self.n_subtypes, self._roughness)
        own[curves, curves] = np.kron(np.eye(self.n_subtypes) - averaging, along_progress)
        own += np.diag(self._ridge(coef))

        curvature = np.kron(common, between_markers)
        for k in range(n_markers):
            curvature[k::n_markers, k::n_markers] += own
        curvature[-n_markers:, -n_markers:] += np.diag(cauchy_precision(coef[-1], PRACTICE_SCALE))
        return curvature

    def _scatters(self, coef: NDArray) -> tuple[NDArray, NDArray]:
        """The common curves' roughness (markers, markers), and the subtypes' departures (basis, basis)."""
        size = self.spline.size
        n_markers = coef.shape[1]
        curves = coef[: self.n_subtypes * size].reshape(self.n_subtypes, size, n_markers)
        common = curves.mean(axis=0)
        roughness = common.T @ self._roughness @ common + FREE_ROUGHNESS * np.eye(n_markers)
        from_common = np.hstack(curves - common)
        departures = from_common @ from_common.T + FREE_DEPARTURE * np.linalg.inv(self._departure_size)
        return roughness, departures

    @property
    def _roughness_weight(self) -> float:
        return self.smoothness * (self.spline.size - 1)

    def _departure_weight(self, coef: NDArray) -> float:
        n_free_curves = (self.n_subtypes - 1) * coef.shape[1]
        return n_free_curves / 2

    def _ridge(self, coef: NDArray) -> NDArray:
        """The precision of each row of `coef`."""
        is_curve = np.arange(len(coef)) < self.n_subtypes * self.spline.size
        return np.where(is_curve, COEFFICIENT_PRECISION, EFFECT_PRECISION)

    @cached_property
    def _roughness(self) -> NDArray:
        """The quadratic form that gives a curve's roughness from its coefficients."""
        curvature = self.spline.penalty(2, self.timescale)
        slope = self.spline.penalty(1, self.timescale)
        return CURVATURE_WEIGHT * curvature + SLOPE_WEIGHT * slope

    @cached_property
    def _departure_size(self) -> NDArray:
        """The same for the size of a subtype's departure."""
        size = self.spline.penalty(0, self.timescale) + DEPARTURE_ROUGHNESS_WEIGHT * self._roughness
        size[0, 0] += COMMON_START_PRECISION
        return size


def cauchy_penalty(values: NDArray, scale: float) -> float:
    """Minus the log-density, up to a constant."""
    return float(np.log1p((values / scale) ** 2).sum())


def cauchy_precision(values: NDArray, scale: float) -> NDArray:
    """Of the normal prior that pulls on each of these values as Cauchy's does."""
    return 2 / (scale**2 + values**2)
