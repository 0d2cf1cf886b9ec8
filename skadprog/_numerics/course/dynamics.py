"""The scores' mean curves along progress, the covariates' effects on them, and their covariances."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.covariances import Covariances, spectral
from skadprog._numerics.course.curve_prior import CurvePrior
from skadprog._numerics.course.part import Slope, joined, newton
from skadprog._numerics.splines import Spline

POINTS = 1024  # at which the curves are tabulated


@dataclass(frozen=True)
class Dynamics:
    """Most curves only rise or only fall. So their parameters are the rises between coefficients."""

    spline: Spline
    coef: NDArray  # (subtypes × basis + covariates + 1, markers); the last row is `first_test`
    covariances: Covariances
    timescale: float  # over which the disease changes markedly
    smoothness: float
    n_subtypes: int = 1
    turning: tuple[int, ...] = ()  # the scores whose curves may both rise and fall

    @property
    def n_curve_terms(self) -> int:
        return self.n_subtypes * self.spline.size

    @property
    def n_covariates(self) -> int:
        return len(self.coef) - self.n_curve_terms - 1

    @property
    def first_test(self) -> NDArray:
        """How far each score lies from its curve before any practice."""
        return self.coef[-1]

    @cached_property
    def basis(self) -> NDArray:
        return self.spline(np.linspace(self.spline.breaks[0], self.spline.breaks[-1], POINTS))

    @property
    def curve_coef(self) -> NDArray:
        """(subtypes, basis, markers)."""
        return self.coef[: self.n_curve_terms].reshape(self.n_subtypes, self.spline.size, -1)

    def mean(self, progress: NDArray, subtype: NDArray | int = 0) -> NDArray:
        """(rows, markers)."""
        return (self.spline(progress) @ self.curve_coef)[subtype, np.arange(len(progress))]

    def with_curves(self, curve_coef: NDArray) -> "Dynamics":
        """Of any number of subtypes."""
        coef = np.vstack([*curve_coef, self.coef[self.n_curve_terms :]])
        return replace(self, coef=coef, n_subtypes=len(curve_coef))

    def refined(self) -> "Dynamics":
        """The same curves, with a knot between each two."""
        finer = self.spline.halved()
        points = finer.halved().breaks
        conversion = np.linalg.lstsq(finer(points), self.spline(points))[0]
        return replace(self.with_curves(conversion @ self.curve_coef), spline=finer)

    def effects(self, x: NDArray) -> NDArray:
        return x @ self.coef[self.n_curve_terms : -1]

    def draw(self, level: NDArray, gaps: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """The level after each gap, and the noise of a visit there."""
        drift, noise = rng.standard_normal((2, *level.shape)) @ spectral(
            self.covariances.matrices[1:], np.sqrt
        )
        return level + drift * np.sqrt(gaps)[:, None], noise

    def information(self, precision: NDArray, design: NDArray) -> NDArray:
        """The sum of the Kronecker products of the smoother's factors, in the order of `coef.ravel()`."""
        (d, m), n = self.coef.shape, 2 * len(design)
        used = np.flatnonzero(np.triu(design.any(axis=(0, 1))))
        half = np.zeros((d * d, m * m))
        half[used] = design.reshape(n, -1)[:, used].T @ precision.reshape(n, -1)
        half = half.reshape(d, d, m, m)
        half += half.swapaxes(0, 1) * (1 - np.eye(d))[:, :, None, None]
        return half.swapaxes(1, 2).reshape(d * m, -1)

    def penalty(self) -> float:
        return self._curve_prior.value(self.coef) + self.covariances.penalty()

    def curve_penalty(self) -> NDArray:
        return self._curve_prior.curvature(self.coef)

    def slope(self, gradient: NDArray, information: NDArray, moments: NDArray) -> Slope:
        return joined([self.curve_slope(gradient, information), self.covariances.slope(moments)])

    def limit(self, step: NDArray) -> float:
        return float(np.abs(step).max() / 4)

    @cached_property
    def parameters(self) -> NDArray:
        return np.append(self._rises, self.covariances.parameters)

    def at(self, parameters: NDArray) -> "Dynamics":
        rises = parameters[: self.coef.size].reshape(self.coef.shape)
        coef = self._sums @ (rises * (rises * self._signs(rises) >= 0))
        return replace(self, coef=coef, covariances=self.covariances.at(parameters[self.coef.size :]))

    def curve_slope(self, gradient: NDArray, information: NDArray) -> Slope:
        (d, m), penalty = self.coef.shape, self.curve_penalty()
        gradient = (self._sums.T @ (gradient - (penalty @ self.coef.ravel()).reshape(d, m))).ravel()
        information = information + penalty
        for _ in range(2):
            information = (self._sums.T @ information.reshape(d, -1)).reshape(d * m, -1).T
        wish = (
            self._rises
            if self._net_rise.all()
            else newton(gradient, information).solve(gradient).reshape(d, m)
        )
        sign, rises = self._signs(wish).ravel(), self._rises.ravel()
        held = (sign * rises < 1e-10) & (sign * gradient < 0)
        for _ in range(12):  # the primal-dual active set method
            slope = newton(gradient, information, held, -rises)
            step = slope.forced + slope.solve(gradient)
            before, held = held, sign * np.where(held, gradient - information @ step, rises + step) < 0
            if (held == before).all():
                break
        return slope

    def _signs(self, wish: NDArray) -> NDArray:
        """The sign that each parameter must have, or 0. Only a flat marker takes the direction it wishes."""
        signs = np.sign(np.where(self._net_rise, self._net_rise, self._is_rise @ wish))
        return np.outer(self._is_rise, signs * ~np.isin(np.arange(len(signs)), self.turning))

    @cached_property
    def _net_rise(self) -> NDArray:
        return (self._is_rise @ self._rises).round(9)

    @cached_property
    def _rises(self) -> NDArray:
        return np.linalg.solve(self._sums, self.coef)

    @cached_property
    def _is_rise(self) -> NDArray:
        terms = np.arange(len(self.coef))
        return (terms < self.n_curve_terms) & (terms % self.spline.size > 0)

    @cached_property
    def _sums(self) -> NDArray:
        """From the parameters to the coefficients."""
        effects = np.eye(len(self.coef) - self.n_curve_terms)
        return block_diag(*[np.tri(self.spline.size)] * self.n_subtypes, effects)

    @cached_property
    def _curve_prior(self) -> CurvePrior:
        return CurvePrior.of(tuple(self.spline.breaks), self.timescale, self.smoothness, self.n_subtypes)
