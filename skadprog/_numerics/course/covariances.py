"""The three covariances between markers: A of the level, C of its drift per unit of time, B of the noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.part import Slope

UNCORRELATED = 15.0  # how many subjects' worth of belief there is that markers are uncorrelated
TYPICAL = np.array([0.2, 0.02, 0.1])  # variances of a normal score, believed in as if seen once
CONVENTION = 300.0  # a yes/no has no scale of its own, so its noise is held at the typical one this firmly
LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Covariances:
    """The parameters are the matrices' logarithms, with time in timescales."""

    matrices: NDArray  # (3, markers, markers)
    timescale: float
    yes_no: NDArray  # per marker

    def penalty(self) -> float:
        variances = np.diagonal(self.matrices, axis1=1, axis2=2)
        correlated = np.log(variances).sum() - np.linalg.slogdet(self.matrices).logabsdet.sum()
        ratio = variances / self._typical
        return float(UNCORRELATED * correlated + (self._belief * (np.log(ratio) + 1 / ratio)).sum()) / 2

    def slope(self, moments: NDArray) -> Slope:
        """The step of Fellner and Schall, for matrices: scale by what was seen over what was expected."""
        variances, identity = np.diagonal(self.matrices, axis1=1, axis2=2), np.eye(len(self.yes_no))
        seen = moments[0] + UNCORRELATED * np.linalg.inv(self.matrices)
        seen += (self._belief * self._typical / variances**2)[:, None] * identity
        expected = moments[1] + ((UNCORRELATED + self._belief) / variances)[:, None] * identity
        values, axes = self._spectrum
        root = axes * np.sqrt(values / self._units[:, 0])[:, None]
        seen, expected = root.mT @ seen @ root, root.mT @ expected @ root
        scaling = spectral((seen + expected) / 2, lambda sizes: np.maximum(sizes, 1e-3) ** -0.5)
        half = np.log(values[:, :, None] / values[:, None]) / 2 + 1e-100
        by_log = np.sinh(half) / half  # the derivative of the matrix exponential, along the axes

        def solve(vector: NDArray) -> NDArray:
            step = 2 * scaling @ (axes.mT @ vector.reshape(axes.shape) @ axes / by_log) @ scaling / by_log
            return (axes @ step @ axes.mT).ravel()

        gradient = (axes @ ((seen - expected) / 2 * by_log) @ axes.mT).ravel()
        return Slope(gradient, solve, np.ones(len(gradient), dtype=bool), np.zeros(len(gradient)))

    @property
    def parameters(self) -> NDArray:
        values, axes = self._spectrum
        return ((axes * np.log(values)[:, None]) @ axes.mT).ravel()

    def at(self, parameters: NDArray) -> "Covariances":
        matrices = spectral(
            parameters.reshape(self.matrices.shape), lambda logs: np.exp(logs) + LEAST_VARIANCE
        )
        return replace(self, matrices=matrices / self._units)

    @cached_property
    def _spectrum(self) -> tuple[NDArray, NDArray]:
        values, axes = np.linalg.eigh(self.matrices * self._units)
        return np.maximum(values - LEAST_VARIANCE, 1e-9), axes

    @property
    def _units(self) -> NDArray:
        return np.array([1, self.timescale, 1])[:, None, None]

    @property
    def _typical(self) -> NDArray:
        return TYPICAL[:, None] / self._units[:, 0]

    @property
    def _belief(self) -> NDArray:
        return 1 + np.outer([0, 0, CONVENTION], self.yes_no)


def spectral(matrices: NDArray, function: Callable[[NDArray], NDArray]) -> NDArray:
    """A function of symmetric matrices, through their eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT
