"""A penalised Poisson regression whose coefficients obey linear limits, which no library's solver takes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

from skadprog._numerics.calibration.constants import LONGEST_POISSON_STEP, MOST_POISSON_ROUNDS
from skadprog._numerics.calibration.design import Design


@dataclass(frozen=True)
class Limits:
    """`rows @ coef` must stay at `least` or above. The rows are independent."""

    rows: NDArray
    least: NDArray

    @classmethod
    def none(cls, n_coefficients: int) -> "Limits":
        return cls(np.empty((0, n_coefficients)), np.empty(0))

    def beside(self, other: "Limits") -> "Limits":
        """For these coefficients, followed by the other's."""
        return Limits(block_diag(self.rows, other.rows), np.append(self.least, other.least))


@dataclass(frozen=True)
class Poisson:
    design: Design
    events: NDArray
    expected: NDArray  # where all coefficients are 0
    limits: Limits

    def around(self, coef: NDArray) -> tuple[NDArray, NDArray]:
        """The residuals and the information."""
        expected = self.expected * np.exp(self.design.times(coef))
        return self.events - expected, self.design.information(expected)

    def solve(self, coef: NDArray, penalty: NDArray, tol: float) -> NDArray:
        """Newton's method from `coef`, until a step would gain less than `tol`."""
        for _ in range(MOST_POISSON_ROUNDS):
            residuals, information = self.around(coef)
            gradient = self.design.total(residuals) - penalty * coef
            step = self._allowed_step(coef, gradient, information + np.diag(penalty))
            if step @ gradient < tol:
                break
            largest_rise = self.design.times(step).max(initial=0)
            coef = coef + step / max(1, largest_rise / LONGEST_POISSON_STEP)
        return coef

    def _allowed_step(self, coef: NDArray, gradient: NDArray, information: NDArray) -> NDArray:
        """Where the information is the identity, the best allowed step is the one nearest to Newton's."""
        root = cholesky(information)
        step = solve_triangular(root, gradient, trans="T")
        if len(self.limits.rows):
            normals = solve_triangular(root, self.limits.rows.T, trans="T")
            shortfall = self.limits.least - self.limits.rows @ coef
            step = _nearest_allowed(step, normals, shortfall)
        return solve_triangular(root, step)


def _nearest_allowed(point: NDArray, normals: NDArray, least: NDArray) -> NDArray:
    """The nearest point whose products with the `normals`, which are independent columns, are at `least`."""
    corner = np.linalg.lstsq(normals.T, least)[0]
    forces = nnls(normals, corner - point, maxiter=30 * len(least))[0]
    return point + normals @ forces
