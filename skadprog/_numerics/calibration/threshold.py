"""When progress passes the threshold of onset, by the course model alone. Times are on the disease's clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.quantiles import histogram_quantiles
from skadprog._numerics.course.states import States

NODES, REACH = 96, np.arcsinh(60)  # times of onset, densest near the first visit, to 60 timescales each way
LEAST_HAZARD = 0.003  # per timescale; below it the threshold is not believed


@dataclass(frozen=True)
class Threshold:
    states: States
    timescale: float
    past: float = 2.0  # what being past it adds to its hazard, per timescale
    most: float = 5.0  # where that hazard levels off: some people stay free of onset well past it

    @cached_property
    def times(self) -> NDArray:
        return self.timescale * np.sinh(np.linspace(-REACH, REACH, NODES))

    @cached_property
    def _free(self) -> NDArray:
        return np.maximum(self.states.onset_after(self.times).T, 1e-200)

    @cached_property
    def _between(self) -> NDArray:
        """The outer bins take the tails."""
        return self.states.onset_between(np.concatenate([[-np.inf], self.times[1:-1], [np.inf]]))

    def free(self, weights: NDArray) -> NDArray:
        """The chance (rows, times) that onset comes after each of `times`."""
        return weights @ self._free

    def log_free(self, free: NDArray, time: NDArray) -> NDArray:
        """Its log at other times (rows, k)."""
        k = np.clip(np.searchsorted(self.times, time) - 1, 0, NODES - 2)
        share = np.clip((time - self.times[k]) / np.diff(self.times)[k], 0, 1)
        before, after = (np.log(np.take_along_axis(free, k + step, 1)) for step in (0, 1))
        return before + share * (after - before)

    def log_hazard(self, free: NDArray, readings: NDArray, edges: NDArray) -> NDArray:
        """The log of the mean hazard per timescale, to each of the `edges`, at which the clock has `readings`.

        Given no onset so far, only slow states would be left of someone far past the threshold. So the chance
        of being past it counts too, which keeps a larger fall from lowering the risk.
        """
        log_free = self.log_free(free, readings).clip(max=0)
        hazard = (log_free[:, :1] - log_free[:, 1:]).clip(0) / edges[1:] * self.timescale
        hazard -= self.past * log_free[:, :1]
        return np.log(hazard / (1 + hazard / self.most) + LEAST_HAZARD)

    def within(self, weights: NDArray, after: NDArray, by: NDArray, q: NDArray) -> NDArray:
        """Quantiles `q` (rows, k) of the time of onset, given that it lies between each row's two times."""
        edges = self.times.clip(after[:, None], by[:, None])
        mass = weights @ self._between * np.diff(edges) / np.diff(self.times) + 1e-300
        return histogram_quantiles(mass / mass.sum(axis=1, keepdims=True), edges, q)
