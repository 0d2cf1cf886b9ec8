"""Cubic B-splines and their roughness penalties."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline

DEGREE = 3


@dataclass(frozen=True)
class Spline:
    """A cubic B-spline basis between `breaks[0]` and `breaks[-1]`, flat outside. Its columns sum to 1."""

    breaks: NDArray

    @classmethod
    def over(cls, x: NDArray, segments: int) -> "Spline":
        """Breaks halfway between even spacing and the quantiles of `x`: dense where data are, never tied."""
        share = np.linspace(0, 1, segments + 1)
        return cls((np.quantile(x, share) + x.min() + share * np.ptp(x)) / 2)

    @property
    def size(self) -> int:
        return len(self.breaks) + 2

    def __call__(self, x: NDArray, coef: NDArray | None = None, derivative: int = 0) -> NDArray:
        """The curves with `coef` of shape (size, ...) at `x`; without `coef`, the basis (..., size)."""
        knots = np.pad(self.breaks, DEGREE, mode="edge")
        coef = np.eye(self.size) if coef is None else np.ascontiguousarray(coef)
        curves = BSpline.construct_fast(knots, coef, DEGREE)
        return curves(np.clip(x, self.breaks[0], self.breaks[-1]), nu=derivative)

    def halved(self) -> "Spline":
        """With a break between each two."""
        middles = (self.breaks[1:] + self.breaks[:-1]) / 2
        return Spline(np.sort(np.append(self.breaks, middles)))

    def penalty(self, derivative: int, unit: float) -> NDArray:
        """The matrix of ∫ (dᵏf/dxᵏ)² dx, with x measured in `unit`."""
        nodes, weights = np.polynomial.legendre.leggauss(DEGREE + 1)  # exact for a product of two cubics
        half_widths = np.diff(self.breaks)[:, None] / 2
        points = (self.breaks[:-1, None] + half_widths * (1 + nodes)).ravel()
        point_weights = (half_widths * weights).ravel()
        basis = self(points, derivative=derivative)
        return basis.T * point_weights @ basis * unit ** (2 * derivative - 1)
