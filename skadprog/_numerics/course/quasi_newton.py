"""EM's step, corrected by how the gradient changed over earlier steps (L-BFGS; Nocedal and Wright, 7.2)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import LEAST_CURVATURE_SHARE, STEP_SCALES
from skadprog._numerics.course.part import Slope


class Secant(NamedTuple):
    """An earlier step."""

    step: NDArray
    fall: NDArray  # of the gradient over it; per subject in a `History`, so that it serves any sample

    @property
    def curvature(self) -> float:
        return float(self.step @ self.fall)

    @property
    def is_clear(self) -> bool:
        """Whether the curvature is more than what is left of terms that nearly cancel."""
        return self.curvature > LEAST_CURVATURE_SHARE * float(np.abs(self.step * self.fall).sum())


History = tuple[Secant, ...]


def direction(slope: Slope, history: History, n_subjects: float) -> NDArray:
    secants = [Secant(slope.freed(step), n_subjects * fall * slope.free) for step, fall in history]
    secants = [secant for secant in secants if secant.is_clear]
    curvatures = [secant.curvature for secant in secants]

    gradient = slope.gradient
    shares = np.zeros(len(secants))
    for k in reversed(range(len(secants))):
        shares[k] = secants[k].step @ gradient / curvatures[k]
        gradient = gradient - shares[k] * secants[k].fall

    step = slope.solve(gradient)
    if secants:
        last_fall = secants[-1].fall
        step *= np.clip(curvatures[-1] / (last_fall @ slope.solve(last_fall)), *STEP_SCALES)
    for secant, share, curvature in zip(secants, shares, curvatures, strict=True):
        step += (share - secant.fall @ step / curvature) * secant.step
    return slope.forced + step
