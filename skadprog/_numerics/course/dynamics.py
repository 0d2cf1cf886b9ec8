"""The scores' mean curves along progress, the covariates' effects on them, and their covariances."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.course.constants import (
    CURVE_POINTS,
    LONGEST_DYNAMICS_STEP,
    MOST_ACTIVE_SET_ROUNDS,
    ROUNDING,
)
from skadprog._numerics.course.covariances import Covariances, spectral
from skadprog._numerics.course.curve_prior import CurvePrior
from skadprog._numerics.course.part import Slope, joined, newton
from skadprog._numerics.splines import Spline


@dataclass(frozen=True)
class Dynamics:
    """Most curves only rise or only fall. So their parameters are the rises between coefficients."""

    spline: Spline
    coef: NDArray  # (subtypes × basis + covariates + 1, scores); the last row is `first_test`
    covariances: Covariances
    timescale: float  # over which the disease changes markedly
    smoothness: float
    n_subtypes: int = 1
    turning: tuple[int, ...] = ()  # the scores whose curves may both rise and fall

    @property
    def n_scores(self) -> int:
        return self.coef.shape[1]

    @property
    def n_curve_terms(self) -> int:
        return self.n_subtypes * self.spline.size

    @property
    def n_covariates(self) -> int:
        return len(self.coef) - self.n_curve_terms - 1

    @property
    def curve_coef(self) -> NDArray:
        """(subtypes, basis, scores)."""
        return self.coef[: self.n_curve_terms].reshape(self.n_subtypes, self.spline.size, -1)

    @property
    def covariate_coef(self) -> NDArray:
        """(covariates, scores)."""
        return self.coef[self.n_curve_terms : -1]

    @property
    def first_test(self) -> NDArray:
        """How far each score lies from its curve before any practice."""
        return self.coef[-1]

    @cached_property
    def basis(self) -> NDArray:
        """(points, basis), at evenly spaced progress."""
        return self.spline(np.linspace(self.spline.breaks[0], self.spline.breaks[-1], CURVE_POINTS))

    def mean(self, progress: NDArray, subtype: NDArray | int = 0) -> NDArray:
        """(rows, scores)."""
        in_each_subtype = self.spline(progress) @ self.curve_coef
        if self.n_subtypes == 1:
            return in_each_subtype[0]
        return in_each_subtype[subtype, np.arange(len(progress))]

    def effects(self, x: NDArray) -> NDArray:
        return x @ self.covariate_coef

    def with_curves(self, curve_coef: NDArray) -> "Dynamics":
        """The same with other curves, of any number of subtypes."""
        coef = np.vstack([*curve_coef, self.coef[self.n_curve_terms :]])
        return replace(self, coef=coef, n_subtypes=len(curve_coef))

    def refined(self) -> "Dynamics":
        """The same curves, with a knot between each two."""
        finer = self.spline.halved()
        points = finer.halved().breaks
        conversion = np.linalg.lstsq(finer(points), self.spline(points))[0]
        return replace(self.with_curves(conversion @ self.curve_coef), spline=finer)

    def draw(self, gaps: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """How far the level drifts in each gap of time, and the noise of a visit after it: (gaps, scores)."""
        drift, noise = rng.standard_normal((2, len(gaps), self.n_scores)) @ self._roots
        return drift * np.sqrt(gaps)[:, None], noise

    @cached_property
    def _roots(self) -> NDArray:
        """Of the covariances of drift and of noise."""
        return spectral(self.covariances.matrices[1:], np.sqrt)

    def information(self, precision: NDArray, design: NDArray) -> NDArray:
        """The information on `coef.ravel()`: the sum of the Kronecker products of the smoother's factors.

        Each subject has two pairs of factors. `design` is over the terms, and `precision` over the scores.
        """
        n_terms, n_scores = self.coef.shape
        n_pairs = 2 * len(design)
        # The factors are symmetric, and many pairs of terms never meet. So only some products are needed.
        needed = np.flatnonzero(np.triu(design.any(axis=(0, 1))))
        blocks = np.zeros((n_terms**2, n_scores**2))
        blocks[needed] = design.reshape(n_pairs, -1)[:, needed].T @ precision.reshape(n_pairs, -1)
        blocks = blocks.reshape(n_terms, n_terms, n_scores, n_scores)

        row, column = np.triu_indices(n_terms, 1)
        blocks[column, row] = blocks[row, column]
        return blocks.swapaxes(1, 2).reshape(self.coef.size, self.coef.size)

    def penalty(self) -> float:
        return self._curve_prior.value(self.coef) + self.covariances.penalty()

    def curve_penalty(self) -> NDArray:
        """The penalty's second derivatives by `coef.ravel()`."""
        return self._curve_prior.curvature(self.coef)

    def slope(self, gradient: NDArray, information: NDArray, moments: NDArray) -> Slope:
        return joined([self.curve_slope(gradient, information), self.covariances.slope(moments)])

    def limit(self, step: NDArray) -> float:
        return float(np.abs(step).max() / LONGEST_DYNAMICS_STEP)

    @cached_property
    def parameters(self) -> NDArray:
        return np.append(self._rises, self.covariances.parameters)

    def at(self, parameters: NDArray) -> "Dynamics":
        rises, of_covariances = np.split(parameters, [self.coef.size])
        rises = rises.reshape(self.coef.shape)
        wrong_way = rises * self._signs(self._is_rise @ rises) < 0
        coef = self._cumulation @ np.where(wrong_way, 0.0, rises)
        return replace(self, coef=coef, covariances=self.covariances.at(of_covariances))

    def curve_slope(self, gradient: NDArray, information: NDArray) -> Slope:
        """Newton's step for the rises, in which no curve turns. The arguments are by the coefficients."""
        weights = self._rise_weights(information)
        penalty = self.curve_penalty()
        pull = (penalty @ self.coef.ravel()).reshape(self.coef.shape)
        gradient, information = self._by_rises(gradient - pull, information + penalty)

        # The first guess of a curve's direction may be wrong, so that of a free step is tried too.
        free_step = newton(gradient, information).solve(gradient).reshape(self.coef.shape)
        trends = (weights * (self._rises + free_step)).sum(axis=0)
        suggested = self._signs(trends)
        kept = self._signs(self._is_rise @ self._rises)
        kept = np.where(kept == 0, suggested, kept)
        options = [kept] if (kept == suggested).all() else [kept, suggested]
        slopes = [
            _signed_newton(gradient, information, self._rises.ravel(), each.ravel()) for each in options
        ]
        return max(slopes, key=Slope.gain)

    def _rise_weights(self, information: NDArray) -> NDArray:
        """Shaped like `coef`: the data before each rise times those after it. The ends count little."""
        per_coef = np.diag(information).reshape(self.coef.shape)
        before = self._cumulation @ per_coef - per_coef
        after = self._cumulation.T @ per_coef
        return before * after

    def _by_rises(self, gradient: NDArray, information: NDArray) -> tuple[NDArray, NDArray]:
        """The chain rule, from derivatives by the coefficients."""

        def along_rows(matrix: NDArray) -> NDArray:
            by_term = matrix.reshape(len(self.coef), -1)
            return (self._cumulation.T @ by_term).reshape(matrix.shape)

        return along_rows(gradient).ravel(), along_rows(along_rows(information).T).T

    def _signs(self, trends: NDArray) -> NDArray:
        """The sign that each parameter must have, or 0, if the scores have these `trends`."""
        directions = np.sign(trends.round(9))  # rounded, so that a flat curve has exactly 0
        directions[list(self.turning)] = 0
        return np.outer(self._is_rise, directions)

    @cached_property
    def _rises(self) -> NDArray:
        """Shaped like `coef`. A curve's first coefficient, and each effect, stands as it is."""
        return np.linalg.solve(self._cumulation, self.coef)

    @cached_property
    def _is_rise(self) -> NDArray:
        terms = np.arange(len(self.coef))
        return (terms < self.n_curve_terms) & (terms % self.spline.size > 0)

    @cached_property
    def _cumulation(self) -> NDArray:
        """The matrix that adds the rises up to the coefficients."""
        curves = [np.tri(self.spline.size)] * self.n_subtypes
        effects = np.eye(len(self.coef) - self.n_curve_terms)
        return block_diag(*curves, effects)

    @cached_property
    def _curve_prior(self) -> CurvePrior:
        return CurvePrior.of(tuple(self.spline.breaks), self.timescale, self.smoothness, self.n_subtypes)


def _signed_newton(gradient: NDArray, information: NDArray, values: NDArray, signs: NDArray) -> Slope:
    """Newton's step, after which the `values` have these `signs` or are 0: by primal-dual active sets."""
    at_zero = signs * values < ROUNDING
    held = at_zero & (signs * gradient < 0)
    for _ in range(MOST_ACTIVE_SET_ROUNDS):
        slope = newton(gradient, information, held, -values)
        step = slope.step
        pushed_across = signs * (gradient - information @ step) < 0
        lands_across = signs * (values + step) < 0
        to_hold = np.where(held, pushed_across, lands_across)
        if (to_hold == held).all():
            break
        held = to_hold
    return slope
