"""The model and the visits as the compiled loops take them."""

from typing import NamedTuple

from numpy.typing import NDArray


class Tables(NamedTuple):
    curves: NDArray  # (markers, subtypes × points)
    basis: NDArray  # (points, basis)
    low: float  # the progress of the first point
    density: float  # points per unit of progress
    covariances: NDArray  # (3, markers, markers): A, C and B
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
