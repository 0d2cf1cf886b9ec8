"""Sums and products of small matrices, in place. Rows are padded to whole lanes: see `arrays.padded`."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.compiler import inlined, internal
from skadprog._numerics.course.lanes import LANES, load, store, sum_of, zeros


@internal
def add_product(total: NDArray, factor: float, a: NDArray, b: NDArray) -> None:
    """total += factor · a · b. Of `a`, only as many rows and columns count as `total` and `b` have rows."""
    last = len(total) - 1
    for i0 in range(0, len(total), 4):  # four rows share each load from b; past the end, the last is repeated
        i1 = min(i0 + 1, last)
        i2 = min(i0 + 2, last)
        i3 = min(i0 + 3, last)
        for k in range(0, total.shape[1], LANES):
            sum0 = sum1 = sum2 = sum3 = zeros()
            for j in range(len(b)):
                lanes = load(b, j, k)
                sum0 += a[i0, j] * lanes
                sum1 += a[i1, j] * lanes
                sum2 += a[i2, j] * lanes
                sum3 += a[i3, j] * lanes
            sum0 = load(total, i0, k) + factor * sum0
            sum1 = load(total, i1, k) + factor * sum1
            sum2 = load(total, i2, k) + factor * sum2
            sum3 = load(total, i3, k) + factor * sum3
            store(sum0, total, i0, k)
            store(sum1, total, i1, k)
            store(sum2, total, i2, k)
            store(sum3, total, i3, k)


@internal
def clear(matrix: NDArray) -> None:
    for i in range(len(matrix)):
        for k in range(0, matrix.shape[1], LANES):
            store(zeros(), matrix, i, k)


@internal
def copy(target: NDArray, source: NDArray) -> None:
    for k in range(0, source.shape[1], LANES):
        for i in range(len(source)):
            store(load(source, i, k), target, i, k)


@internal
def add(total: NDArray, factor: float, part: NDArray) -> None:
    for k in range(0, part.shape[1], LANES):
        for i in range(len(part)):
            store(load(total, i, k) + factor * load(part, i, k), total, i, k)


@internal
def sum_rows(total: NDArray, weights: NDArray, matrix: NDArray) -> None:
    """total = weights · matrix, over as many rows as there are weights."""
    for k in range(0, matrix.shape[1], LANES):
        lanes = zeros()
        for i in range(len(weights)):
            lanes += weights[i] * load(matrix, i, k)
        store(lanes, total, k)


@inlined
def inner_rows(a: NDArray, i: int, b: NDArray, j: int) -> float:
    """a[i] · b[j]."""
    lanes = zeros()
    for k in range(0, a.shape[1], LANES):
        lanes += load(a, i, k) * load(b, j, k)
    return sum_of(lanes)


@inlined
def inner(a: NDArray, b: NDArray) -> float:
    """Of two vectors, which need no padding."""
    total = 0.0
    for s in range(len(a)):
        total += a[s] * b[s]
    return total


@internal
def rescale(weights: NDArray) -> float:
    """Make the weights sum to 1, and return what they summed to."""
    total = 0.0
    for s in range(len(weights)):
        total += weights[s]
    for s in range(len(weights)):
        weights[s] /= total
    return total


@internal
def moments(values: NDArray, weights: NDArray, mean: NDArray, covariance: NDArray, centred: NDArray) -> None:
    """Fill in the `mean` of the rows, and add their `covariance`. `centred` gets √weight · (value − mean)."""
    sum_rows(mean, weights, values)
    for s in range(len(weights)):
        root = np.sqrt(weights[s])
        for k in range(0, values.shape[1], LANES):
            store(root * (load(values, s, k) - load(mean, k)), centred, s, k)
    add_product(covariance, 1.0, centred.T, centred[: len(weights)])
