"""The three covariances between markers: A of the level, C of its drift per unit of time, B of the noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    COVARIANCE_STEP,
    LEAST_INFORMATION,
    LEAST_VARIANCE,
    ROUNDING,
    TYPICAL_VARIANCES,
    UNCORRELATED_SUBJECTS,
    YES_NO_SUBJECTS,
)
from skadprog._numerics.course.part import Slope
from skadprog._numerics.tolerances import TINY


@dataclass(frozen=True)
class Covariances:
    """The parameters are the matrices' logarithms, with time in timescales."""

    matrices: NDArray  # (3, markers, markers): of the level, the drift and the noise
    timescale: float
    yes_no: NDArray  # per marker

    @property
    def drift(self) -> NDArray:
        return self.matrices[1]

    @property
    def noise(self) -> NDArray:
        return self.matrices[2]

    @property
    def among_people(self) -> NDArray:
        """At one progress, at their first visits: the level's and the noise's together."""
        return self.matrices[0] + self.noise

    def penalty(self) -> float:
        """For correlations, and for variances that are far from typical."""
        correlated = np.log(self._variances).sum() - np.linalg.slogdet(self.matrices).logabsdet.sum()
        ratio = self._variances / self._typical
        atypical = self._prior_subjects * (np.log(ratio) + 1 / ratio)
        return float(UNCORRELATED_SUBJECTS * correlated + atypical.sum()) / 2

    def slope(self, moments: NDArray) -> Slope:
        """The step of Fellner and Schall, for matrices: scale by what was seen over what was expected."""
        seen, expected = self._with_prior(moments)

        # From here on, each matrix is taken along its own axes, in units of its SD along each.
        values, axes = self._spectrum
        root = axes * np.sqrt(values / self._units[:, 0])[:, None]
        seen = root.mT @ seen @ root
        expected = root.mT @ expected @ root
        information = (seen + expected) / 2
        half = spectral(information, lambda sizes: np.sqrt(np.maximum(sizes, LEAST_INFORMATION)))
        inverse_half = np.linalg.inv(half)
        half_log_ratio = np.log(values[:, :, None] / values[:, None]) / 2 + TINY
        by_log = np.sinh(half_log_ratio) / half_log_ratio  # the derivative of the matrix exponential

        def between(vectors: NDArray, sides: NDArray, factors: NDArray) -> NDArray:
            along_axes = axes.mT @ vectors.reshape(-1, *axes.shape) @ axes
            scaled = sides @ (along_axes * factors) @ sides * factors
            return (axes @ scaled @ axes.mT).reshape(vectors.shape)

        factors = by_log / np.sqrt(2 * COVARIANCE_STEP)
        multiply = partial(between, sides=half, factors=factors)
        solve = partial(between, sides=inverse_half, factors=1 / factors)
        gradient = axes @ ((seen - expected) / 2 * by_log) @ axes.mT
        all_free = np.ones(gradient.size, dtype=bool)
        return Slope(gradient.ravel(), multiply, solve, all_free, np.zeros(gradient.size))

    def _with_prior(self, moments: NDArray) -> tuple[NDArray, NDArray]:
        """The smoother's moments, as seen and as expected, with what the penalty adds to each."""
        variances = self._variances
        identity = np.eye(len(self.yes_no))
        seen = moments[0] + UNCORRELATED_SUBJECTS * np.linalg.inv(self.matrices)
        seen += (self._prior_subjects * self._typical / variances**2)[:, None] * identity
        n_subjects = UNCORRELATED_SUBJECTS + self._prior_subjects
        expected = moments[1] + (n_subjects / variances)[:, None] * identity
        return seen, expected

    @property
    def parameters(self) -> NDArray:
        values, axes = self._spectrum
        logarithms = (axes * np.log(values)[:, None]) @ axes.mT
        return logarithms.ravel()

    def at(self, parameters: NDArray) -> "Covariances":
        logarithms = parameters.reshape(self.matrices.shape)
        matrices = spectral(logarithms, lambda logs: np.exp(logs) + LEAST_VARIANCE)
        return replace(self, matrices=matrices / self._units)

    @cached_property
    def _spectrum(self) -> tuple[NDArray, NDArray]:
        """The eigenvalues beyond `LEAST_VARIANCE`, and their axes."""
        values, axes = np.linalg.eigh(self.matrices * self._units)
        return np.maximum(values - LEAST_VARIANCE, ROUNDING), axes

    @property
    def _variances(self) -> NDArray:
        return np.diagonal(self.matrices, axis1=1, axis2=2)

    @property
    def _units(self) -> NDArray:
        """Factors that turn the drift into one per timescale."""
        return np.array([1, self.timescale, 1])[:, None, None]

    @property
    def _typical(self) -> NDArray:
        return TYPICAL_VARIANCES[:, None] / self._units[:, 0]

    @property
    def _prior_subjects(self) -> NDArray:
        """(3, markers): how many subjects the belief in each typical variance is worth."""
        return 1 + np.outer([0, 0, YES_NO_SUBJECTS], self.yes_no)


def spectral(matrices: NDArray, function: Callable[[NDArray], NDArray]) -> NDArray:
    """A function of symmetric matrices, through their eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def square_root(covariances: NDArray) -> NDArray:
    """The symmetric root. Rounding may have made some eigenvalues negative."""
    return spectral(covariances, lambda values: np.sqrt(values.clip(min=0)))


def at_least(covariances: NDArray, variance: float) -> NDArray:
    """The nearest matrices that have this variance or more in every direction."""
    return spectral(covariances, lambda values: np.maximum(values, variance))
