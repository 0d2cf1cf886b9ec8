"""The grid of states and the curves' knots. Both are densest at a centre, and thin out far from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.prior import Layout
from skadprog._numerics.course.states import States
from skadprog._numerics.splines import Spline

# Nine rates from a sixth to six times the usual one. Their logs are closest around it, 0.28 apart.
LOG_RATES = 0.6 * np.sinh(np.linspace(-1, 1, 9) * np.arcsinh(3))
STABLE_RATE = 0.08
STEP, SEGMENT = 0.21, 0.55  # between starts and between knots, as the asinh of the distance from the centre
STEP_AT_ONE_RATE = STEP / 4  # there the starts alone must fit each subject


@dataclass(frozen=True)
class Grid:
    """Its cells cover the span from `first` to `last`, and have an edge at 0."""

    first: float
    last: float
    centre: float
    unit: float  # of the distance from the centre
    affine: bool
    step: float = STEP

    def states(self, blur: float) -> States:
        starts = self._progress((self._edges[1:] + self._edges[:-1]) / 2)
        return States(starts, np.append(STABLE_RATE, np.exp(LOG_RATES)) if self.affine else np.ones(1), blur)

    def spline(self, end: float) -> Spline:
        low, high = self._edges[:2].mean(), self._place(end)
        return Spline(self._progress(np.linspace(low, high, round((high - low) / SEGMENT) + 1)))

    def layout(self, timescale: float, onset: bool) -> Layout:
        """`onset` says whether progress 0 is one."""
        past = (self.states(0).starts > 0) & onset
        edges = self._progress(self._edges[1:-1]) / timescale
        return Layout(edges, LOG_RATES if self.affine else np.zeros(1), past, self.affine)

    @property
    def _edges(self) -> NDArray:
        step, zero = self.step if self.affine else STEP_AT_ONE_RATE, self._place(0)
        low, high = ((self._place(end) - zero) / step for end in (self.first, self.last))
        return zero + step * np.arange(np.floor(low), np.ceil(high) + 1)

    def _place(self, progress: float) -> float:
        return float(np.arcsinh((progress - self.centre) / self.unit))

    def _progress(self, places: NDArray) -> NDArray:
        return self.centre + self.unit * np.sinh(places)
