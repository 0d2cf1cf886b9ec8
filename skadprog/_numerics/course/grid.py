"""The grid of states and the curves' knots. Both are densest at a centre, and thin out far from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import (
    KNOT_SPACING,
    LOG_RATES,
    ONE_RATE_SPACING,
    STABLE_RATE,
    START_SPACING,
)
from skadprog._numerics.course.states import States
from skadprog._numerics.splines import Spline


@dataclass(frozen=True)
class Layout:
    """Where the states' cells lie, as the prior needs it. The outer ones take the tails."""

    edges: NDArray  # between the starts, in timescales
    log_rates: NDArray  # of those who move
    past: NDArray  # per start, whether it lies past an onset
    stable: bool  # whether the grid has a rate for the stable, before the others
    n_bumps: int = 0  # without any, the starts have the fixed form of a course with onsets

    @cached_property
    def bumps(self) -> NDArray:
        """(starts, bumps): bells, evenly spaced along the cells."""
        cells = np.linspace(0, self.n_bumps - 1, len(self.past))
        distances = cells[:, None] - np.arange(self.n_bumps)
        return np.exp(-(distances**2))

    @property
    def rate_edges(self) -> NDArray:
        return midpoints(self.log_rates)


@dataclass(frozen=True)
class Grid:
    """Its cells cover the progress from `first` to `last`, and have an edge at 0.

    They are evenly spaced in their place, which is the asinh of their distance from the centre.
    """

    first: float
    last: float
    centre: float
    unit: float  # of the distance from the centre
    affine: bool  # whether people differ in rate
    spacing: float = START_SPACING

    def states(self, blur: float) -> States:
        rates = np.append(STABLE_RATE, np.exp(LOG_RATES)) if self.affine else np.ones(1)
        return States(self._starts, rates, blur)

    def spline(self, end: float) -> Spline:
        """From the first start to the progress `end`."""
        low = self._edges[:2].mean()
        high = self._place(end)
        n_segments = round((high - low) / KNOT_SPACING)
        return Spline(self._progress(np.linspace(low, high, n_segments + 1)))

    def layout(self, timescale: float, onset: bool) -> Layout:
        """`onset` says whether progress 0 is one."""
        return Layout(
            edges=self._progress(self._edges[1:-1]) / timescale,
            log_rates=LOG_RATES if self.affine else np.zeros(1),
            past=(self._starts > 0) & onset,
            stable=self.affine,
        )

    @property
    def _starts(self) -> NDArray:
        return self._progress(midpoints(self._edges))

    @property
    def _edges(self) -> NDArray:
        """The places of the cells' edges."""
        spacing = self.spacing if self.affine else ONE_RATE_SPACING
        zero = self._place(0)
        lowest = np.floor((self._place(self.first) - zero) / spacing)
        highest = np.ceil((self._place(self.last) - zero) / spacing)
        return zero + spacing * np.arange(lowest, highest + 1)

    def _place(self, progress: float) -> float:
        return float(np.arcsinh((progress - self.centre) / self.unit))

    def _progress(self, places: NDArray) -> NDArray:
        return self.centre + self.unit * np.sinh(places)


def midpoints(values: NDArray) -> NDArray:
    return (values[1:] + values[:-1]) / 2
