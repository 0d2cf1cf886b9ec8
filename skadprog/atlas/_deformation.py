"""Registration and warping. A field u has shape (x, y, z, 3), is in voxels, and moves x to x + u(x)."""

import numpy as np
from numpy.typing import NDArray

from skadprog._extras import require

RADIUS = 2  # of the window for local correlation, in voxels
MIN_SIZE = 2 * RADIUS + 1
ITERATIONS = (40, 40, 20, 10)  # from the coarsest level to the full grid
INVERSION_ROUNDS = 50
INVERSION_TOLERANCE = 1e-5  # voxels


def register(template: NDArray, image: NDArray, spacing: NDArray) -> NDArray:
    """The field u with image(x + u(x)) ≈ template(x), by symmetric normalisation (Avants et al. 2008)."""
    align = require("dipy.align", "atlas")
    imwarp = require("dipy.align.imwarp", "atlas")
    metrics = require("dipy.align.metrics", "atlas")
    # Each level halves the grid, and the coarsest must still hold the window.
    levels = 1 + int(np.log2(min(image.shape) / MIN_SIZE))
    correlation = metrics.CCMetric(image.ndim, radius=RADIUS)
    optimiser = imwarp.SymmetricDiffeomorphicRegistration(correlation, level_iters=ITERATIONS[-levels:])
    optimiser.verbosity = align.VerbosityLevels.NONE
    spacing = spacing / spacing.min()  # the same result whatever the header's unit of length
    grid = np.diag([*spacing, 1])
    mapping = optimiser.optimize(template, image, static_grid2world=grid, moving_grid2world=grid)
    return (mapping.get_forward_field() / spacing).astype(np.float32)


def warp(image: NDArray, field: NDArray) -> NDArray:
    """image(x + u(x)). Cubic, because linear interpolation would blur at every step."""
    from scipy.ndimage import map_coordinates

    points = np.indices(image.shape, dtype=np.float32) + np.moveaxis(field, -1, 0)
    return map_coordinates(image, points, mode="nearest").clip(image.min(), image.max())


def invert(field: NDArray) -> NDArray:
    """The field that undoes this one."""
    fixed_point = require("dipy.align.vector_fields", "atlas").invert_vector_field_fixed_point_3d
    return np.asarray(fixed_point(field, np.eye(4), np.ones(3), INVERSION_ROUNDS, INVERSION_TOLERANCE))
