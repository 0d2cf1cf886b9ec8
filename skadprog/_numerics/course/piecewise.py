"""Piecewise linear maps, one for each column. Compiled, since `np.interp` is slow to search a few knots."""

from numpy.typing import NDArray

from skadprog._numerics.course.compiler import compiled_in_place


@compiled_in_place
def interpolate(values: NDArray, source: NDArray, target: NDArray) -> None:
    """Map the `values` (rows, columns) as `np.interp` does, by the knots (columns, knots)."""
    last = source.shape[1] - 1
    for row in range(len(values)):
        for k in range(len(source)):
            value = values[row, k]
            if value < source[k, 0]:
                values[row, k] = target[k, 0]
            elif value >= source[k, last]:
                values[row, k] = target[k, last]
            else:  # or NaN, which stays
                piece = 0
                for knot in range(1, last):
                    piece += value >= source[k, knot]
                rise = target[k, piece + 1] - target[k, piece]
                run = source[k, piece + 1] - source[k, piece]
                values[row, k] = target[k, piece] + rise / run * (value - source[k, piece])
