"""EM's step, corrected by how the gradient changed over earlier steps (L-BFGS; Nocedal and Wright, 7.2)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import LEAST_SECANT_COSINE
from skadprog._numerics.course.part import Slope


class Secant(NamedTuple):
    """An earlier step."""

    step: NDArray
    fall: NDArray  # of the gradient over it; per subject, so that it serves any sample


History = tuple[Secant, ...]


def direction(slope: Slope, history: History, n_subjects: float) -> NDArray:
    if not history:
        return slope.step
    steps, falls = _usable(slope, history, n_subjects)
    curvatures = np.vecdot(steps, falls)

    gradient = slope.gradient
    shares = np.zeros(len(steps))
    for k in reversed(range(len(steps))):
        shares[k] = steps[k] @ gradient / curvatures[k]
        gradient = gradient - shares[k] * falls[k]
    step = slope.solve(gradient)
    for k in range(len(steps)):
        step += (shares[k] - falls[k] @ step / curvatures[k]) * steps[k]
    return slope.forced + step


def _usable(slope: Slope, history: History, n_subjects: float) -> tuple[NDArray, NDArray]:
    """The steps and falls among the parameters that are free now, less those that are mostly noise."""
    falls = n_subjects * slope.free * np.array([secant.fall for secant in history])
    expected_falls = slope.multiply(np.array([secant.step for secant in history]))
    # A step may have moved parameters that are now held. This one has the same effect on the free ones.
    steps = slope.solve(expected_falls)

    # A fall at nearly a right angle to its step would stretch later steps without bound.
    squared_sizes = np.vecdot(steps, expected_falls) * np.vecdot(falls, slope.solve(falls))
    clear = np.vecdot(steps, falls) > LEAST_SECANT_COSINE * np.sqrt(squared_sizes.clip(0))
    return steps[clear], falls[clear]
