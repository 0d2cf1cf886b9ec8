"""When progress passes the threshold of onset, by the course alone. Times are on the disease's clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import LEAST_THRESHOLD_HAZARD, THRESHOLD_TIMES
from skadprog._numerics.calibration.quantiles import histogram_quantiles
from skadprog._numerics.course.constants import LEAST_SURVIVAL
from skadprog._numerics.course.states import States
from skadprog._numerics.records import in_each_row
from skadprog._numerics.tolerances import TINY_CHANCE


@dataclass(frozen=True)
class Threshold:
    states: States
    timescale: float
    past: float = 2.0  # what being past it adds to its hazard, per timescale
    most: float = 5.0  # where that hazard levels off: some people stay free of onset well past it

    @cached_property
    def times(self) -> NDArray:
        return self.timescale * THRESHOLD_TIMES

    @cached_property
    def _widths(self) -> NDArray:
        return np.diff(self.times)

    @cached_property
    def _free(self) -> NDArray:
        return np.maximum(self.states.onset_after(self.times).T, LEAST_SURVIVAL)

    @cached_property
    def _between(self) -> NDArray:
        """(states, bins): the chance of onset between each two `times`. The outer bins take the tails."""
        return self.states.onset_between(np.concatenate([[-np.inf], self.times[1:-1], [np.inf]]))

    def free(self, weights: NDArray) -> NDArray:
        """The chance (rows, times) that onset comes after each of `times`."""
        return weights @ self._free

    def log_free(self, free: NDArray, time: NDArray) -> NDArray:
        """The log of that chance at other times (rows, k), interpolated."""
        k = np.searchsorted(self.times[1:-1], time)
        share = ((time - self.times[k]) / self._widths[k]).clip(0, 1)
        before = np.log(in_each_row(free, k))
        after = np.log(in_each_row(free, k + 1))
        return before + share * (after - before)

    def log_hazard(self, free: NDArray, readings: NDArray, edges: NDArray) -> NDArray:
        """The log of the mean hazard per timescale, to each of the `edges`, where the clock has `readings`.

        Given no onset so far, only slow states would be left of someone far past the threshold. So the chance
        of being past it counts too, which keeps a larger fall from lowering the risk.
        """
        log_free = self.log_free(free, readings).clip(max=0)
        now = log_free[:, :1]
        later = log_free[:, 1:]
        hazard = (now - later).clip(min=0) / edges[1:] * self.timescale
        hazard -= self.past * now
        levelled = hazard / (1 + hazard / self.most)
        return np.log(levelled + LEAST_THRESHOLD_HAZARD)

    def within(self, weights: NDArray, after: NDArray, by: NDArray, q: NDArray) -> NDArray:
        """Quantiles `q` (rows, k) of the time of onset, given that it lies between each row's two times."""
        edges = self.times.clip(after[:, None], by[:, None])
        share_allowed = np.diff(edges) / self._widths
        mass = (weights @ self._between) * share_allowed + TINY_CHANCE
        return histogram_quantiles(mass / mass.sum(axis=1, keepdims=True), edges, q)
