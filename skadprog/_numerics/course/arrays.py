"""The model and the visits as the compiled loops take them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import MOST_LANES


class Tables(NamedTuple):
    curves: NDArray  # (subtypes × points, markers), padded
    basis: NDArray  # (points, basis)
    low: float  # the progress of the first point
    density: float  # points per unit of progress
    covariances: NDArray  # (3, markers, markers), padded: A, C and B
    order: NDArray  # in which intervals are taken
    p0: NDArray
    r: NDArray
    subtype: NDArray
    slowest: NDArray  # the state with the same subtype and start, and the first rate
    spread: NDArray  # of progress at an onset that ends the visits; empty if it does not


class Cells(NamedTuple):
    lower: NDArray  # (rows, markers), NaN for gaps
    upper: NDArray
    noise: NDArray  # (rows, markers, markers), added to B; may be empty
    crowding: NDArray  # (rows, markers): factors on the SDs of the noise
    time: NDArray
    readings: NDArray  # of the disease's clock
    ends: NDArray  # each subject's first row, then the number of rows


def padded(*shape: int) -> NDArray:
    """Zeros, whose last axis is lengthened to whole lanes. No lanes straddle two lines of the cache."""
    width = math.ceil(shape[-1] / MOST_LANES) * MOST_LANES
    size = math.prod(shape[:-1]) * width
    block = np.zeros(size + MOST_LANES)
    start = -block.ctypes.data // block.itemsize % MOST_LANES
    return block[start : start + size].reshape(*shape[:-1], width)


def padded_copy(values: NDArray) -> NDArray:
    wide = padded(*values.shape)
    wide[..., : values.shape[-1]] = values
    return wide
