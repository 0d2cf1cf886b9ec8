"""When progress passes the threshold of onset, by the course model alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.states import States

NODES, REACH = 96, np.arcsinh(60)  # times of onset, densest near the first visit, to 60 timescales each way


@dataclass(frozen=True)
class Threshold:
    states: States
    timescale: float
    past: float = 2.0  # what being past it adds to its hazard, per timescale

    @cached_property
    def times(self) -> NDArray:
        return self.timescale * np.sinh(np.linspace(-REACH, REACH, NODES))

    @cached_property
    def _free(self) -> NDArray:
        return np.maximum(self.states.onset_after(self.times).T, 1e-200)

    def free(self, weights: NDArray) -> NDArray:
        """The chance (rows, times) that onset comes after each of `times`."""
        return weights @ self._free

    def log_free(self, free: NDArray, time: NDArray) -> NDArray:
        """Its log at other times (rows, k), since each subject's first visit."""
        k = np.clip(np.searchsorted(self.times, time) - 1, 0, NODES - 2)
        share = np.clip((time - self.times[k]) / np.diff(self.times)[k], 0, 1)
        before, after = (np.log(np.take_along_axis(free, k + step, 1)) for step in (0, 1))
        return before + share * (after - before)

    def time_when(self, free: NDArray, chances: NDArray) -> NDArray:
        """The times (rows, k) after which onset comes with these chances."""
        k = np.clip((free[:, None] > chances[:, None]).sum(axis=2) - 1, 0, NODES - 2)
        before, after = (np.take_along_axis(free, k + step, 1) for step in (0, 1))
        return (
            self.times[k]
            + np.clip((before - chances) / (before - after + 1e-300), 0, 1) * np.diff(self.times)[k]
        )
